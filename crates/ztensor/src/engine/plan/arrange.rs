//! Finds what a target wants in each arrangement: row-major, strided, chunked or tiled.

use std::borrow::Cow;
use std::ops::Range;

use super::cut::Cutter;
use super::output::Output;
use super::pick::{Destination, Stored};
use super::piece::{Coding, Out};
use super::region::Region;
use super::strided::row_major_steps;
use crate::Result;
use crate::catalog::{Arrangement, Chunk, Chunks, Recipe, Tile};
use crate::codec::Cast;
use crate::engine::{Engine, Memory, PartId, Selection, Target};
use crate::fault::Outcome;
use crate::platform::Arena;

/// For values that lie in order from position `start` of their storage.
pub(super) fn row_major<'t>(
    target: &'t mut Target,
    cast: Option<Cast>,
    start: u64,
    want: &mut impl FnMut(Out<'t>),
) {
    let output = Output::new(target.out.reborrow(), cast);
    let region = match target.selection {
        Selection::From(first) => {
            return want(Out::Run(
                start + cast.map_or(first, |it| it.stored_len(first)),
                output,
            ));
        }
        Selection::Region(region) => as_stored(Cow::Borrowed(region), cast),
    };
    if let Some(first) = region.run_start() {
        return want(Out::Run(start + first, output));
    }
    let stored = Stored {
        ranges: &whole(&region.shape),
        start,
        steps: &row_major_steps(&region.shape, region.width),
    };
    Destination::new(&region, output, |_| 1).picks(stored, |pick| want(Out::Pick(pick)));
}

impl<'t> Engine<'t> {
    pub(super) fn strided(
        self,
        target: &'t mut Target,
        start: u64,
        strides: &[u64],
        want: &mut impl FnMut(Out<'t>),
    ) {
        let region = self.region(target);
        let steps = strided_steps(&region.shape, strides, region.width);
        let lens = region.lens();
        // Unless an axis is the outermost in the storage too, each window reaches all along it.
        let depth = |axis: usize| {
            let is_inner = |other: usize| lens[other] > 1 && steps[other] > steps[axis];
            match (0..steps.len()).any(is_inner) {
                true => u64::MAX,
                false => 1,
            }
        };
        let stored = Stored {
            ranges: &whole(&region.shape),
            start,
            steps: &steps,
        };
        let output = Output::new(target.out.reborrow(), self.cast(target.part));
        Destination::new(&region, output, depth).picks(stored, |pick| want(Out::Pick(pick)));
    }

    pub(super) fn chunked(
        self,
        target: &'t mut Target,
        recipe: &'t Recipe,
        chunks: &Chunks,
        cutter: &mut Cutter<'_, 't>,
    ) -> Outcome<()> {
        let region = self.region(target);
        let grid = Grid::new(&region, chunks);
        let written = grid.written();
        if (written.len() as u64) < grid.wanted_count() {
            fill(target.out.host_mut(), &chunks.fill, cutter.cast)?;
        }
        let steps = chunks.steps(region.width);
        let len = region.width as u64 * chunks.shape.iter().product::<u64>();
        let destination = Destination::new(
            &region,
            Output::new(target.out.reborrow(), cutter.cast),
            |axis| chunks.shape[axis],
        );
        for chunk in written {
            let stored = Stored {
                ranges: &grid.ranges(chunk),
                start: 0,
                steps: &steps,
            };
            let coding = Coding::Filtered {
                recipe,
                skipped: chunk.skipped_filters,
                len,
            };
            destination.picks(stored, |pick| match recipe.filters.is_empty() {
                true if chunk.len == len => cutter.plain(chunk.extent(), 0, Out::Pick(pick)),
                _ => cutter.whole(chunk.extent(), coding, Out::Pick(pick)),
            });
        }
        Ok(())
    }

    pub(super) fn tiled(self, target: &'t mut Target, tiles: &[Tile], cutter: &mut Cutter<'_, 't>) {
        if self.lies_in_order(target.part) {
            return row_major(target, cutter.cast, 0, &mut |wanted| {
                end_to_end(tiles, wanted, cutter)
            });
        }
        let region = self.region(target);
        let depth = match tiles.iter().any(|tile| tile.strides.is_some()) {
            true => u64::MAX,
            false => 1,
        };
        let destination = Destination::new(
            &region,
            Output::new(target.out.reborrow(), cutter.cast),
            |_| depth,
        );
        for tile in tiles {
            let ranges = tile.origin.iter().zip(&tile.shape);
            let stored = Stored {
                ranges: &Vec::from_iter(ranges.map(|(&origin, &len)| origin..origin + len)),
                start: 0,
                steps: &match &tile.strides {
                    Some(strides) => strided_steps(&tile.shape, strides, region.width),
                    None => row_major_steps(&tile.shape, region.width),
                },
            };
            destination.picks(stored, |pick| cutter.plain(tile.extent, 0, Out::Pick(pick)));
        }
    }

    /// Whether any run of the values is a run of the decoded storage, so that shapes do not matter.
    fn lies_in_order(self, part: PartId) -> bool {
        match self.component(part).recipe().map(|it| &it.arrangement) {
            None | Some(Arrangement::RowMajor | Arrangement::Literal(_)) => true,
            Some(Arrangement::Strided(_) | Arrangement::Chunked(_)) => false,
            Some(Arrangement::Tiled(tiles)) => {
                tiles.iter().all(|tile| tile.is_run_of(self.shape(part)))
            }
        }
    }

    /// Whether a target's region counts in another shape than its values are arranged in.
    pub(crate) fn is_reshaped(self, target: &Target) -> bool {
        matches!(target.selection, Selection::Region(region) if region.shape != self.shape(target.part))
            && !self.lies_in_order(target.part)
    }

    /// Fills such a target from a copy of the stored rows around it.
    pub(crate) fn fill_reshaped(self, target: &mut Target) -> Result<()> {
        let (part, Selection::Region(region)) = (target.part, target.selection) else {
            return Ok(());
        };
        let (span, row_len) = (region.span(), self.row_len(part));
        let start = span.start - span.start % row_len;
        let mut rows = Arena::new(span.end.next_multiple_of(row_len) - start, true)
            .map_err(|error| self.locate(part, error))?;
        self.fill(&mut [Target {
            part,
            selection: Selection::From(start),
            out: Memory::Host(&mut rows),
        }])?;
        row_major(target, None, 0, &mut |mut wanted| {
            (wanted.take(start, &rows)).expect("only a cast can fail");
        });
        Ok(())
    }

    pub(crate) fn row_len(self, part: PartId) -> u64 {
        self.component(part).size / self.shape(part).first().unwrap_or(&1)
    }

    pub(crate) fn region<'r>(self, target: &Target<'r>) -> Cow<'r, Region> {
        let region = match target.selection {
            Selection::Region(region) => Cow::Borrowed(region),
            Selection::From(start) => {
                let (part, row_len) = (target.part, self.row_len(target.part));
                let rows = start / row_len..(start + target.out.len()) / row_len;
                Cow::Owned(Region::rows(self.shape(part), rows, self.width(part)))
            }
        };
        as_stored(region, self.cast(target.part))
    }
}

