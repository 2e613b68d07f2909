//! Where loaded tensors go in their arena.
//!
//! Neighbours in the file keep their distance in memory, so one read fills a whole run of them.

use crate::catalog::Extent;
use crate::engine::{PartId, Region, Selection, Target, needs_hashing};
use crate::platform::BLOCK;
use crate::{Catalog, Component};

const CACHE_LINE: u64 = 64;
/// From this size on, a run starts at the same place in a block as in the file, so that a direct
/// read needs no shifting afterwards.
const MIN_MIRRORED: u64 = 256 << 10;

/// An object to place: all of its components, or a region of its first.
pub(super) struct Slot<'r> {
    pub(super) object: u32,
    pub(super) region: Option<&'r Region>,
}

#[derive(Default)]
pub(super) struct Placement<'r> {
    /// Where each slot's first component starts.
    pub(super) starts: Vec<u64>,
    runs: Vec<Run<'r>>,
    pub(super) len: u64,
}

/// A stretch of the arena that holds one component, and perhaps its followers in the file.
struct Run<'r> {
    first: PartId,
    selection: Selection<'r>,
    start: u64,
    len: u64,
}

impl<'r> Placement<'r> {
    pub(super) fn new(catalog: &Catalog, slots: impl ExactSizeIterator<Item = Slot<'r>>) -> Self {
        let mut placement = Self {
            starts: Vec::with_capacity(slots.len()),
            ..Self::default()
        };
        // What was placed last, if another may join its run.
        let mut open: Option<Extent> = None;
        for Slot { object, region } in slots {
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
    pub(super) fn targets<'a>(&'a self, mut free: &'a mut [u8]) -> Vec<Target<'a>> {
        let (mut targets, mut used) = (Vec::with_capacity(self.runs.len()), 0);
        for run in &self.runs {
            let (out, rest) = free[(run.start - used) as usize..].split_at_mut(run.len as usize);
            targets.push(Target {
                part: run.first,
                selection: run.selection,
                out,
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
                let unit = if last.is_none() || len >= MIN_MIRRORED {
                    BLOCK as u64
                } else {
                    CACHE_LINE
                };
                let start = match mirrored {
                    Some(extent) => self
                        .len
                        .saturating_add(extent.offset.wrapping_sub(self.len) % unit),
                    None => slot_len(self.len),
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
pub(super) fn slot_len(size: u64) -> u64 {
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
