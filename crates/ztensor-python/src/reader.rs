//! An open model.

use std::fs::File;
use std::ptr::NonNull;
use std::sync::Arc;

use pyo3::exceptions::{PyBufferError, PyTypeError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::{PyDict, PyString};
use ztensor::{Error, FileFormat, Object, OwnedTensor, Progress, Request, Requests};

use crate::array::{Array, Layout, Memory};
use crate::error::exception;
use crate::open::{Location, Model, open};
use crate::read_ahead::{Lease, ReadAhead};
use crate::{interrupt, metadata};

/// A smaller slice is quicker to read than to map.
const MIN_VIEWED_SLICE: u64 = 1 << 20;
/// Each call's views may need a mapping of their own. A process may have about 65,000, and one that
/// has used them up cannot even allocate memory.
const MAX_LEASES: usize = 16_000;

/// A name, or a name with the start and the end on each leading axis.
struct Wanted {
    name: PyBackedStr,
    ranges: Vec<(u64, u64)>,
}

impl FromPyObject<'_, '_> for Wanted {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let (name, ranges) = match object.is_instance_of::<PyString>() {
            true => (object.extract()?, Vec::new()),
            false => object.extract()?,
        };
        Ok(Self { name, ranges })
    }
}

impl From<&Wanted> for Request {
    fn from(wanted: &Wanted) -> Self {
        let ranges = wanted.ranges.iter().enumerate();
        ranges.fold(Self::new(&*wanted.name), |request, (axis, range)| {
            request.range(axis, range.0..range.1)
        })
    }
}

#[pyclass(frozen, module = "ztensor._native")]
pub(crate) struct Reader {
    model: Arc<Model>,
    read_ahead: Option<ReadAhead>,
}

#[pymethods]
impl Reader {
    #[new]
    #[pyo3(signature = (location, read_ahead, io_mode = "auto"))]
    fn new(py: Python, location: Location, read_ahead: bool, io_mode: &str) -> PyResult<Self> {
        let model = Arc::new(open(py, location, io_mode)?);
        let read_ahead = (read_ahead && !model.has_latency).then(|| ReadAhead::new(model.clone()));
        Ok(Self { model, read_ahead })
    }

    #[getter]
    fn name(&self) -> &str {
        &self.model.name
    }

    #[getter]
    fn format(&self) -> String {
        self.model.reader.file_format().to_string()
    }

    fn __len__(&self) -> usize {
        self.model.reader.tensors().len()
    }

    fn __contains__(&self, name: &str) -> bool {
        self.model.reader.tensors().contains_key(name)
    }

    fn sorted_names(&self) -> Vec<&str> {
        self.model.reader.keys()
    }

    /// Most formats list their tensors in the model's own order. These two may sort them by name.
    fn stored_names(&self) -> Vec<&str> {
        let mut tensors = Vec::from_iter(self.model.reader.tensors().iter());
        if let FileFormat::Zt | FileFormat::SafeTensors = self.model.reader.file_format() {
            tensors.sort_by_key(|(_, object)| place(object));
        }
        tensors.into_iter().map(|(name, _)| name).collect()
    }

    /// These names in the order of their offsets, with any that are not there first.
    fn by_offset(&self, mut names: Vec<PyBackedStr>) -> Vec<PyBackedStr> {
        names.sort_by_cached_key(|name| self.model.reader.get(name).map(place));
        names
    }

