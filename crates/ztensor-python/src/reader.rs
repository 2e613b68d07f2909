//! An open model.

use std::fs::File;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyBufferError, PyMemoryError, PyTypeError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::{PyDict, PyEllipsis, PyList, PyString};
use ztensor::{Error, FileFormat, Object, OwnedTensor, Progress, Request, Requests, Shape};

use crate::array::{Array, Layout, Memory};
use crate::error::{InvalidArgumentError, exception};
use crate::framework::Framework;
use crate::open::{Location, Model, open};
use crate::selection::Selection;
use crate::{interrupt, metadata, ring};

/// A smaller slice is quicker to read than to map.
const MIN_VIEWED_SLICE: u64 = 1 << 20;

/// Shared by the views of one call. Their pages are fetched for as long as any of them lives.
struct Fetching(Progress);

impl Drop for Fetching {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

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

/// A `Wanted`, and a shape and steps where those are needed.
type Selected<'py> = (Bound<'py, PyAny>, Option<Vec<u64>>, Option<Vec<isize>>);

#[pyclass(frozen, module = "ztensor._native")]
pub(crate) struct Reader {
    model: Model,
    has_warned: AtomicBool,
}

#[pymethods]
impl Reader {
    #[new]
    #[pyo3(signature = (location, read_ahead, io_mode = "auto", select = "", cast = None))]
    fn new(
        py: Python,
        location: Location,
        read_ahead: bool,
        io_mode: &str,
        select: &str,
        cast: Option<&str>,
    ) -> PyResult<Self> {
        Ok(Self {
            model: open(py, location, read_ahead, io_mode, select, cast)?,
            has_warned: AtomicBool::new(false),
        })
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

    fn has_attributes(&self) -> bool {
        self.model.reader.has_attributes()
    }

    fn attributes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        metadata::to_dict(py, self.model.reader.attributes())
    }

    fn unusual_gguf_types(&self) -> Vec<(&str, &[u8])> {
        self.model.reader.unusual_gguf_types().collect()
    }

    fn skipped(&self) -> Vec<(&str, &str)> {
        let skipped = self.model.reader.skipped().iter();
        skipped.map(|it| (&*it.name, &*it.reason)).collect()
    }

    /// The text of the state's tree.
    fn state(&self) -> String {
        self.model.reader.state().to_text()
    }

