//! Element types for `ndarray-npy`, whose calls are generic over them.

use std::io;

use anyhow::Result;
use bytemuck::{CheckedBitPattern, NoUninit};
use ndarray::{ArrayD, ArrayViewD};
use ndarray_npy::{
    ReadDataError, ReadableElement, ViewDataError, ViewElement, WritableElement, WriteDataError,
};
use py_literal::Value;

use crate::model::{Dtype, SpooledTensor};
use crate::worker::{AnyBytes, Source, Tensor};

/// Evaluates `$body` with `$T` as the Rust type of `$dtype`.
macro_rules! with_element {
    ($dtype:expr, $T:ident => $body:expr) => {
        with_element!(@match $dtype, $T, $body,
            F64 f64, F32 f32, F16 super::element::Half, I64 i64, I32 i32, I16 i16, I8 i8,
            U64 u64, U32 u32, U16 u16, U8 u8, Bool bool)
    };
    (@match $dtype:expr, $T:ident, $body:expr, $($Variant:ident $Type:ty),*) => {
        match $dtype {
            $($crate::model::Dtype::$Variant => {
                type $T = $Type;
                $body
            })*
            $crate::model::Dtype::Bf16 => return Err(super::element::no_bf16()),
        }
    };
}
pub(super) use with_element;

pub(super) fn no_bf16() -> anyhow::Error {
    crate::worker::contenders::Unsupported("numpy has no bf16 type".into()).into()
}

pub(super) fn accept(tensor: &SpooledTensor) -> Result<()> {
    match tensor.element_type()? {
        Dtype::Bf16 => Err(no_bf16()),
        _ => Ok(()),
    }
}

pub(super) fn array<T: CheckedBitPattern>(tensor: &Source) -> Result<ArrayViewD<'_, T>> {
    let elements = bytemuck::checked::cast_slice(tensor.bytes());
    Ok(ArrayViewD::from_shape(tensor.dimensions(), elements)?)
}

pub(super) type Owned<'a> = Tensor<'a, AnyBytes>;

/// The library has checked that the file holds `dtype`, the type of `T`.
pub(super) fn owned<T: NoUninit>(name: &str, dtype: Dtype, array: ArrayD<T>) -> Owned<'_> {
    let array = match array.is_standard_layout() {
        true => array,
        false => array.as_standard_layout().into_owned(),
    };
    let shape = array.raw_dim();
    let shape = ndarray::Dimension::as_array_view(&shape);
    let data = AnyBytes::new(array.into_raw_vec_and_offset().0);
    Tensor::new(name, dtype, shape.iter().map(|&n| n as u64), data)
}

/// f16, which the library leaves to its users. It goes through the library's own code for u16,
/// so it is as fast as the built-in types.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub(super) struct Half(u16);

impl WritableElement for Half {
    fn type_descriptor() -> Value {
        Value::String("<f2".into())
    }

    fn write<W: io::Write>(&self, writer: W) -> Result<(), WriteDataError> {
        self.0.write(writer)
    }

    fn write_slice<W: io::Write>(slice: &[Self], writer: W) -> Result<(), WriteDataError> {
        u16::write_slice(bytemuck::cast_slice(slice), writer)
    }
}

impl ReadableElement for Half {
    fn read_to_end_exact_vec<R: io::Read>(
        reader: R,
        descriptor: &Value,
        len: usize,
    ) -> Result<Vec<Self>, ReadDataError> {
        if *descriptor != Self::type_descriptor() {
            return Err(ReadDataError::WrongDescriptor(descriptor.clone()));
        }
        u16::read_to_end_exact_vec(reader, &u16::type_descriptor(), len).map(bytemuck::cast_vec)
    }
}

impl ViewElement for Half {
    fn bytes_as_slice<'a>(
        bytes: &'a [u8],
        descriptor: &Value,
        len: usize,
    ) -> Result<&'a [Self], ViewDataError> {
        if *descriptor != Self::type_descriptor() {
            return Err(ViewDataError::WrongDescriptor(descriptor.clone()));
        }
        u16::bytes_as_slice(bytes, &u16::type_descriptor(), len).map(bytemuck::cast_slice)
    }
}