    fn attributes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        metadata::to_dict(py, self.model.reader.attributes())
    }

    fn skipped(&self) -> Vec<(&str, &str)> {
        let skipped = self.model.reader.skipped().iter();
        skipped.map(|it| (&*it.name, &*it.reason)).collect()
    }

    /// A tensor's most exact type, and its shape.
    fn header(&self, py: Python, name: &str) -> PyResult<(&str, Vec<u64>)> {
        let object = self.object(py, name)?;
        Ok((object.type_name(), object.shape.to_vec()))
    }

    fn describe<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyDict>> {
        let (object, components) = (self.object(py, name)?, PyDict::new(py));
        for (role, component) in object.components.iter() {
            let (entry, dtype) = (PyDict::new(py), component.dtype.as_str());
            let logical = match object.is_dense() && role == "data" {
                true => object.type_name(),
                false => component.type_name(),
            };
            entry.set_item("dtype", dtype)?;
            entry.set_item("type", Some(logical).filter(|it| *it != dtype))?;
            entry.set_item("offset", component.offset())?;
            entry.set_item("length", component.stored_len())?;
            entry.set_item("encoding", component.storage())?;
            components.set_item(role, entry)?;
        }
        let described = PyDict::new(py);
        described.set_item("shape", object.shape.to_vec())?;
        described.set_item("format", object.format.as_str())?;
        described.set_item("components", components)?;
        described.set_item("attributes", metadata::to_dict(py, object.attributes())?)?;
        let view = self.model.reader.view(name);
        described.set_item("viewable", view.is_ok_and(|it| is_aligned(object, it)))?;
        Ok(described)
    }

    /// The type, the element and the shape of each array that `read` would give.
    fn measure(
        &self,
        py: Python,
        wanted: Vec<Wanted>,
    ) -> PyResult<Vec<(String, &'static str, Vec<u64>)>> {
        let requests = self.request(py, wanted.iter())?;
        let sizes = requests.shapes().zip(requests.byte_lens());
        let measures = wanted.iter().zip(sizes).map(|(wanted, (shape, len))| {
            let it = Layout::of(self.dense(py, &wanted.name)?, shape, len);
            let shape = it.shape.to_vec();
            Ok((it.type_name.into(), it.element.as_str(), shape))
        });
        measures.collect()
    }

    /// Dense tensors and slices. Without `copy`, they are views wherever the library has one.
    fn read(&self, py: Python, wanted: Vec<Wanted>, copy: bool) -> PyResult<Vec<Array>> {
        for wanted in &wanted {
            self.dense(py, &wanted.name)?;
        }
        self.note(&wanted);
        let mut arrays = Vec::from_iter(wanted.iter().map(|_| None));
        // With the GIL, so that no fork comes while the library holds the lock on its mappings.
        if !copy && Lease::count() < MAX_LEASES {
            let (lease, mut viewed, mut bytes) = (Lease::new(), Vec::new(), 0);
            for (wanted, array) in wanted.iter().zip(&mut arrays) {
                if let Some(view) = self.view(wanted.into(), !wanted.ranges.is_empty()) {
                    bytes += view.bytes().len() as u64;
                    viewed.push(wanted.into());
                    *array = Some(dense_array(view, Some(lease.clone())));
                }
            }
            if let Some(read_ahead) = &self.read_ahead {
                read_ahead.viewed(viewed, bytes, &lease);
            }
        }
        if arrays.iter().any(Option::is_none) {
            let rest = wanted.iter().zip(&arrays).filter(|(_, it)| it.is_none());
            let requests = self.request(py, rest.map(|(wanted, _)| wanted))?;
            let loaded = self.run(py, requests, |requests| requests.load())?;
            for (array, tensor) in arrays.iter_mut().filter(|it| it.is_none()).zip(loaded) {
                *array = Some(dense_array(tensor, None));
            }
        }
        Ok(arrays.into_iter().flatten().collect())
    }

    /// Fills buffers that do not overlap, one for each dense tensor or slice.
    fn read_into(&self, py: Python, wanted: Vec<Wanted>, mut buffers: Vec<Memory>) -> PyResult<()> {
        let requests = self.request(py, wanted.iter())?;
        self.note(&wanted);
        let mut buffers = Memory::all_mut(&mut buffers)
            .ok_or_else(|| PyBufferError::new_err("the buffers overlap, or are read-only"))?;
        self.run(py, requests, |requests| requests.load_into(&mut buffers))
    }

    /// Every component of a tensor of any format, each as one row of its storage type.
    fn read_components(&self, py: Python, name: &str) -> PyResult<Vec<(&str, Array)>> {
        let requests = self.request(py, [name].into_iter())?;
        let mut tensor = self
            .run(py, requests, |requests| requests.load())?
            .remove(0);
        let components = self.object(py, name)?.components.iter();
        let parts = Vec::from_iter(components.filter_map(|(role, component)| {
            let bytes = NonNull::from(tensor.component_mut(role)?);
            Some((role, component.dtype, bytes))
        }));
        let owner = Arc::new(tensor);
        let arrays = parts.into_iter().map(|(role, dtype, bytes)| {
            let memory = Memory::new(bytes, owner.clone());
            let layout = Layout::flat(dtype.into(), bytes.len());
            (role, Array { memory, layout })
        });
        Ok(arrays.collect())
    }
}

