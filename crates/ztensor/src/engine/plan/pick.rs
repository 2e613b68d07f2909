//! Takes a box of elements out of bytes that arrive a window at a time.
//!
//! Column slices, transposed tensors, chunks and tiles are all such boxes. Since any window can be
//! served by itself, storage is never held whole, and is read once for all the boxes in it.

use std::cell::Cell;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use smallvec::SmallVec;

use super::output::Output;
use super::region::Region;
use super::strided::{Axis, copy_box, copy_box_with, row_major_steps};
use crate::fault::Outcome;

/// A band this small is filled while its source is in the CPU's cache.
const MIN_BAND_LEN: usize = 256 << 10;
/// Where one window feeds every band, this many still let threads work side by side.
const FEW_BANDS: u64 = 16;

type Band<'a> = Arc<Mutex<Output<'a>>>;

/// A box of stored elements, and the memory that it goes to.
pub(crate) struct Pick<'a> {
    /// The position of the first element in its storage.
    from: u64,
    to: usize,
    /// Bytes that lie together on both sides.
    width: usize,
    /// From the longest step in the storage to the shortest.
    axes: SmallVec<[Axis; 2]>,
    band: Band<'a>,
}

/// Bytes that lie together both in the storage and in a band.
pub(crate) struct Run {
    pub(crate) from: u64,
    pub(crate) to: Range<usize>,
}

impl Run {
    pub(crate) fn end(&self) -> u64 {
        self.from + self.to.len() as u64
    }
}

/// How a box of a tensor lies in some storage.
pub(crate) struct Stored<'a> {
    /// The indices that it holds on each axis.
    pub(crate) ranges: &'a [Range<u64>],
    /// The position of its first element.
    pub(crate) start: u64,
    /// In bytes.
    pub(crate) steps: &'a [usize],
}

/// The memory for a region, cut across its outermost axis into bands that are locked apart.
pub(crate) struct Destination<'r, 'a> {
    region: &'r Region,
    steps: Vec<usize>,
    /// The first axis that is longer than one.
    axis: usize,
    band_rows: u64,
    bands: Vec<Band<'a>>,
}

impl<'r, 'a> Destination<'r, 'a> {
    /// `depth` tells how many indices of an axis one window of the storage reaches at once.
    pub(crate) fn new(
        region: &'r Region,
        mut out: Output<'a>,
        depth: impl Fn(usize) -> u64,
    ) -> Self {
        let lens = region.lens();
        let steps = row_major_steps(&lens, region.width);
        let axis = lens.iter().position(|&len| len > 1).unwrap_or(0);
        let row_len = steps.get(axis).copied().unwrap_or(out.len() as usize);
        let deep = lens
            .get(axis)
            .map_or(1, |len| depth(axis).min(len.div_ceil(FEW_BANDS)));
        let band_rows = deep.max(MIN_BAND_LEN.div_ceil(row_len) as u64);
        let bands = std::iter::from_fn(|| {
            (out.len() > 0).then(|| out.take_front(band_rows.saturating_mul(row_len as u64)))
        });
        Self {
            region,
            steps,
            axis,
            band_rows,
            bands: bands.map(|band| Arc::new(Mutex::new(band))).collect(),
        }
    }

    /// Gives the picks that bring over what `stored` holds of the region.
    pub(crate) fn picks(&self, stored: Stored, mut visit: impl FnMut(Arc<Pick<'a>>)) {
        let (mut from, mut to) = (stored.start, 0);
        let mut axes = SmallVec::<[Axis; 4]>::new();
        let mut rows = 0..1;
        for (axis, (held, wanted)) in stored.ranges.iter().zip(&self.region.ranges).enumerate() {
            let (low, high) = (held.start.max(wanted.start), held.end.min(wanted.end));
            if low >= high {
                return;
            }
            from += (low - held.start) * stored.steps[axis] as u64;
            if axis == self.axis {
                rows = low - wanted.start..high - wanted.start;
            } else {
                to += (low - wanted.start) as usize * self.steps[axis];
            }
            axes.push(Axis {
                len: (high - low) as usize,
                from_step: stored.steps[axis],
                to_step: self.steps[axis],
            });
        }
        for band in rows.start / self.band_rows..rows.end.div_ceil(self.band_rows) {
            let top = band * self.band_rows;
            let (low, high) = (rows.start.max(top), rows.end.min(top + self.band_rows));
            let (mut from, mut to) = (from, to);
            if let Some(axis) = axes.get_mut(self.axis) {
                axis.len = (high - low) as usize;
                from += (low - rows.start) * axis.from_step as u64;
                to += (low - top) as usize * axis.to_step;
            }
            let band = self.bands[band as usize].clone();
            visit(Arc::new(Pick::new(
                from,
                to,
                self.region.width,
                &axes,
                band,
            )));
        }
    }
}

impl<'a> Pick<'a> {
    fn new(from: u64, to: usize, mut width: usize, axes: &[Axis], band: Band<'a>) -> Self {
        let mut axes = SmallVec::from_iter(axes.iter().copied().filter(|axis| axis.len > 1));
        while let Some(&Axis {
            len,
            from_step,
            to_step,
        }) = axes.last()
            && (from_step, to_step) == (width, width)
        {
            width *= len;
            axes.pop();
        }
        axes.sort_by_key(|axis| std::cmp::Reverse(axis.from_step));
        Self {
            from,
            to,
            width,
            axes,
            band,
        }
    }

