//! Converts between the floating-point types, to the same bits as torch's `.to`.
//!
//! Like torch, it goes by way of `f32`, so that `f64` is rounded twice on its way to 16 bits.

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use crate::DType;
use crate::fault::{Fault, Outcome};
use crate::platform::Simd;

/// The values that pass through the stack at a time.
const BLOCK: usize = 256;

/// From one of `f64`, `f32`, `f16` and `bf16` to another.
#[derive(Clone, Copy)]
pub(crate) struct Cast {
    pub(crate) from: DType,
    pub(crate) to: DType,
    /// Of the stored values.
    pub(crate) big_endian: bool,
    pub(crate) refuses_overflow: bool,
    pub(crate) simd: Simd,
}

impl Cast {
    pub(crate) fn supports(dtype: DType) -> bool {
        matches!(dtype, DType::F64 | DType::F32 | DType::F16 | DType::BF16)
    }

    pub(crate) fn stored_width(self) -> u64 {
        self.from.byte_size() as u64
    }

    /// The bytes that `len` stored ones become.
    pub(crate) fn cast_len(self, len: u64) -> u64 {
        len / self.stored_width() * self.to.byte_size() as u64
    }

    /// The stored bytes that become `len`.
    pub(crate) fn stored_len(self, len: u64) -> u64 {
        len / self.to.byte_size() as u64 * self.stored_width()
    }

    /// Both hold the same number of whole values, aligned or not.
    pub(crate) fn apply(self, from: &[u8], to: &mut [u8]) -> Outcome<()> {
        let width = self.from.byte_size();
        if self.big_endian {
            let values = from.chunks(width).flat_map(|it| it.iter().rev().copied());
            let little = Self {
                big_endian: false,
                ..self
            };
            return little.apply(&Vec::from_iter(values), to);
        }
        let mut outcome = Ok(());
        self.simd.vectorized(
            #[inline(always)]
            || {
                let (mut singles, mut halves) = ([0f32; BLOCK], [f16::ZERO; BLOCK]);
                let blocks = to.chunks_mut(BLOCK * self.to.byte_size());
                for (from, to) in from.chunks(BLOCK * width).zip(blocks) {
                    let count = from.len() / width;
                    let (singles, halves) = (&mut singles[..count], &mut halves[..count]);
                    to_singles(self.from, from, halves, singles);
                    from_singles(self.to, singles, halves, to);
                    // No type ends below this one, so most blocks need no closer look.
                    let is_large = |any, it: &f32| any | (it.abs() > f16::MAX.to_f32_const());
                    if self.refuses_overflow && singles.iter().fold(false, is_large) {
                        outcome = self.check_overflow(from, to);
                        if outcome.is_err() {
                            return;
                        }
                    }
                }
            },
        );
        outcome
    }

    #[cold]
    fn check_overflow(self, from: &[u8], to: &[u8]) -> Outcome<()> {
        let mut values = values(self.from, from).zip(values(self.to, to));
        match values.find(|(from, to)| from.is_finite() && to.is_infinite()) {
            Some((value, _)) => Err(Fault::unsupported(format_args!(
                "its value {value:e} is too large for {}, and would become infinite",
                self.to
            ))),
            None => Ok(()),
        }
    }
}

fn values(dtype: DType, bytes: &[u8]) -> impl Iterator<Item = f64> {
    use bytemuck::pod_read_unaligned as read;
    bytes.chunks(dtype.byte_size()).map(move |it| match dtype {
        DType::F64 => read::<f64>(it),
        DType::F32 => read::<f32>(it).into(),
        DType::F16 => read::<f16>(it).into(),
        _ => read::<bf16>(it).into(),
    })
}

#[inline(always)]
fn to_singles(dtype: DType, bytes: &[u8], halves: &mut [f16], singles: &mut [f32]) {
    match dtype {
        DType::F64 => map(bytes.as_chunks().0, singles, |it| {
            f64::from_le_bytes(it) as f32
        }),
        DType::F32 => bytemuck::cast_slice_mut(singles).copy_from_slice(bytes),
        DType::F16 => {
            bytemuck::cast_slice_mut(halves).copy_from_slice(bytes);
            halves.convert_to_f32_slice(singles);
        }
        // Not through `half`, which changes a signalling NaN.
        _ => map(bytes.as_chunks().0, singles, |it| {
            f32::from_bits(u32::from(u16::from_le_bytes(it)) << 16)
        }),
    }
}

