//! Memory that crosses between Python and the library, in either direction, without a copy.

#![allow(unsafe_code)]

use std::any::Any;
use std::borrow::Cow;
use std::ffi::c_int;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use pyo3::exceptions::PyBufferError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use ztensor::{ElementType, GgmlType, Object, Shape};

use crate::dlpack::Export;

/// A run of bytes, and whatever keeps them alive and in place.
#[derive(Clone)]
pub(crate) struct Memory {
    bytes: NonNull<[u8]>,
    writable: bool,
    owner: Arc<dyn Any + Send + Sync>,
}

// SAFETY: the owner may go to any thread, and the bytes stay valid for as long as it lives.
unsafe impl Send for Memory {}
// SAFETY: as above. A Python program that writes them while a call uses them gets mixed values,
// as it does from any numpy or torch function that releases the GIL.
unsafe impl Sync for Memory {}

impl Memory {
    /// `bytes` must be writable, and stay in place until `owner` is dropped.
    pub(crate) fn new(bytes: NonNull<[u8]>, owner: Arc<dyn Any + Send + Sync>) -> Self {
        Self {
            bytes,
            writable: true,
            owner,
        }
    }

    fn at(address: *mut u8, len: usize, owner: impl Any + Send + Sync) -> PyResult<Self> {
        let start =
            NonNull::new(address).or((len == 0).then(|| NonNull::<u128>::dangling().cast()));
        let start = start.ok_or_else(|| PyBufferError::new_err("the tensor has no memory"))?;
        let bytes = NonNull::slice_from_raw_parts(start, len);
        Ok(Self::new(bytes, Arc::new(owner)))
    }

    pub(crate) fn address(&self) -> *mut u8 {
        self.bytes.cast().as_ptr()
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        // SAFETY: the owner keeps them alive.
        unsafe { self.bytes.as_ref() }
    }

    /// Each one's bytes, to be written. `None` if one is read-only, or two overlap.
    pub(crate) fn all_mut(all: &mut [Self]) -> Option<Vec<&mut [u8]>> {
        let filled = all.iter().filter(|it| !it.bytes.is_empty());
        let mut spans = Vec::from_iter(filled.map(|it| (it.address().addr(), it.bytes.len())));
        spans.sort_unstable();
        let apart = spans.windows(2).all(|it| it[0].0 + it[0].1 <= it[1].0);
        (apart && all.iter().all(|it| it.writable)).then(|| {
            // SAFETY: the owners keep them alive, and they are writable and apart.
            Vec::from_iter(all.iter_mut().map(|it| unsafe { it.bytes.as_mut() }))
        })
    }
}

/// From any object with a contiguous buffer.
impl FromPyObject<'_, '_> for Memory {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if let Ok(array) = object.cast::<Array>() {
            return Ok(array.get().memory.clone());
        }
        let mut view = Box::new(ffi::Py_buffer::new());
        // Asking for no format is quicker, and numpy has none for the types of ml_dtypes.
        // SAFETY: both pointers are valid, and the box keeps the view in place until it is released.
        if unsafe { ffi::PyObject_GetBuffer(object.as_ptr(), &mut *view, ffi::PyBUF_SIMPLE) } != 0 {
            return Err(PyErr::fetch(object.py()));
        }
        let (address, len, writable) = (view.buf.cast(), view.len as usize, view.readonly == 0);
        let memory = Self::at(address, len, HeldBuffer(view))?;
        Ok(Self { writable, ..memory })
    }
}

/// Keeps an object's bytes in place.
struct HeldBuffer(Box<ffi::Py_buffer>);

// SAFETY: it is only ever released, and that with the GIL.
unsafe impl Send for HeldBuffer {}
// SAFETY: as above.
unsafe impl Sync for HeldBuffer {}

impl Drop for HeldBuffer {
    fn drop(&mut self) {
        // SAFETY: `PyObject_GetBuffer` filled it, and this is its one release.
        Python::try_attach(|_| unsafe { ffi::PyBuffer_Release(&mut *self.0) });
    }
}

/// How an array holds a tensor's values.
#[derive(Clone)]
pub(crate) struct Layout {
    /// As `zt info` names it, such as `bf16` or `gguf.q4_k`.
    pub(crate) type_name: Cow<'static, str>,
    /// The array's element. Blocks, and values of under eight bits, are held as bytes.
    pub(crate) element: ElementType,
    /// In such elements.
    pub(crate) shape: Shape,
    /// The shape in values, if the array holds them packed into bytes.
    pub(crate) packed_shape: Option<Shape>,
}