    /// The storage from the first byte that is needed to the last.
    pub(crate) fn span(&self) -> Range<u64> {
        self.from..self.from + span(&self.axes, self.width)
    }

    pub(crate) fn byte_len(&self) -> u64 {
        byte_len(&self.axes, self.width)
    }

    pub(crate) fn run_len(&self) -> usize {
        self.width
    }

    /// The fewest bytes that lie between two of its runs.
    pub(crate) fn least_gap(&self) -> u64 {
        let gaps = (0..self.axes.len()).map(|axis| gap(&self.axes[axis..], self.width));
        gaps.min().unwrap_or(u64::MAX)
    }

    /// Visits, in order, ranges of the storage that hold all that is needed. They leave out the
    /// gaps of over `max_gap` bytes.
    pub(crate) fn stretches(&self, max_gap: u64, visit: &mut dyn FnMut(Range<u64>)) {
        stretches(&self.axes, self.width, self.from, max_gap, visit);
    }

    /// Copies what it needs of `bytes`, which lie at `start` in the storage. Gives the bytes that
    /// it has filled.
    pub(crate) fn take(&self, start: u64, bytes: &[u8]) -> Outcome<u64> {
        let (mut band, mut taken, failure) = (self.lock(), 0, Cell::new(None));
        let window = start..start + bytes.len() as u64;
        self.clip(&window, &mut |axes, width, from, to| {
            let from = &bytes[(from - start) as usize..];
            taken += band.place(byte_len(axes, width)) as u64;
            let Some(cast) = band.cast() else {
                return copy_box(axes, width, from, &mut band.memory()[to..]);
            };
            let axes = axes.iter().map(|&axis| Axis {
                to_step: band.place(axis.to_step as u64),
                ..axis
            });
            let (axes, [to, len]) = (axes.collect(), [to, width].map(|it| band.place(it as u64)));
            copy_box_with(axes, from, &mut band.memory()[to..], &|from, to| {
                if let Err(fault) = cast.apply(&from[..width], &mut to[..len]) {
                    failure.set(Some(fault));
                }
            });
        });
        failure.take().map_or(Ok(taken), Err)
    }

    /// Its runs within `window`.
    pub(crate) fn runs(&self, window: Range<u64>) -> Vec<Run> {
        let mut runs = Vec::new();
        self.clip(&window, &mut |axes, width, from, to| {
            each_run(axes, from, to, &mut |from, to| {
                let to = to..to + width;
                runs.push(Run { from, to });
            });
        });
        runs
    }

    fn clip(&self, window: &Range<u64>, visit: &mut Visit) {
        clip(&self.axes, self.width, self.from, self.to, window, visit);
    }