#[inline(always)]
fn from_singles(dtype: DType, singles: &[f32], halves: &mut [f16], bytes: &mut [u8]) {
    match dtype {
        DType::F64 => map(singles, bytes.as_chunks_mut().0, |it| {
            f64::from(it).to_le_bytes()
        }),
        DType::F32 => bytes.copy_from_slice(bytemuck::cast_slice(singles)),
        DType::F16 => {
            halves.convert_from_f32_slice(singles);
            bytes.copy_from_slice(bytemuck::cast_slice(halves));
        }
        _ => map(singles, bytes.as_chunks_mut().0, |it| {
            if it.is_nan() {
                bf16::NAN
            } else {
                bf16::from_f32(it)
            }
            .to_le_bytes()
        }),
    }
}

#[inline(always)]
fn map<From: Copy, To>(from: &[From], to: &mut [To], convert: impl Fn(From) -> To) {
    for (to, &from) in to.iter_mut().zip(from) {
        *to = convert(from);
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    const TYPES: [DType; 4] = [DType::F64, DType::F32, DType::F16, DType::BF16];

    /// Rounds to the nearest even value of a type, by arithmetic alone.
    fn rounded(value: f64, dtype: DType) -> f64 {
        let (digits, max_exponent) = match dtype {
            DType::F64 => return value,
            DType::F32 => (24, 127),
            DType::F16 => (11, 15),
            _ => (8, 127),
        };
        let exponent = ((value.to_bits() >> 52) as i32 & 0x7FF) - 1023;
        let step = 2f64.powi(exponent.clamp(1 - max_exponent, max_exponent + 1) + 1 - digits);
        let value = (value / step).round_ties_even() * step;
        match value.abs() >= 2f64.powi(max_exponent + 1) {
            true => f64::INFINITY.copysign(value),
            false => value,
        }
    }

    fn check(from: DType, stored: &[u8]) {
        for (to, simd) in TYPES
            .into_iter()
            .filter(|&to| to != from)
            .flat_map(|to| Simd::all().into_iter().map(move |it| (to, it)))
        {
            let mut cast = Cast {
                from,
                to,
                big_endian: false,
                refuses_overflow: false,
                simd,
            };
            let mut result = vec![0; cast.cast_len(stored.len() as u64) as usize + 1];
            cast.apply(stored, &mut result[1..]).unwrap();
            let mut overflows = false;
            for (value, found) in values(from, stored).zip(values(to, &result[1..])) {
                let expected = rounded(rounded(value, DType::F32), to);
                let is_same = found.to_bits() == expected.to_bits();
                assert!(
                    is_same || found.is_nan() && value.is_nan(),
                    "{value} to {to} is {found}"
                );
                overflows |= value.is_finite() && expected.is_infinite();
            }
            cast.refuses_overflow = true;
            assert_eq!(cast.apply(stored, &mut result[1..]).is_err(), overflows);
        }
    }

    #[test]
    fn every_16_bit_pattern_is_cast_as_the_reference_is() {
        let patterns = Vec::from_iter((0..=u16::MAX).flat_map(u16::to_le_bytes));
        check(DType::F16, &patterns);
        check(DType::BF16, &patterns);
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(64))]
        #[test]
        fn wider_values_are_too(singles in vec(any::<(u32, bool)>(), 0..300), low in any::<u32>()) {
            // Half of them lie on or beside a tie.
            let singles = singles.into_iter().map(|(bits, ties)| if ties { bits & !0xFFE } else { bits });
            let singles = Vec::from_iter(singles.map(f32::from_bits));
            check(DType::F32, bytemuck::cast_slice(&singles));
            let doubles = singles.iter().map(|&it| f64::from(it).to_bits() ^ u64::from(low));
            let doubles = Vec::from_iter(doubles.chain([u64::from(low) << 32]));
            check(DType::F64, bytemuck::cast_slice(&doubles));
        }
    }
}