impl Layout {
    /// Of the part of a dense `object` that has this `shape` and `len` bytes.
    pub(crate) fn of(object: &Object, shape: &[u64], len: u64) -> Self {
        let (type_name, element) = (object.type_name(), object.element_type());
        let blocks = match object.format {
            ztensor::Format::Ggml(blocks) => Some(blocks),
            _ => None,
        };
        let known = blocks.map_or(element.as_str(), GgmlType::as_str);
        let type_name = match known == type_name {
            true => known.into(),
            false => type_name.to_owned().into(),
        };
        if blocks.is_none() && element.bits() >= 8 {
            return Self {
                type_name,
                element,
                shape: shape.into(),
                packed_shape: None,
            };
        }
        let row_bytes = |values: u64| match blocks {
            Some(blocks) => blocks.byte_len(values),
            None => (values.checked_mul(element.bits()))
                .filter(|bits| bits.is_multiple_of(8))
                .map(|bits| bits / 8),
        };
        let rows = shape.split_last().and_then(|(&last, outer)| {
            Some(outer.iter().copied().chain([row_bytes(last)?]).collect())
        });
        Self {
            type_name,
            element: element.dtype().into(),
            shape: rows.unwrap_or_else(|| [len][..].into()),
            packed_shape: Some(shape.into()),
        }
    }

    /// Whether it holds plain numbers, flags or complex numbers, which every framework takes alike.
    pub(crate) fn is_ordinary(&self) -> bool {
        let is_float8 = self.element.logical().is_some() && self.element.bits() == 8;
        self.packed_shape.is_none() && !is_float8 && self.type_name == self.element.as_str()
    }

    /// Of `len` bytes as one row of `element`.
    pub(crate) fn flat(element: ElementType, len: usize) -> Self {
        Self {
            type_name: element.as_str().into(),
            element,
            shape: [len as u64 * 8 / element.bits()][..].into(),
            packed_shape: None,
        }
    }
}

/// Typed memory. numpy takes it through the buffer protocol, and torch through DLPack.
#[pyclass(frozen, module = "ztensor._native")]
pub(crate) struct Array {
    pub(crate) memory: Memory,
    pub(crate) layout: Layout,
}

impl Array {
    pub(crate) fn export(&self) -> PyResult<Export<'_>> {
        // DLPack has a flag for it, which torch does not heed.
        if !self.memory.writable {
            return Err(PyBufferError::new_err("a read-only array cannot be shared"));
        }
        Ok(Export {
            data: self.memory.address(),
            owner: self.memory.owner.clone(),
            element: self.layout.element,
            shape: &self.layout.shape,
        })
    }
}

#[pymethods]
impl Array {
    /// The bytes of a torch tensor, which has no buffer. `owner` must keep them alive.
    #[staticmethod]
    fn borrow(owner: Py<PyAny>, address: usize, len: usize) -> PyResult<Self> {
        Ok(Self {
            memory: Memory::at(ptr::with_exposed_provenance_mut(address), len, owner)?,
            layout: Layout::flat(ztensor::DType::U8.into(), len),
        })
    }

    /// The bytes of `buffer`, as values of a type of eight bits or more.
    #[new]
    fn new(buffer: Memory, type_name: &str, shape: Vec<u64>) -> PyResult<Self> {
        let count = shape.iter().try_fold(1u64, |all, &it| all.checked_mul(it));
        let len = Some(buffer.bytes.len() as u64);
        let element = ElementType::from_name(type_name)
            .filter(|it| it.bits() >= 8 && count.and_then(|count| it.byte_len(count)) == len);
        let element = element.ok_or_else(|| {
            PyBufferError::new_err(format!("the buffer does not hold {type_name} {shape:?}"))
        })?;
        let layout = Layout {
            shape: shape[..].into(),
            ..Layout::flat(element, 0)
        };
        Ok(Self {
            memory: buffer,
            layout,
        })
    }

    #[getter(r#type)]
    fn type_name(&self) -> &str {
        &self.layout.type_name
    }

    #[getter]
    fn element(&self) -> &str {
        self.layout.element.as_str()
    }

    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.layout.shape.iter())
    }

    #[getter]
    fn packed_shape(&self) -> Option<Vec<u64>> {
        self.layout.packed_shape.as_deref().map(<[u64]>::to_vec)
    }

    /// With `as_storage`, 8-bit floats go as bytes, which every release of torch takes.
    fn capsule<'py>(&self, py: Python<'py>, as_storage: bool) -> PyResult<Bound<'py, PyAny>> {
        let mut export = self.export()?;
        if as_storage && export.element.bits() == 8 {
            export.element = export.element.dtype().into();
        }
        export.unversioned(py)
    }

    fn versioned_capsule<'py>(
        &self,
        py: Python<'py>,
        is_copied: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        self.export()?.versioned(py, is_copied)
    }

    unsafe fn __getbuffer__(
        this: Bound<'_, Self>,
        view: *mut ffi::Py_buffer,
        flags: c_int,
    ) -> PyResult<()> {
        let memory = &this.get().memory;
        let (address, len) = (memory.address().cast(), memory.bytes.len() as isize);
        let read_only = c_int::from(!memory.writable);
        // SAFETY: Python gives a valid view, which takes a reference to `this` and so to the bytes.
        match unsafe { ffi::PyBuffer_FillInfo(view, this.as_ptr(), address, len, read_only, flags) }
        {
            0 => Ok(()),
            _ => Err(PyErr::fetch(this.py())),
        }
    }
}
