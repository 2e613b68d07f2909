//! Loads tensors into one arena, and decides where in it each goes.
//!
//! Neighbours in the file keep their distance in memory, so one read fills a whole run of them.

use super::check::needs_hashing;
use super::{Engine, PartId, Region, Selection, Target};
use crate::catalog::Extent;
use crate::fault::Fault;
use crate::platform::{Arena, BLOCK, Buffer};
use crate::{Catalog, Component, Result};

const CACHE_LINE: u64 = 64;
/// From this size on, a run starts at the same place in a block as in the file, so that a direct
/// read needs no shifting afterwards.
const MIN_MIRRORED: u64 = 256 << 10;

/// An object to place: all of its components, or a region of its first.
#[derive(Clone, Copy)]
pub(crate) struct Wanted<'r> {
    pub(crate) object: u32,
    pub(crate) region: Option<&'r Region>,
}

impl Engine<'_> {
    /// Takes objects in stored order. Gives the arena, and where each starts in it.
    pub(crate) fn load<'r>(
        self,
        wanted: impl ExactSizeIterator<Item = Wanted<'r>>,
    ) -> Result<(Arena, Vec<u64>)> {
        let placement = Placement::new(self.catalog, wanted);
        let arena = match placement.len < MIN_MIRRORED {
            true => Ok(Arena::small(placement.len as usize, CACHE_LINE as usize)),
            false => Arena::new(placement.len, self.options.huge_pages),
        };
        let mut arena = arena.map_err(|error| Fault::from(error).in_file(&self.files.name(0)))?;
        self.fill(&mut placement.targets(&mut arena))?;
        Ok((arena, placement.starts))
    }

    /// As [`load`](Self::load), but each object gets a buffer that is freed by itself.
    pub(crate) fn load_apart(self, wanted: &[Wanted]) -> Result<Vec<Buffer>> {
        let (arena, starts) = self.load(wanted.iter().copied())?;
        let ranges = wanted.iter().zip(starts).map(|(wanted, start)| {
            let components = &self.catalog.object(wanted.object as usize).components.0;
            let all = || {
                components
                    .iter()
                    .fold(0, |len, it| padded_len(len) + it.size)
            };
            start as usize..(start + wanted.region.map_or_else(all, Region::byte_len)) as usize
        });
        Ok(arena.split(&Vec::from_iter(ranges)))
    }
}

#[derive(Default)]
struct Placement<'r> {
    /// Where each object's first component starts.
    starts: Vec<u64>,
    runs: Vec<Run<'r>>,
    /// Whether the first run can grow long by its followers.
    has_several: bool,
    len: u64,
}

/// A stretch of the arena that holds one component, and perhaps its followers in the file.
struct Run<'r> {
    first: PartId,
    selection: Selection<'r>,
    start: u64,
    len: u64,
}

impl<'r> Placement<'r> {
    fn new(catalog: &Catalog, wanted: impl ExactSizeIterator<Item = Wanted<'r>>) -> Self {
        let mut placement = Self {
            starts: Vec::with_capacity(wanted.len()),
            has_several: wanted.len() > 1,
            ..Self::default()
        };
        // What was placed last, if another may join its run.
        let mut open: Option<Extent> = None;
        for Wanted { object, region } in wanted {
            let components = &catalog.object(object as usize).components.0[..];
            let count = region.map_or(components.len(), |_| 1);
            for (index, component) in components[..count].iter().enumerate() {
                let len = region.map_or(component.size, Region::byte_len);
                let mirrored = mirrored(component, region, len).filter(|_| count == 1);
                let joinable = mirrored.filter(|_| !needs_hashing(component));
                let gap = open
                    .zip(joinable)
                    .and_then(|(last, next)| gap_between(last, next));
                let run = Run {
                    first: PartId {
                        object,
                        component: index as u8,
                    },
                    selection: match mirrored {
                        Some(extent) => Selection::From(extent.offset - component.extent.offset),
                        None => region.into(),
                    },
                    start: 0,
                    len,
                };
                let start = placement.push(run, gap, mirrored);
                if index == 0 {
                    placement.starts.push(start);
                }
                open = joinable;
            }
        }
        placement
    }

    /// What the engine must fill of an arena of [`len`](Self::len) bytes.
    fn targets<'a>(&'a self, mut free: &'a mut [u8]) -> Vec<Target<'a>> {
        let (mut targets, mut used) = (Vec::with_capacity(self.runs.len()), 0);
        for run in &self.runs {
            let (out, rest) = free[(run.start - used) as usize..].split_at_mut(run.len as usize);
            targets.push(Target {
                part: run.first,
                selection: run.selection,
                out: out.into(),
            });
            (free, used) = (rest, run.start + run.len);
        }
        targets
    }

    fn push(&mut self, run: Run<'r>, gap: Option<u64>, mirrored: Option<Extent>) -> u64 {
        let len = run.len;
        let joined = gap.map(|gap| self.len.saturating_add(gap));
        let start = match (joined, self.runs.last_mut()) {
            (Some(start), Some(last)) => {
                last.len = (start - last.start).saturating_add(len);
                start
            }
            (_, last) => {
                let unit = if last.is_none() && self.has_several || len >= MIN_MIRRORED {
                    BLOCK as u64
                } else {
                    CACHE_LINE
                };
                let start = match mirrored {
                    Some(extent) => self
                        .len
                        .saturating_add(extent.offset.wrapping_sub(self.len) % unit),
                    None => padded_len(self.len),
                };
                self.runs.push(Run { start, ..run });
                start
            }
        };
        self.len = start.saturating_add(len);
        start
    }
}

/// The distance from one component of an object to the next.
pub(crate) fn padded_len(size: u64) -> u64 {
    size.checked_next_multiple_of(CACHE_LINE)
        .unwrap_or(u64::MAX)
}

/// Where `len` wanted bytes lie in the file, if they are one run there, and would be aligned at the
/// same place in a cache line.
fn mirrored(component: &Component, region: Option<&Region>, len: u64) -> Option<Extent> {
    let width = component
        .element_type()
        .bits()
        .div_ceil(8)
        .max(component.dtype.byte_size() as u64);
    let offset = component.extent.offset + region.map_or(Some(0), Region::run_start)?;
    (component.is_viewable() && len > 0 && offset & (width - 1) == 0).then_some(Extent {
        offset,
        len,
        ..component.extent
    })
}

/// The padding between two runs, if it is little enough to load with them.
fn gap_between(last: Extent, next: Extent) -> Option<u64> {
    let gap = next.offset.checked_sub(last.end())?;
    (next.file == last.file && gap <= (next.len / 32).clamp(CACHE_LINE, BLOCK as u64))
        .then_some(gap)
}
