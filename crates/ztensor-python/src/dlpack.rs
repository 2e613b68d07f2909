//! Hands memory to another library as a DLPack capsule.

#![allow(unsafe_code)]

use std::any::Any;
use std::ffi::{CStr, c_void};
use std::ptr;
use std::sync::Arc;

use pyo3::exceptions::PyBufferError;
use pyo3::ffi;
use pyo3::prelude::*;
use ztensor::{DType, ElementType, LogicalType};

const CPU: i32 = 1;
/// The first with codes for 8-bit floats.
const VERSION: [u32; 2] = [1, 1];
const FLAG_IS_COPIED: u64 = 2;

/// Writable values in row-major order, which stay at `data` for as long as `owner` lives.
pub(crate) struct Export<'a> {
    pub(crate) data: *mut u8,
    pub(crate) owner: Arc<dyn Any + Send + Sync>,
    pub(crate) element: ElementType,
    pub(crate) shape: &'a [u64],
}

/// `DLTensor` of `dlpack.h`.
#[repr(C)]
struct Tensor {
    data: *mut u8,
    device_type: i32,
    device_id: i32,
    rank: i32,
    type_code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

/// `DLManagedTensorVersioned`.
#[repr(C)]
struct Versioned {
    version: [u32; 2],
    context: *mut c_void,
    deleter: unsafe extern "C" fn(*mut Managed<Self>),
    flags: u64,
    tensor: Tensor,
}

/// `DLManagedTensor`, for a library that asks for no version.
#[repr(C)]
struct Unversioned {
    tensor: Tensor,
    context: *mut c_void,
    deleter: unsafe extern "C" fn(*mut Managed<Self>),
}

trait Header {
    /// A library that takes the tensor renames the capsule, and calls the deleter itself.
    const UNTAKEN: &CStr;
}

impl Header for Versioned {
    const UNTAKEN: &CStr = c"dltensor_versioned";
}

impl Header for Unversioned {
    const UNTAKEN: &CStr = c"dltensor";
}

/// What the other library sees, followed by what that points to.
#[repr(C)]
struct Managed<H> {
    header: H,
    shape_and_strides: Vec<i64>,
    owner: Arc<dyn Any + Send + Sync>,
}

impl Export<'_> {
    pub(crate) fn versioned(self, py: Python<'_>, is_copied: bool) -> PyResult<Bound<'_, PyAny>> {
        self.capsule(py, |tensor| Versioned {
            version: VERSION,
            context: ptr::null_mut(),
            deleter: delete,
            flags: if is_copied { FLAG_IS_COPIED } else { 0 },
            tensor,
        })
    }

    pub(crate) fn unversioned(self, py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
        self.capsule(py, |tensor| Unversioned {
            tensor,
            context: ptr::null_mut(),
            deleter: delete,
        })
    }

    fn capsule<H: Header>(
        self,
        py: Python<'_>,
        header: impl FnOnce(Tensor) -> H,
    ) -> PyResult<Bound<'_, PyAny>> {
        let (element, shape) = (self.element, self.shape);
        let refusal = || PyBufferError::new_err(format!("DLPack cannot hold {element} {shape:?}"));
        let shape_and_strides = with_strides(shape).ok_or_else(refusal)?;
        let header = header(Tensor {
            data: self.data,
            device_type: CPU,
            device_id: 0,
            rank: shape.len() as i32,
            type_code: type_code(element).ok_or_else(refusal)?,
            bits: element.bits() as u8,
            lanes: 1,
            shape: shape_and_strides.as_ptr(),
            strides: shape_and_strides[shape.len()..].as_ptr(),
            byte_offset: 0,
        });
        let managed = Box::into_raw(Box::new(Managed {
            header,
            shape_and_strides,
            owner: self.owner,
        }));
        // SAFETY: the name is static, and the capsule owns `managed` unless making it fails.
        unsafe {
            let name = H::UNTAKEN.as_ptr();
            let capsule = ffi::PyCapsule_New(managed.cast(), name, Some(drop_capsule::<H>));
            Bound::from_owned_ptr_or_err(py, capsule).inspect_err(|_| delete(managed))
        }
    }
}

/// The lengths, and then the strides in values. Those of an empty tensor may overflow.
fn with_strides(shape: &[u64]) -> Option<Vec<i64>> {
    let (mut both, mut stride) = (vec![0; 2 * shape.len()], 1i64);
    for (axis, &len) in shape.iter().enumerate().rev() {
        both[axis] = len.try_into().ok()?;
        both[shape.len() + axis] = stride;
        stride = stride.checked_mul(both[axis].max(1))?;
    }
    Some(both)
}

/// `DLDataTypeCode`.
fn type_code(element: ElementType) -> Option<u8> {
    use {DType::*, LogicalType::*};
    Some(match (element.logical(), element.dtype()) {
        (None, I8 | I16 | I32 | I64) => 0,
        (None, U8 | U16 | U32 | U64) => 1,
        (None, F16 | F32 | F64) => 2,
        (None, BF16) => 4,
        (Some(Complex32 | Complex64 | Complex128), _) => 5,
        (None, Bool) => 6,
        (Some(F8E4M3Fn), _) => 10,
        (Some(F8E4M3Fnuz), _) => 11,
        (Some(F8E5M2), _) => 12,
        (Some(F8E5M2Fnuz), _) => 13,
        (Some(F8E8M0), _) => 14,
        (Some(_), _) => return None,
    })
}

unsafe extern "C" fn delete<H>(managed: *mut Managed<H>) {
    // SAFETY: it came from `Box::into_raw`, and its one owner calls this once.
    drop(unsafe { Box::from_raw(managed) });
}

unsafe extern "C" fn drop_capsule<H: Header>(capsule: *mut ffi::PyObject) {
    // SAFETY: Python passes our capsule, which still owns the tensor if it still has its name.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule, H::UNTAKEN.as_ptr()) == 1 {
            delete::<H>(ffi::PyCapsule_GetPointer(capsule, H::UNTAKEN.as_ptr()).cast());
        }
    }
}
