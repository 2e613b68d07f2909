//! The values of each data style.

use std::ops::Range;

use rand::{Rng, RngExt};
use rand_distr::StandardNormal;

use super::Dtype;
use crate::model::Style;

/// The spread of trained weights.
const WEIGHT_DEVIATION: f32 = 0.02;
/// Integers quantize the normal styles at this many steps per standard deviation.
const STEPS: f32 = 32.0;

/// The bytes of `elements` of a tensor of this type and shape.
pub(super) fn draw(
    style: Style,
    dtype: Dtype,
    shape: &[u64],
    elements: Range<u64>,
    rng: &mut impl Rng,
) -> Vec<u8> {
    let mut values = vec![0.0; (elements.end - elements.start) as usize];
    match style {
        Style::Int4 => values.fill_with(|| rng.random_range(-8_i8..=7).into()),
        Style::Ternary => values.fill_with(|| rng.random_range(-1_i8..=1).into()),
        Style::Random | Style::MixedDtype | Style::Real => {
            values.fill_with(|| normal(rng, dtype, 1.0));
        }
        Style::Pruned => values.fill_with(|| match rng.random_range(0..5_u32) {
            0 => normal(rng, dtype, WEIGHT_DEVIATION),
            _ => 0.0,
        }),
        Style::Structured => {
            values.fill_with(|| normal(rng, dtype, WEIGHT_DEVIATION));
            if let &[_, width] = shape {
                zero_every_fifth_row(&mut values, elements, width);
            }
        }
    }
    dtype.encode(&values)
}

#[inline]
fn normal(rng: &mut impl Rng, dtype: Dtype, deviation: f32) -> f32 {
    let score: f32 = rng.sample(StandardNormal);
    let steps = || (score * STEPS).round().clamp(-128.0, 127.0);
    match dtype {
        _ if dtype.is_float() => score * deviation,
        _ if dtype.is_signed() => steps(),
        Dtype::Bool => f32::from(score > 0.0),
        _ => steps() + 128.0,
    }
}

fn zero_every_fifth_row(values: &mut [f32], elements: Range<u64>, width: u64) {
    let rows = elements.start / width..elements.end.div_ceil(width);
    let within = |at: u64| (at.clamp(elements.start, elements.end) - elements.start) as usize;
    for row in rows.filter(|row| row % 5 == 2) {
        values[within(row * width)..within((row + 1) * width)].fill(0.0);
    }
}
