//! Where a slice of a tensor lies among the tensor's bytes.

use std::ops::Range;

use anyhow::{Context, Result, ensure};

use super::Shape;
use crate::model::Slice;

/// The shape of `slice`, in a tensor of this shape.
pub fn sliced_shape(shape: &[u64], slice: &Slice) -> Result<Shape> {
    let mut shape = Shape::from_slice(shape);
    if let Some(axis) = slice.axis {
        let Slice {
            name, start, end, ..
        } = slice;
        let extent = shape
            .get_mut(axis)
            .filter(|extent| start <= end && *end <= **extent);
        *extent
            .with_context(|| format!("tensor {name:?} has no {start}..{end} on axis {axis}"))? =
            end - start;
    }
    Ok(shape)
}

/// `count` runs of `run` bytes each, which start at `start` and lie `stride` apart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Runs {
    pub start: usize,
    run: usize,
    stride: usize,
    count: usize,
}

impl Runs {
    pub fn contiguous(bytes: Range<usize>) -> Self {
        Self {
            start: bytes.start,
            run: bytes.len(),
            stride: bytes.len(),
            count: 1,
        }
    }

    /// The bytes of `slice` within a tensor of this shape that takes `len` bytes.
    pub fn of(slice: &Slice, shape: &[u64], len: usize) -> Result<Self> {
        let is_whole = *sliced_shape(shape, slice)? == *shape;
        let Some(axis) = slice.axis.filter(|_| len > 0 && !is_whole) else {
            return Ok(Self::contiguous(0..len));
        };
        let count = shape[..axis].iter().product::<u64>() as usize;
        let (stride, extent) = (len / count, shape[axis] as usize);
        ensure!(
            stride % extent == 0,
            "tensor {:?} is packed along axis {axis}",
            slice.name
        );
        let step = stride / extent;
        let (start, run) = (
            slice.start as usize * step,
            (slice.end - slice.start) as usize * step,
        );
        Ok(Self {
            start,
            run,
            stride,
            count,
        })
    }

    pub fn bytes(self) -> usize {
        self.run * self.count
    }

    pub fn is_contiguous(self) -> bool {
        self.count == 1
    }

    /// The stretch of the source that holds `part` of the gathered bytes, which is not empty.
    pub fn stretch(self, part: Range<usize>) -> Range<usize> {
        let position = |at: usize| self.start + at / self.run * self.stride + at % self.run;
        position(part.start)..position(part.end - 1) + 1
    }

    /// Fills `out` with the gathered bytes from `skip` on, given the stretch that holds them.
    pub fn gather(self, stretch: &[u8], skip: usize, out: &mut [u8]) {
        let (first, rest) = out.split_at_mut((self.run - skip % self.run).min(out.len()));
        first.copy_from_slice(&stretch[..first.len()]);
        let starts = (first.len() + self.stride - self.run..).step_by(self.stride);
        for (run, start) in rest.chunks_mut(self.run).zip(starts) {
            run.copy_from_slice(&stretch[start..][..run.len()]);
        }
    }

    /// Gathers all runs of `source` into a new allocation.
    pub fn to_vec(self, source: &[u8]) -> Vec<u8> {
        let mut gathered = Vec::with_capacity(self.bytes());
        for index in 0..self.count {
            gathered.extend_from_slice(&source[self.start + index * self.stride..][..self.run]);
        }
        gathered
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_part_of_some_columns_is_gathered() {
        let source = Vec::from_iter(0..30_u8);
        let slice = Slice {
            name: "w".into(),
            axis: Some(1),
            start: 1,
            end: 3,
        };
        let runs = Runs::of(&slice, &[3, 5], source.len()).unwrap();
        let expected = [2, 3, 4, 5, 12, 13, 14, 15, 22, 23, 24, 25];
        assert_eq!(runs.to_vec(&source), expected);
        for start in 0..expected.len() {
            for end in start + 1..=expected.len() {
                let mut out = vec![0; end - start];
                runs.gather(&source[runs.stretch(start..end)], start, &mut out);
                assert_eq!(out, expected[start..end]);
            }
        }
        assert!(Runs::of(&slice, &[15, 2], source.len()).is_err());
    }
}
