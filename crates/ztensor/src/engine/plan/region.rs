//! The part of a tensor that is asked for.

use std::ops::Range;

use super::strided::row_major_steps;

/// A box within a row-major array.
#[derive(Clone, Debug)]
pub(crate) struct Region {
    pub(crate) shape: Vec<u64>,
    /// One for each axis.
    pub(crate) ranges: Vec<Range<u64>>,
    /// Bytes in one element.
    pub(crate) width: usize,
}

impl Region {
    /// No bytes of any array.
    pub(crate) fn nothing() -> Self {
        Self::rows(&[0], 0..0, 1)
    }

    /// A range of the outermost axis.
    pub(crate) fn rows(shape: &[u64], rows: Range<u64>, width: usize) -> Self {
        let inner = shape.iter().skip(1).map(|&len| 0..len);
        Self {
            shape: shape.to_vec(),
            ranges: [rows].into_iter().chain(inner).take(shape.len()).collect(),
            width,
        }
    }

    pub(crate) fn lens(&self) -> Vec<u64> {
        let lens = self.ranges.iter().map(|range| range.end - range.start);
        lens.collect()
    }

    pub(crate) fn byte_len(&self) -> u64 {
        let lens = self.ranges.iter().map(|range| range.end - range.start);
        lens.product::<u64>() * self.width as u64
    }

    /// The array's bytes from the box's first to its last. The box must not be empty.
    pub(crate) fn span(&self) -> Range<u64> {
        let steps = row_major_steps(&self.shape, self.width);
        let place = |index: fn(&Range<u64>) -> u64| -> u64 {
            let axes = self.ranges.iter().zip(&steps);
            axes.map(|(range, &step)| index(range) * step as u64).sum()
        };
        place(|range| range.start)..place(|range| range.end - 1) + self.width as u64
    }

    /// Where the box starts, if it is one run of the array's bytes.
    pub(crate) fn run_start(&self) -> Option<u64> {
        if self.byte_len() == 0 {
            return Some(0);
        }
        let span = self.span();
        (span.end - span.start == self.byte_len()).then_some(span.start)
    }
}
