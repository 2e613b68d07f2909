//! A tensor that is stored as boxes of any size, each in any file.

use std::hash::{BuildHasher, RandomState};

use super::Extent;
use super::rules::{is_row_major, strided_span};
use crate::fault::{Fault, Outcome};

/// One box. It is neither empty nor filtered.
#[derive(Clone, Debug)]
pub(crate) struct Tile {
    /// Where its first element lies in the tensor.
    pub(crate) origin: Vec<u64>,
    pub(crate) shape: Vec<u64>,
    /// The step of each axis, in elements. `None` for row-major order.
    pub(crate) strides: Option<Vec<u64>>,
    pub(crate) extent: Extent,
}

impl Tile {
    /// Whether it is one run of bytes, both in its file and in a tensor of this shape.
    pub(crate) fn is_run_of(&self, whole: &[u64]) -> bool {
        let axes = self.shape.iter().zip(whole);
        let mut inner = axes.skip_while(|(len, _)| **len == 1).skip(1);
        self.strides.is_none() && inner.all(|(len, all)| len == all)
    }
}

/// Checks that the tiles cover a tensor once, with values of `width` bytes. Sorts them by origin.
pub(super) fn check(shape: &[u64], width: u64, tiles: &mut [Tile]) -> Outcome<()> {
    for tile in &mut *tiles {
        let Tile {
            origin,
            shape: sizes,
            strides,
            extent,
        } = tile;
        let has_rank = |it: &Vec<u64>| it.len() == shape.len();
        let fits = |axis: usize| {
            sizes[axis] > 0 && sizes[axis] <= shape[axis].saturating_sub(origin[axis])
        };
        if ![&*origin, &*sizes]
            .into_iter()
            .chain(&*strides)
            .all(has_rank)
            || !(0..shape.len()).all(fits)
        {
            return Err(Fault::malformed(format_args!(
                "a part of shape {sizes:?} at {origin:?} does not fit shape {shape:?}"
            )));
        }
        strides.take_if(|strides| is_row_major(sizes, strides));
        let span = match strides {
            Some(strides) => strided_span(sizes, strides),
            None => Some(sizes.iter().product()),
        };
        if span.and_then(|span| span.checked_mul(width)) != Some(extent.len) {
            return Err(Fault::malformed(format_args!(
                "its part at {origin:?} has {} bytes, which do not fit shape {sizes:?}",
                extent.len
            )));
        }
    }
    if !cover_once(shape, tiles) {
        return Err(Fault::malformed(
            "it is incomplete: its parts leave a gap or overlap",
        ));
    }
    tiles.sort_unstable_by(|a, b| a.origin.cmp(&b.origin));
    Ok(())
}

/// Comparing every two tiles would be slow for thousands of ranks. Instead each axis is stretched
/// at random. Tiles that cover the tensor once still add up to its volume, and others do so only
/// by a chance of about one in 2^55.
fn cover_once(shape: &[u64], tiles: &[Tile]) -> bool {
    const PRIME: u128 = (1 << 61) - 1;
    let random = RandomState::new();
    let stretched = |axis: usize, at: u64| u128::from(random.hash_one((axis, at))) % PRIME;
    let volume = |origin: &[u64], sizes: &[u64]| {
        let axes = origin.iter().zip(sizes).enumerate();
        axes.fold(1, |volume, (axis, (&start, &len))| {
            volume * (PRIME + stretched(axis, start + len) - stretched(axis, start)) % PRIME
        })
    };
    let volumes = tiles.iter().map(|tile| volume(&tile.origin, &tile.shape));
    volumes.sum::<u128>() % PRIME == volume(&vec![0; shape.len()], shape)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether boxes of `(row, column, height, width)` are accepted for a tensor of 3 by 3.
    fn accepts(boxes: &[(u64, u64, u64, u64)]) -> bool {
        let tiles = boxes.iter().map(|&(row, column, height, width)| Tile {
            origin: vec![row, column],
            shape: vec![height, width],
            strides: None,
            extent: Extent {
                len: height * width,
                ..Extent::default()
            },
        });
        check(&[3, 3], 1, &mut Vec::from_iter(tiles)).is_ok()
    }

    #[test]
    fn tiles_must_cover_a_tensor_once() {
        let pinwheel = [
            (0, 0, 1, 2),
            (0, 2, 2, 1),
            (2, 1, 1, 2),
            (1, 0, 2, 1),
            (1, 1, 1, 1),
        ];
        assert!(accepts(&pinwheel));
        assert!(!accepts(&pinwheel[..4]));
        // As many elements as the tensor has, with one row twice.
        assert!(!accepts(&[(0, 0, 2, 3), (1, 0, 1, 3)]));
        assert!(!accepts(&[(0, 0, 2, 3), (2, 0, 2, 3)]));
        assert!(!accepts(&[]));
    }
}
