//! Values to byte planes and back, in loops that the compiler vectorises.

use crate::DType;
use crate::platform::Simd;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Layout {
    /// Bytes per value, and so the number of planes.
    pub(super) width: usize,
    /// Each value is rotated left by one bit first, so that an 8-bit exponent fills the top byte.
    pub(super) rotated: bool,
}

impl Layout {
    /// One plane: the bytes as they are.
    pub(super) const WHOLE: Self = Self {
        width: 1,
        rotated: false,
    };

    pub(super) fn for_dtype(dtype: DType) -> Self {
        Self {
            width: dtype.byte_size(),
            rotated: matches!(dtype, DType::BF16 | DType::F32),
        }
    }

    pub(super) fn new(width: u8, rotated: u8) -> Option<Self> {
        let valid = matches!((width, rotated), (1 | 8, 0) | (2 | 4, 0 | 1));
        valid.then_some(Self {
            width: width.into(),
            rotated: rotated == 1,
        })
    }
}

/// Calls `$kernel::<WIDTH, ROTATION>`, so that each layout gets its own vector loop.
macro_rules! for_layout {
    ($layout:expr, $simd:expr, $kernel:ident($($argument:expr),*)) => {
        $simd.vectorized(#[inline(always)] || match ($layout.width, $layout.rotated) {
            (1, _) => $kernel::<1, 0>($($argument),*),
            (2, false) => $kernel::<2, 0>($($argument),*),
            (2, true) => $kernel::<2, 1>($($argument),*),
            (4, false) => $kernel::<4, 0>($($argument),*),
            (4, true) => $kernel::<4, 1>($($argument),*),
            _ => $kernel::<8, 0>($($argument),*),
        })
    };
}

/// Writes the planes one after another, least significant first.
pub(super) fn split(layout: Layout, simd: Simd, values: &[u8], planes: &mut [u8]) {
    if !values.is_empty() {
        for_layout!(layout, simd, split_kernel(values, planes));
    }
}

pub(super) fn merge(layout: Layout, simd: Simd, planes: &[&[u8]; 8], values: &mut [u8]) {
    for_layout!(layout, simd, merge_kernel(planes, values));
}

#[inline(always)]
fn split_kernel<const WIDTH: usize, const ROTATION: u32>(values: &[u8], planes: &mut [u8]) {
    let values = values.as_chunks::<WIDTH>().0;
    let mut planes = planes.chunks_exact_mut(values.len());
    let mut planes: [&mut [u8]; WIDTH] =
        std::array::from_fn(|_| &mut planes.next().unwrap_or_default()[..values.len()]);
    for (at, value) in values.iter().enumerate() {
        let mut bytes = *value;
        match value[..] {
            [a, b] => bytes.copy_from_slice(
                &u16::from_le_bytes([a, b])
                    .rotate_left(ROTATION)
                    .to_le_bytes(),
            ),
            [a, b, c, d] => bytes.copy_from_slice(
                &u32::from_le_bytes([a, b, c, d])
                    .rotate_left(ROTATION)
                    .to_le_bytes(),
            ),
            _ => {}
        }
        for (plane, byte) in planes.iter_mut().zip(bytes) {
            plane[at] = byte;
        }
    }
}

#[inline(always)]
fn merge_kernel<const WIDTH: usize, const ROTATION: u32>(planes: &[&[u8]; 8], values: &mut [u8]) {
    let values = values.as_chunks_mut::<WIDTH>().0;
    let planes: [&[u8]; WIDTH] = std::array::from_fn(|index| &planes[index][..values.len()]);
    for (at, value) in values.iter_mut().enumerate() {
        let bytes: [u8; WIDTH] = std::array::from_fn(|index| planes[index][at]);
        match bytes[..] {
            [a, b] => value.copy_from_slice(
                &u16::from_le_bytes([a, b])
                    .rotate_right(ROTATION)
                    .to_le_bytes(),
            ),
            [a, b, c, d] => value.copy_from_slice(
                &u32::from_le_bytes([a, b, c, d])
                    .rotate_right(ROTATION)
                    .to_le_bytes(),
            ),
            _ => *value = bytes,
        }
    }
}
