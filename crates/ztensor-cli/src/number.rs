//! One value of any element type, without loss.

use ztensor::half::{bf16, f16};
use ztensor::{DType, ElementType, LogicalType};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    /// Apart from floats, which do not hold every integer of 64 bits.
    Int(i128),
    /// The real and the imaginary part.
    Float(f64, f64),
}

impl Number {
    pub fn magnitude(self) -> f64 {
        self.distance(Self::Int(0)).unwrap_or(0.0)
    }

    /// `None` if the two are the same number, or both NaN.
    pub fn distance(self, other: Self) -> Option<f64> {
        let gap = |a: f64, b: f64| match a == b || a.is_nan() && b.is_nan() {
            true => 0.0,
            false => (a - b).abs(),
        };
        let distance = match (self, other) {
            (Self::Int(a), Self::Int(b)) => a.abs_diff(b) as f64,
            (Self::Int(a), Self::Float(..)) => return Self::Float(a as f64, 0.0).distance(other),
            (Self::Float(..), Self::Int(_)) => return other.distance(self),
            (Self::Float(a, 0.0), Self::Float(b, 0.0)) => gap(a, b),
            (Self::Float(a, i), Self::Float(b, j)) => gap(a, b).hypot(gap(i, j)),
        };
        (distance != 0.0).then_some(distance)
    }
}

/// Whether its values are floating-point numbers, real or complex.
pub fn is_float(element: ElementType) -> bool {
    matches!(at(element, &[0; 16], 0), Number::Float(..))
}

/// Value number `index` of little-endian `bytes`.
pub fn at(element: ElementType, bytes: &[u8], index: usize) -> Number {
    use LogicalType::*;
    let width = element.bits() as usize;
    let bits = || bits_at(bytes, index, width);
    let real = |value| Number::Float(value, 0.0);
    let (all_ones, negative_zero) = (|| bits() & 0x7F == 0x7F, || bits() == 0x80);
    match element.logical() {
        Some(Complex32 | Complex64 | Complex128) => {
            let part = |part| float(element.dtype(), bits_at(bytes, 2 * index + part, width / 2));
            Number::Float(part(0), part(1))
        }
        Some(F8E4M3Fn) if all_ones() => real(f64::NAN),
        Some(F8E4M3Fnuz | F8E5M2Fnuz) if negative_zero() => real(f64::NAN),
        Some(F8E8M0) if bits() == 0xFF => real(f64::NAN),
        Some(F8E8M0) => real(2f64.powi(bits() as i32 - 127)),
        // The upper half of an f16.
        Some(F8E5M2) => real(float(DType::F16, bits() << 8)),
        Some(F8E4M3Fn) => real(small_float(bits(), 4, 3, 7)),
        Some(F8E4M3Fnuz) => real(small_float(bits(), 4, 3, 8)),
        Some(F8E5M2Fnuz) => real(small_float(bits(), 5, 2, 16)),
        Some(F6E2M3) => real(small_float(bits(), 2, 3, 1)),
        Some(F6E3M2) => real(small_float(bits(), 3, 2, 3)),
        Some(F4E2M1) => real(small_float(bits(), 2, 1, 1)),
        Some(I4 | I2) => signed(bits(), width),
        _ => match element.dtype() {
            dtype @ (DType::F64 | DType::F32 | DType::F16 | DType::BF16) => {
                real(float(dtype, bits()))
            }
            DType::I64 | DType::I32 | DType::I16 | DType::I8 => signed(bits(), width),
            DType::U64 | DType::U32 | DType::U16 | DType::U8 => Number::Int(bits().into()),
            // numpy and torch take any byte but zero for true.
            DType::Bool => Number::Int((bits() != 0).into()),
        },
    }
}

/// Values of under 8 bits are packed low bits first.
fn bits_at(bytes: &[u8], index: usize, width: usize) -> u64 {
    let start = index * width;
    let span = &bytes[start / 8..(start + width).div_ceil(8)];
    let word = span
        .iter()
        .rfold(0, |word, &byte| word << 8 | u64::from(byte));
    word >> (start % 8) & u64::MAX >> (64 - width)
}

fn signed(bits: u64, width: usize) -> Number {
    Number::Int(((bits << (64 - width)) as i64 >> (64 - width)).into())
}

fn float(dtype: DType, bits: u64) -> f64 {
    match dtype {
        DType::F16 => f16::from_bits(bits as u16).to_f64(),
        DType::BF16 => bf16::from_bits(bits as u16).to_f64(),
        DType::F32 => f32::from_bits(bits as u32).into(),
        _ => f64::from_bits(bits),
    }
}

/// A finite value with a sign, and these many bits of exponent and mantissa.
fn small_float(bits: u64, exponent_bits: u32, mantissa_bits: u32, bias: i32) -> f64 {
    let fraction = (bits % (1 << mantissa_bits)) as f64 / f64::from(1 << mantissa_bits);
    let magnitude = match ((bits >> mantissa_bits) % (1 << exponent_bits)) as i32 {
        0 => fraction * 2f64.powi(1 - bias),
        exponent => (1.0 + fraction) * 2f64.powi(exponent - bias),
    };
    match bits >> (exponent_bits + mantissa_bits) {
        0 => magnitude,
        _ => -magnitude,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn narrow_types_have_their_published_extremes() {
        use LogicalType::*;
        for (logical, bytes, index, expected) in [
            (F8E4M3Fn, [0x7E, 0], 0, 448.0),
            (F8E4M3Fn, [0, 0x81], 1, -(2f64.powi(-9))),
            (F8E5M2, [0x7B, 0], 0, 57344.0),
            (F8E4M3Fnuz, [0x7F, 0], 0, 240.0),
            (F8E5M2Fnuz, [0x7F, 0], 0, 57344.0),
            (F8E8M0, [128, 0], 0, 2.0),
            (F6E2M3, [0x1F, 0], 0, 7.5),
            (F6E3M2, [0xC0, 0x0F], 1, -28.0),
            (F4E2M1, [0x70, 0], 1, 6.0),
            (I4, [0x80, 0], 1, -8.0),
            (U2, [0, 0x0C], 5, 3.0),
        ] {
            let found = at(logical.into(), &bytes, index);
            assert_eq!(
                found.distance(Number::Float(expected, 0.0)),
                None,
                "{logical}"
            );
        }
    }
}
