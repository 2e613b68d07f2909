//! Element types, as manifests and digests spell them.

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use super::names::names;

// Tensors are little-endian everywhere, and typed libraries are handed them without a copy.
const _: () = assert!(cfg!(target_endian = "little"));

names! { "dtype"
    /// The element types that every contender takes.
    pub enum Dtype {
        F64,
        #[default]
        F32,
        F16,
        Bf16,
        I64,
        I32,
        I16,
        I8,
        U64,
        U32,
        U16,
        U8,
        Bool,
    }
}

impl Dtype {
    /// Bytes per element.
    pub fn size(self) -> u64 {
        match self {
            Self::F64 | Self::I64 | Self::U64 => 8,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::F16 | Self::Bf16 | Self::I16 | Self::U16 => 2,
            Self::I8 | Self::U8 | Self::Bool => 1,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F64 | Self::F32 | Self::F16 | Self::Bf16)
    }

    pub fn is_signed(self) -> bool {
        self.is_float() || matches!(self, Self::I64 | Self::I32 | Self::I16 | Self::I8)
    }

    /// Casts elements of this type, at any alignment, and appends them to `out`.
    pub fn extend_f32(self, bytes: &[u8], out: &mut Vec<f32>) {
        macro_rules! cast {
            ($Element:ty, $to_f32:expr) => {{
                let elements = bytes.as_chunks().0.iter();
                out.extend(elements.map(|b| <$Element>::from_le_bytes(*b)).map($to_f32))
            }};
        }
        match self {
            Self::F64 => cast!(f64, |value| value as f32),
            Self::F32 => cast!(f32, |value| value),
            Self::F16 => extend_from_f16(bytes, out),
            Self::Bf16 => cast!(u16, |bits| f32::from_bits(u32::from(bits) << 16)),
            Self::I64 => cast!(i64, |value| value as f32),
            Self::I32 => cast!(i32, |value| value as f32),
            Self::I16 => cast!(i16, f32::from),
            Self::I8 => cast!(i8, f32::from),
            Self::U64 => cast!(u64, |value| value as f32),
            Self::U32 => cast!(u32, |value| value as f32),
            Self::U16 => cast!(u16, f32::from),
            Self::U8 | Self::Bool => cast!(u8, f32::from),
        }
    }

    /// Elements of this floating-point type in another. As in torch, they go by way of `f32`.
    pub fn cast(self, bytes: &[u8], to: Self) -> Vec<u8> {
        if self == to {
            return bytes.to_vec();
        }
        let mut cast = Vec::with_capacity(bytes.len() / self.size() as usize * to.size() as usize);
        let mut floats = Vec::new();
        // Pieces that stay in the processor's cache.
        for piece in bytes.chunks(16 << 10) {
            floats.clear();
            self.extend_f32(piece, &mut floats);
            cast.extend_from_slice(&to.encode(&floats));
        }
        cast
    }

    /// The bytes of `values` as this type. Integer types take whole numbers within their range.
    pub fn encode(self, values: &[f32]) -> Vec<u8> {
        macro_rules! encode {
            ($from_f32:expr) => {{
                let elements = values.iter().copied().map($from_f32);
                let elements: Vec<_> = elements.map(|value| value.to_le_bytes()).collect();
                elements.into_flattened()
            }};
        }
        match self {
            Self::F64 => encode!(f64::from),
            Self::F32 => bytemuck::cast_slice(values).to_vec(),
            Self::F16 => {
                let mut halves = vec![f16::ZERO; values.len()];
                halves.convert_from_f32_slice(values);
                bytemuck::cast_slice(&halves).to_vec()
            }
            Self::Bf16 => encode!(bf16::from_f32),
            Self::I64 => encode!(|value| value as i64),
            Self::I32 => encode!(|value| value as i32),
            Self::I16 => encode!(|value| value as i16),
            Self::I8 => encode!(|value| value as i8),
            Self::U64 => encode!(|value| value as u64),
            Self::U32 => encode!(|value| value as u32),
            Self::U16 => encode!(|value| value as u16),
            Self::U8 => encode!(|value| value as u8),
            Self::Bool => encode!(|value| u8::from(value != 0.0)),
        }
    }
}

/// The vector conversion wants aligned input, so it goes through a buffer that stays in cache.
fn extend_from_f16(bytes: &[u8], out: &mut Vec<f32>) {
    const STEP: usize = 2048;
    let (mut halves, mut floats) = ([f16::ZERO; STEP], [0.0; STEP]);
    for chunk in bytes.as_chunks::<2>().0.chunks(STEP) {
        let (halves, floats) = (&mut halves[..chunk.len()], &mut floats[..chunk.len()]);
        bytemuck::cast_slice_mut(halves).copy_from_slice(chunk);
        halves.convert_to_f32_slice(floats);
        out.extend_from_slice(floats);
    }
}