    /// The band that it fills a part of.
    pub(crate) fn lock(&self) -> MutexGuard<'_, Output<'a>> {
        self.band.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Takes a box's axes and width, and where it starts in the storage and in the band.
type Visit<'v> = dyn FnMut(&[Axis], usize, u64, usize) + 'v;

fn byte_len(axes: &[Axis], width: usize) -> u64 {
    axes.iter().fold(width, |len, axis| len * axis.len) as u64
}

fn span(axes: &[Axis], width: usize) -> u64 {
    let reach = |axis: &Axis| (axis.len as u64 - 1) * axis.from_step as u64;
    axes.iter().map(reach).sum::<u64>() + width as u64
}

/// The bytes that lie unused between two indices of the first axis.
fn gap(axes: &[Axis], width: usize) -> u64 {
    (axes[0].from_step as u64).saturating_sub(span(&axes[1..], width))
}

fn stretches(axes: &[Axis], width: usize, from: u64, max: u64, visit: &mut dyn FnMut(Range<u64>)) {
    let is_apart = |axis: &usize| axes[*axis].from_step as u64 >= span(&axes[axis + 1..], width);
    let mut apart = (0..axes.len()).take_while(is_apart);
    if !apart.any(|axis| gap(&axes[axis..], width) > max) {
        return visit(from..from + span(axes, width));
    }
    for index in 0..axes[0].len as u64 {
        let from = from + index * axes[0].from_step as u64;
        stretches(&axes[1..], width, from, max, visit);
    }
}

/// Cuts a box into boxes that hold just those of its bytes that lie in `window`.
fn clip(axes: &[Axis], width: usize, from: u64, to: usize, window: &Range<u64>, visit: &mut Visit) {
    let Some((outer, inner)) = axes.split_first() else {
        let (start, end) = (from.max(window.start), window.end.min(from + width as u64));
        if start < end {
            visit(
                &[],
                (end - start) as usize,
                start,
                to + (start - from) as usize,
            );
        }
        return;
    };
    let starting_before = |position: u64| match position.saturating_sub(from) {
        0 => 0,
        _ if outer.from_step == 0 => outer.len,
        ahead => ahead.div_ceil(outer.from_step as u64).min(outer.len as u64) as usize,
    };
    let ending_by =
        |position: u64| starting_before((position + 1).saturating_sub(span(inner, width)));
    let place = |index: usize| {
        let from = from + index as u64 * outer.from_step as u64;
        (from, to + index * outer.to_step)
    };
    let touching = ending_by(window.start)..starting_before(window.end);
    let first_inside = starting_before(window.start).min(touching.end);
    let inside = first_inside..ending_by(window.end).max(first_inside);
    if !inside.is_empty() {
        let mut axes = SmallVec::<[Axis; 4]>::from_slice(axes);
        axes[0].len = inside.len();
        let (from, to) = place(inside.start);
        visit(&axes, width, from, to);
    }
    for (from, to) in (touching.start..inside.start)
        .chain(inside.end..touching.end)
        .map(place)
    {
        clip(inner, width, from, to, window, visit);
    }
}

fn each_run(axes: &[Axis], from: u64, to: usize, visit: &mut impl FnMut(u64, usize)) {
    let Some((outer, inner)) = axes.split_first() else {
        return visit(from, to);
    };
    for index in 0..outer.len {
        let from = from + index as u64 * outer.from_step as u64;
        each_run(inner, from, to + index * outer.to_step, visit);
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn windows_of_any_size_bring_each_byte_once(
            axes in vec((1..5u64, 0..40usize), 0..4),
            width in 1..4usize,
            window in 1..60usize,
            max_gap in 0..8u64,
        ) {
            let (shape, steps): (Vec<_>, Vec<_>) = axes.into_iter().unzip();
            let region = Region::rows(&shape, 0..shape.first().copied().unwrap_or(1), width);
            let storage = Vec::from_iter((0..600u32).map(|at| (at % 251) as u8));
            let mut starts = vec![7];
            for (&len, step) in shape.iter().zip(&steps) {
                let along = |start| (0..len as usize).map(move |index| start + index * step);
                starts = starts.into_iter().flat_map(along).collect();
            }
            let expected = Vec::from_iter(starts.iter().flat_map(|&at| &storage[at..at + width]).copied());

            let (mut out, mut taken) = (vec![255; expected.len()], 0);
            let stored = Stored { ranges: &region.ranges, start: 7, steps: &steps };
            Destination::new(&region, Output::new(out.as_mut_slice().into(), None), |_| 1).picks(stored, |pick| {
                pick.stretches(max_gap, &mut |stretch| {
                    let bytes = &storage[stretch.start as usize..stretch.end as usize];
                    for (start, bytes) in stretch.step_by(window).zip(bytes.chunks(window)) {
                        taken += pick.take(start, bytes).unwrap();
                    }
                });
            });
            prop_assert_eq!(taken, expected.len() as u64);
            prop_assert_eq!(out, expected);
        }
    }
}
