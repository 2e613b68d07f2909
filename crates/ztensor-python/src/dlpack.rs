//! Hands memory to another library as a DLPack capsule, in the form that all of them take.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_void};
use std::ptr;

use pyo3::exceptions::PyBufferError;
use pyo3::ffi;
use pyo3::prelude::*;
use ztensor::{DType, ElementType, LogicalType};

use crate::array::Memory;

/// A library that takes the tensor renames the capsule, and calls the deleter itself.
const UNTAKEN: &CStr = c"dltensor";
const CPU: i32 = 1;

/// `DLManagedTensor` of `dlpack.h`, followed by what it points to.
#[repr(C)]
struct Managed {
    data: *mut c_void,
    device_type: i32,
    device_id: i32,
    rank: i32,
    type_code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    /// Null, which stands for row-major.
    strides: *const i64,
    byte_offset: u64,
    context: *mut c_void,
    deleter: unsafe extern "C" fn(*mut Managed),
    dimensions: Vec<i64>,
    memory: Memory,
}

/// `memory` must hold `shape` values of `element`.
pub(crate) fn capsule<'py>(
    py: Python<'py>,
    memory: Memory,
    element: ElementType,
    shape: &[u64],
) -> PyResult<Bound<'py, PyAny>> {
    let refusal = || PyBufferError::new_err(format!("DLPack cannot hold {element} {shape:?}"));
    let type_code = type_code(element).ok_or_else(refusal)?;
    // An empty tensor may have dimensions whose strides would overflow.
    let mut sizes = shape.iter().map(|&len| i64::try_from(len.max(1)).ok());
    (sizes.try_fold(1, |all: i64, len| all.checked_mul(len?))).ok_or_else(refusal)?;
    let dimensions = Vec::from_iter(shape.iter().map(|&len| len as i64));
    let managed = Box::into_raw(Box::new(Managed {
        data: memory.address().cast(),
        device_type: CPU,
        device_id: 0,
        rank: dimensions.len() as i32,
        type_code,
        bits: element.bits() as u8,
        lanes: 1,
        shape: dimensions.as_ptr(),
        strides: ptr::null(),
        byte_offset: 0,
        context: ptr::null_mut(),
        deleter: delete,
        dimensions,
        memory,
    }));
    // SAFETY: the name is static, and the capsule owns `managed` unless making it fails.
    unsafe {
        let capsule = ffi::PyCapsule_New(managed.cast(), UNTAKEN.as_ptr(), Some(drop_capsule));
        Bound::from_owned_ptr_or_err(py, capsule).inspect_err(|_| delete(managed))
    }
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

unsafe extern "C" fn delete(managed: *mut Managed) {
    // SAFETY: it came from `Box::into_raw`, and its one owner calls this once.
    drop(unsafe { Box::from_raw(managed) });
}

unsafe extern "C" fn drop_capsule(capsule: *mut ffi::PyObject) {
    // SAFETY: Python passes our capsule, which still owns the tensor if it still has its name.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule, UNTAKEN.as_ptr()) == 1 {
            delete(ffi::PyCapsule_GetPointer(capsule, UNTAKEN.as_ptr()).cast());
        }
    }
}