fn as_stored(mut region: Cow<Region>, cast: Option<Cast>) -> Cow<Region> {
    if let Some(cast) = cast {
        region.to_mut().width = cast.stored_width() as usize;
    }
    region
}

/// The chunks that a region reaches.
struct Grid<'a> {
    chunks: &'a Chunks,
    /// How many chunks cover each axis.
    counts: Vec<u64>,
    wanted: Vec<Range<u64>>,
}

impl<'a> Grid<'a> {
    fn new(region: &Region, chunks: &'a Chunks) -> Self {
        let counts = region.shape.iter().zip(&chunks.shape);
        let wanted = region.ranges.iter().zip(&chunks.shape);
        Self {
            chunks,
            counts: counts.map(|(all, &one)| all.div_ceil(one)).collect(),
            wanted: wanted
                .map(|(range, &one)| range.start / one..range.end.div_ceil(one))
                .collect(),
        }
    }

    fn wanted_count(&self) -> u64 {
        self.wanted.iter().map(|it| it.end - it.start).product()
    }

    fn written(&self) -> Vec<&'a Chunk> {
        let Some(bands) = self.wanted.first() else {
            return Vec::new();
        };
        let (written, per_band) = (
            &self.chunks.written,
            self.counts[1..].iter().product::<u64>(),
        );
        let before = |band: u64| written.partition_point(|chunk| chunk.index < band * per_band);
        let is_wanted = |chunk: &&Chunk| {
            self.places(chunk)
                .all(|(axis, place)| self.wanted[axis].contains(&place))
        };
        let in_bands = &written[before(bands.start)..before(bands.end)];
        in_bands.iter().filter(is_wanted).collect()
    }

    fn ranges(&self, chunk: &Chunk) -> Vec<Range<u64>> {
        let mut ranges = Vec::from_iter(self.places(chunk).map(|(axis, place)| {
            let len = self.chunks.shape[axis];
            place * len..(place + 1).saturating_mul(len)
        }));
        ranges.reverse();
        ranges
    }

    /// Where a chunk lies on each axis of the grid, from the innermost.
    fn places(&self, chunk: &Chunk) -> impl Iterator<Item = (usize, u64)> {
        let mut index = chunk.index;
        self.counts
            .iter()
            .enumerate()
            .rev()
            .map(move |(axis, count)| {
                let place = index % count;
                index /= count;
                (axis, place)
            })
    }
}

/// Reads from tiles that are the tensor's bytes end to end, as when ranks share out its rows.
fn end_to_end<'t>(tiles: &[Tile], mut wanted: Out<'t>, cutter: &mut Cutter<'_, 't>) {
    let (span, mut start) = (wanted.span(), 0);
    for Tile { extent, .. } in tiles {
        let end = start + extent.len;
        if start < span.end && span.start < end {
            let here = match &mut wanted {
                Out::Pick(pick) => Out::Pick(pick.clone()),
                Out::Run(_, output) => {
                    let first = start.max(span.start);
                    Out::Run(first, output.take_front(end.min(span.end) - first))
                }
            };
            cutter.plain(*extent, start, here);
        }
        start = end;
    }
}

fn whole(shape: &[u64]) -> Vec<Range<u64>> {
    shape.iter().map(|&len| 0..len).collect()
}

fn strided_steps(shape: &[u64], strides: &[u64], width: usize) -> Vec<usize> {
    // The stride of an axis with one element is arbitrary, and may be huge.
    let step = |(&len, &stride): (&u64, &u64)| if len > 1 { stride as usize * width } else { 0 };
    shape.iter().zip(strides).map(step).collect()
}

/// Repeats one element, where no bytes stand for zero.
fn fill(out: &mut [u8], element: &[u8], cast: Option<Cast>) -> Outcome<()> {
    if element.is_empty() {
        out.fill(0);
        return Ok(());
    }
    let len = Output::new(Memory::Host(out), cast).write(0, element)?;
    let (first, rest) = out.split_at_mut(len as usize);
    (rest.chunks_exact_mut(first.len())).for_each(|value| value.copy_from_slice(first));
    Ok(())
}
