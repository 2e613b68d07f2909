//! Single stored numbers, and the filters of numcodecs that work on them with numpy's arithmetic.

use half::{bf16, f16};

use super::Filter;
use crate::fault::{Fault, Outcome};
use crate::{DType, ElementType};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Scalar {
    Int(i128),
    Float(f64),
}

impl Scalar {
    pub(crate) fn to_f64(self) -> f64 {
        match self {
            Self::Int(int) => int as f64,
            Self::Float(float) => float,
        }
    }

    fn to_int(self) -> i128 {
        match self {
            Self::Int(int) => int,
            Self::Float(float) => float as i128,
        }
    }
}

/// A real type in a byte order.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Number {
    pub(crate) dtype: DType,
    pub(crate) big_endian: bool,
}

impl Number {
    /// `None` for a complex number, and for a type that Rust lacks.
    pub(crate) fn new(element: ElementType, big_endian: bool) -> Option<Self> {
        let dtype = element.dtype();
        (element.logical().is_none()).then_some(Self { dtype, big_endian })
    }

    /// Little-endian.
    pub(crate) fn of(dtype: DType) -> Self {
        Self {
            dtype,
            big_endian: false,
        }
    }

    /// A float is rounded, and an integer wraps.
    pub(crate) fn store(self, value: Scalar, bytes: &mut [u8]) {
        bytes.copy_from_slice(&self.to_bits(value).to_le_bytes()[..bytes.len()]);
        if self.big_endian {
            bytes.reverse();
        }
    }

    pub(crate) fn load(self, bytes: &[u8]) -> Scalar {
        let push = |bits: u64, &byte: &u8| bits << 8 | u64::from(byte);
        self.value_of(match self.big_endian {
            true => bytes.iter().fold(0, push),
            false => bytes.iter().rfold(0, push),
        })
    }

    /// The value as this type holds it.
    fn round(self, value: Scalar) -> Scalar {
        self.value_of(self.to_bits(value))
    }

    fn to_bits(self, value: Scalar) -> u64 {
        match self.dtype {
            DType::F64 => value.to_f64().to_bits(),
            DType::F32 => (value.to_f64() as f32).to_bits().into(),
            DType::F16 => f16::from_f64(value.to_f64()).to_bits().into(),
            DType::BF16 => bf16::from_f64(value.to_f64()).to_bits().into(),
            DType::Bool => (value.to_f64() != 0.0).into(),
            _ => value.to_int() as u64,
        }
    }

    fn value_of(self, bits: u64) -> Scalar {
        let unused = 64 - 8 * self.dtype.byte_size();
        match self.dtype {
            DType::F64 => Scalar::Float(f64::from_bits(bits)),
            DType::F32 => Scalar::Float(f32::from_bits(bits as u32).into()),
            DType::F16 => Scalar::Float(f16::from_bits(bits as u16).into()),
            DType::BF16 => Scalar::Float(bf16::from_bits(bits as u16).into()),
            DType::I64 | DType::I32 | DType::I16 | DType::I8 => {
                Scalar::Int(((bits << unused) as i64 >> unused).into())
            }
            _ => Scalar::Int((bits << unused >> unused).into()),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Transform {
    Cast,
    /// Each value is stored as its difference from the one before.
    Delta,
    /// Each value is stored as `(value - offset) * scale`.
    Scale {
        scale: f64,
        offset: f64,
    },
}

/// Turns stored numbers into others.
#[derive(Debug)]
pub(crate) struct Convert {
    transform: Transform,
    stored: Number,
    decoded: Number,
}

impl Convert {
    /// `None` if the stored type is the wider one, since no step may give more than the last.
    pub(crate) fn new(transform: Transform, stored: Number, decoded: Number) -> Option<Self> {
        (stored.dtype.byte_size() <= decoded.dtype.byte_size()).then_some(Self {
            transform,
            stored,
            decoded,
        })
    }

    fn decode(&self, value: Scalar, before: Option<Scalar>) -> Scalar {
        match (self.transform, before) {
            (Transform::Delta, Some(before)) => match (before, self.decoded.round(value)) {
                (Scalar::Int(a), Scalar::Int(b)) => Scalar::Int(a + b),
                (a, b) => Scalar::Float(a.to_f64() + b.to_f64()),
            },
            (Transform::Scale { scale, offset }, _) => {
                // numpy divides integers as doubles, and floats in their own type.
                let round = |float| match value {
                    Scalar::Int(_) => float,
                    Scalar::Float(_) => self.stored.round(Scalar::Float(float)).to_f64(),
                };
                Scalar::Float(round(round(value.to_f64() / round(scale)) + round(offset)))
            }
            _ => value,
        }
    }
}

impl Filter for Convert {
    fn name(&self) -> &'static str {
        match self.transform {
            Transform::Cast => "astype",
            Transform::Delta => "delta",
            Transform::Scale { .. } => "fixedscaleoffset",
        }
    }

    fn max_expansion(&self) -> u64 {
        (self.decoded.dtype.byte_size() / self.stored.dtype.byte_size()) as u64
    }

    fn undo(&self, input: &[u8], max_len: usize) -> Outcome<Vec<u8>> {
        let (from, to) = (
            self.stored.dtype.byte_size(),
            self.decoded.dtype.byte_size(),
        );
        if !input.len().is_multiple_of(from) || input.len() / from > max_len / to {
            return Err(wrong_count());
        }
        let mut output = crate::platform::zeroed_vec((input.len() / from * to) as u64)?;
        let mut before = None;
        for (stored, decoded) in input.chunks_exact(from).zip(output.chunks_exact_mut(to)) {
            let value = self.decode(self.stored.load(stored), before);
            self.decoded.store(value, decoded);
            before = Some(self.decoded.round(value));
        }
        Ok(output)
    }
}

/// Eight bools to a byte, high bit first, after a byte that counts the unused bits.
#[derive(Debug)]
pub(crate) struct PackBits;

impl Filter for PackBits {
    fn name(&self) -> &'static str {
        "packbits"
    }

    fn max_expansion(&self) -> u64 {
        8
    }

    fn undo(&self, input: &[u8], max_len: usize) -> Outcome<Vec<u8>> {
        let (&unused, bytes) = input.split_first().ok_or_else(wrong_count)?;
        let len = bytes.len().saturating_mul(8).checked_sub(unused.into());
        let len = len.filter(|&len| len <= max_len).ok_or_else(wrong_count)?;
        Ok((0..len)
            .map(|bit| bytes[bit / 8] >> (7 - bit % 8) & 1)
            .collect())
    }
}

fn wrong_count() -> Fault {
    Fault::malformed("a chunk holds another number of values than its shape")
}