impl Reader {
    fn object(&self, py: Python, name: &str) -> PyResult<&Object> {
        if let Some(object) = self.model.reader.get(name) {
            return Ok(object);
        }
        // The library's own error tells a tensor that it cannot decode from one that is not there.
        drop(self.request(py, [name].into_iter())?);
        let missing = Error::ObjectNotFound(name.to_owned());
        Err(exception(py, missing, &self.model.name))
    }

    fn dense(&self, py: Python, name: &str) -> PyResult<&Object> {
        let object = self.object(py, name)?;
        if object.is_dense() {
            return Ok(object);
        }
        Err(PyTypeError::new_err(format!(
            "{}: tensor {name:?} is {}, not dense; `Reader.read` gives its components",
            self.model.name, object.format
        )))
    }

    fn request(
        &self,
        py: Python,
        wanted: impl Iterator<Item: Into<Request>>,
    ) -> PyResult<Requests<'_, File>> {
        (self.model.reader.request(wanted)).map_err(|error| exception(py, error, &self.model.name))
    }

    fn run<'a, T: Send>(
        &self,
        py: Python,
        requests: Requests<'a, File>,
        load: impl FnOnce(Requests<'a, File>) -> ztensor::Result<T> + Send,
    ) -> PyResult<T> {
        let bytes = match self.model.has_latency {
            true => interrupt::UNKNOWN,
            false => requests.byte_lens().fold(0, u64::saturating_add),
        };
        let progress = Progress::new();
        let requests = requests.progress(progress.clone());
        interrupt::run(py, &self.model.name, bytes, &progress, || load(requests))
    }

    /// `None` wherever the library refuses a view, or numpy and torch could not use it. A load then
    /// gives the tensor, or the error.
    fn view(&self, request: Request, is_slice: bool) -> Option<OwnedTensor> {
        if is_slice {
            let len = self
                .model
                .reader
                .request([&request])
                .ok()?
                .byte_lens()
                .next()?;
            if len < MIN_VIEWED_SLICE {
                return None;
            }
        }
        let view = self.model.reader.private_view(request).ok()?;
        is_aligned(view.object(), view.bytes()).then_some(view)
    }

    /// A call for many tensors says all that the program wants, and a slice says little.
    fn note(&self, wanted: &[Wanted]) {
        if let (Some(read_ahead), [only]) = (&self.read_ahead, wanted)
            && only.ranges.is_empty()
        {
            read_ahead.taking(&only.name);
        }
    }
}

/// The file and the offset of a tensor's first bytes. An empty tensor goes before its neighbour.
fn place(object: &Object) -> Option<(usize, u64, u64)> {
    let components = object.components.iter();
    components
        .map(|(_, it)| (it.file(), it.offset(), it.byte_len()))
        .min()
}

fn is_aligned(object: &Object, values: &[u8]) -> bool {
    let width = object.element_type().bits().div_ceil(8) as usize;
    values.is_empty() || values.as_ptr().addr().is_multiple_of(width)
}

fn dense_array(mut tensor: OwnedTensor, lease: Option<Arc<Lease>>) -> Array {
    let bytes = NonNull::from(tensor.bytes_mut());
    let layout = Layout::of(tensor.object(), tensor.shape(), bytes.len() as u64);
    let memory = Memory::new(bytes, Arc::new((tensor, lease)));
    Array { memory, layout }
}
