//! The Rust types that tensor bytes can become.

use bytemuck::{CheckedBitPattern, NoUninit, checked::CheckedCastError};

use super::DType;
use crate::fault::{Fault, Outcome};

mod sealed {
    pub trait Sealed: Sized {
        /// The same size, with every bit pattern valid: what file bytes are read into.
        type Unchecked: bytemuck::Pod;

        fn from_unchecked(values: Vec<Self::Unchecked>) -> Option<Vec<Self>>;
    }
}

/// A Rust type that matches a [`DType`]. This trait is sealed.
pub trait TensorElement: sealed::Sealed + NoUninit + CheckedBitPattern + Send + Sync {
    /// The storage type that holds this Rust type.
    const DTYPE: DType;
}

macro_rules! numeric_elements {
    ($($rust:ty => $dtype:ident),*) => {$(
        impl sealed::Sealed for $rust {
            type Unchecked = Self;

            fn from_unchecked(values: Vec<Self>) -> Option<Vec<Self>> {
                Some(values)
            }
        }

        impl TensorElement for $rust {
            const DTYPE: DType = DType::$dtype;
        }
    )*};
}

numeric_elements!(
    f64 => F64, f32 => F32, half::f16 => F16, half::bf16 => BF16,
    i64 => I64, i32 => I32, i16 => I16, i8 => I8,
    u64 => U64, u32 => U32, u16 => U16, u8 => U8
);

impl sealed::Sealed for bool {
    type Unchecked = u8;

    fn from_unchecked(values: Vec<u8>) -> Option<Vec<bool>> {
        all_boolean(&values).then(|| values.into_iter().map(|byte| byte == 1).collect())
    }
}

impl TensorElement for bool {
    const DTYPE: DType = DType::Bool;
}

fn all_boolean(bytes: &[u8]) -> bool {
    bytes.iter().fold(0, |seen, byte| seen | byte) <= 1
}

pub(crate) fn invalid_bool() -> Fault {
    Fault::malformed("a bool is neither 0 nor 1")
}

/// Refuses bytes that are no values of `dtype`. Only `bool` has such bytes.
pub(crate) fn check_values(dtype: DType, bytes: &[u8]) -> Outcome<()> {
    if dtype == DType::Bool && !all_boolean(bytes) {
        return Err(invalid_bool());
    }
    Ok(())
}

/// Bytes as elements, or `None` if they are misaligned for `T`.
pub(crate) fn cast_elements<T: TensorElement>(bytes: &[u8]) -> Outcome<Option<&[T]>> {
    if bytes.is_empty() {
        return Ok(Some(&[]));
    }
    match bytemuck::checked::try_cast_slice(bytes) {
        Ok(elements) => Ok(Some(elements)),
        Err(CheckedCastError::PodCastError(_)) => Ok(None),
        Err(CheckedCastError::InvalidBitPattern) => check_values(T::DTYPE, bytes).map(|()| None),
    }
}