    /// Whether two tensors start at the same place of one file.
    fn same_bytes(&self, py: Python, a: &str, b: &str) -> PyResult<bool> {
        Ok(place(self.object(py, a)?) == place(self.object(py, b)?))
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
        let location = (self.model.reader.location(name)).filter(|_| self.model.reader.is_local());
        let viewable = location.is_some_and(|(_, offset)| is_aligned(object, offset));
        described.set_item("viewable", viewable)?;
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
    /// Without a `framework`, they are `Array`s.
    #[pyo3(signature = (wanted, copy, framework = None))]
    fn read<'py>(
        &self,
        py: Python<'py>,
        wanted: Vec<Wanted>,
        copy: bool,
        framework: Option<&Framework>,
    ) -> PyResult<Bound<'py, PyList>> {
        for wanted in &wanted {
            self.dense(py, &wanted.name)?;
        }
        let deliver = |arrays: &mut dyn Iterator<Item = Array>| match framework {
            Some(framework) => framework.tensors(py, arrays),
            None => PyList::new(py, Vec::from_iter(arrays)),
        };
        if copy {
            let loaded = self.load(py, wanted.iter());
            return deliver(&mut loaded.map_err(|error| advise_views(py, error))?);
        }
        let views = self.views(py, &wanted)?;
        let rest = wanted.iter().zip(&views).filter(|(_, it)| it.is_none());
        let rest = Vec::from_iter(rest.map(|(wanted, _)| wanted));
        let mut loaded = self.load(py, rest.into_iter())?;
        deliver(&mut (views.into_iter()).filter_map(|view| view.or_else(|| loaded.next())))
    }

    /// What to read for `tensor[index]`, the shape to give that, and the steps to take through it.
    /// `None` if the framework has to index the whole tensor, as one that `unpacks` narrow values
    /// must.
    fn select<'py>(
        &self,
        name: Bound<'py, PyString>,
        index: Bound<'py, PyAny>,
        unpacks: bool,
    ) -> PyResult<Option<Selected<'py>>> {
        let (py, file, key) = (name.py(), &self.model.name, name.to_str()?);
        let object = self.dense(py, key)?;
        if index.is_instance_of::<PyEllipsis>() {
            return Ok(Some((name.into_any(), None, None)));
        }
        let is_narrow = object.element_type().bits() < 8;
        if is_narrow && unpacks {
            return Ok(None);
        }
        let selection = Selection::new(&object.shape, &index).map_err(|error| {
            let (shape, problem) = (&object.shape, error.value(py));
            let message = format!("{file}: tensor '{key}' of shape {shape:?}: {problem}");
            PyErr::from_type(error.get_type(py), message)
        })?;
        let is_packed = is_narrow || matches!(object.format, ztensor::Format::Ggml(_));
        let refuse = || {
            InvalidArgumentError::new_err(format!(
                "{file}: tensor '{key}' holds packed {} values, so it takes only basic indices, \
                 and on its last axis only a plain range of whole bytes",
                object.type_name()
            ))
        };
        let selection = match selection {
            Some(selection) if !is_packed || selection.keeps_last_axis() => selection,
            _ if is_packed => return Err(refuse()),
            _ => return Ok(None),
        };
        let lens = Shape::from_iter(selection.ranges.iter().map(|(start, end)| end - start));
        let steps = selection.axes.iter().map(|&(_, step)| step);
        let steps = (steps.clone().any(|step| step != 1)).then(|| steps.collect());
        let mut shape = None;
        if steps.is_some() || !selection.keeps_axes() {
            let held = Layout::of(object, &lens, 0).shape;
            if held.len() != lens.len() {
                return Err(refuse());
            }
            let axes = selection.axes.iter();
            shape = Some(
                axes.map(|(axis, _)| axis.map_or(1, |it| held[it]))
                    .collect(),
            );
        }
        let wanted = match lens == object.shape {
            true => name.into_any(),
            false => (name, selection.ranges).into_bound_py_any(py)?,
        };
        Ok(Some((wanted, shape, steps)))
    }

    /// Says that views were asked for in vain. Once is enough for a program that asks many times.
    fn warn_of_copies(&self, py: Python, reason: &str) -> PyResult<()> {
        if !self.has_warned.load(Relaxed) {
            let errors = py.import("ztensor._errors")?;
            let message = format!(
                "{}: copies take the place of views: {reason}",
                self.model.name
            );
            errors.call_method1("warn", (message, errors.getattr("CopyWarning")?))?;
            // Not before, so that a warning which is made an error stays one.
            self.has_warned.store(true, Relaxed);
        }
        Ok(())
    }

    /// Fills buffers that do not overlap, one for each dense tensor or slice.
    fn read_into(&self, py: Python, wanted: Vec<Wanted>, mut buffers: Vec<Memory>) -> PyResult<()> {
        let requests = self.request(py, wanted.iter())?;
        let mut buffers = Memory::all_mut(&mut buffers)
            .ok_or_else(|| PyBufferError::new_err("the buffers overlap, or are read-only"))?;
        self.run(py, requests, |requests| requests.load_into(&mut buffers))
    }

    /// Loads dense tensors and slices for a device, by way of `buffers`. See [`ring::stream`].
    fn stream(
        &self,
        wanted: Vec<Wanted>,
        mut buffers: Vec<Memory>,
        upload: &Bound<PyAny>,
    ) -> PyResult<()> {
        let requests = self.request(upload.py(), wanted.iter())?;
        let buffers = Memory::all_mut(&mut buffers)
            .ok_or_else(|| PyBufferError::new_err("the buffers overlap, or are read-only"))?;
        ring::stream(upload, &self.model.name, requests, buffers)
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

    fn load<'w>(
        &self,
        py: Python,
        wanted: impl ExactSizeIterator<Item = &'w Wanted>,
    ) -> PyResult<impl Iterator<Item = Array>> {
        let loaded = match wanted.len() {
            0 => Vec::new(),
            _ => self.run(py, self.request(py, wanted)?, |requests| requests.load())?,
        };
        Ok(loaded.into_iter().map(|tensor| dense_array(tensor, None)))
    }

    /// `None` for each that has to be loaded.
    fn views(&self, py: Python, wanted: &[Wanted]) -> PyResult<Vec<Option<Array>>> {
        let lens = Vec::from_iter(self.request(py, wanted.iter())?.byte_lens());
        let (fetching, mut viewed) = (Arc::new(Fetching(Progress::new())), Vec::new());
        let (mut refused, mut refused_bytes, mut first_refusal) = (0, 0u64, None);
        let mut views = Vec::with_capacity(wanted.len());
        for (wanted, len) in wanted.iter().zip(lens) {
            let is_small = len == 0 || !wanted.ranges.is_empty() && len < MIN_VIEWED_SLICE;
            views.push(match (!is_small).then(|| self.view(wanted)) {
                None => None,
                Some(Ok(view)) => {
                    viewed.push(wanted);
                    Some(dense_array(view, Some(fetching.clone())))
                }
                Some(Err(reason)) => {
                    (refused, refused_bytes) = (refused + 1, refused_bytes.saturating_add(len));
                    first_refusal.get_or_insert((&*wanted.name, reason));
                    None
                }
            });
        }
        if let Some((name, reason)) = first_refusal {
            let asked = wanted.len();
            let share = format!("{refused} of {asked} tensors, {refused_bytes} bytes");
            self.warn_of_copies(py, &format!("{name:?} has none, since {reason} ({share})"))?;
        }
        let viewed = self.request(py, viewed.into_iter())?;
        viewed.progress(fetching.0.clone()).prefetch_in_background();
        Ok(views)
    }

    /// Or why there is none that numpy and torch could use. A load then gives the tensor, or the
    /// error.
    fn view(&self, wanted: &Wanted) -> Result<OwnedTensor, String> {
        let view = self
            .model
            .reader
            .private_view(wanted)
            .map_err(|error| match error {
                Error::NotViewable { reason, .. } => reason,
                other => other.to_string(),
            })?;
        match is_aligned(view.object(), view.bytes().as_ptr().addr() as u64) {
            true => Ok(view),
            false => Err(format!(
                "it is misaligned for {}",
                view.object().type_name()
            )),
        }
    }
}

fn advise_views(py: Python, error: PyErr) -> PyErr {
    if !error.is_instance_of::<PyMemoryError>(py) {
        return error;
    }
    PyMemoryError::new_err(format!(
        "{}. With `copy=False`, the tensors of a local, uncompressed file are views, which take \
         no memory of their own",
        error.value(py)
    ))
}

/// The file and the offset of a tensor's first bytes. An empty tensor goes before its neighbour.
fn place(object: &Object) -> Option<(usize, u64, u64)> {
    let components = object.components.iter();
    components
        .map(|(_, it)| (it.file(), it.offset(), it.byte_len()))
        .min()
}

/// `start` is an address, or an offset in a file.
fn is_aligned(object: &Object, start: u64) -> bool {
    object.byte_len() == 0 || start.is_multiple_of(object.element_type().bits().div_ceil(8))
}

fn dense_array(mut tensor: OwnedTensor, fetching: Option<Arc<Fetching>>) -> Array {
    let bytes = NonNull::from(tensor.bytes_mut());
    let layout = Layout::of(tensor.object(), tensor.shape(), bytes.len() as u64);
    let memory = Memory::new(bytes, Arc::new((tensor, fetching)));
    Array { memory, layout }
}
