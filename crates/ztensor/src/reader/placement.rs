//! Where loaded tensors go in their arena.
//!
//! Neighbours in the file keep their distance in memory, so one read fills a whole run of them.

use crate::catalog::Extent;
use crate::engine::PartId;
use crate::platform::BLOCK;
use crate::{Catalog, Component};

const CACHE_LINE: u64 = 64;
/// From this size on, a run starts at the same place in a block as in the file, so that a direct
/// read needs no shifting afterwards.
const MIN_MIRRORED: u64 = 256 << 10;

#[derive(Default)]
pub(super) struct Placement {
    /// Where each object's first component starts.
    pub(super) starts: Vec<u64>,
    pub(super) runs: Vec<Run>,
    pub(super) len: u64,
}

/// A stretch of the arena that holds one component, and perhaps its followers in the file.
pub(super) struct Run {
    pub(super) first: PartId,
    pub(super) start: u64,
    pub(super) len: u64,
}

impl Placement {
    pub(super) fn new(catalog: &Catalog, positions: &[u32]) -> Self {
        let mut placement = Self {
            starts: Vec::with_capacity(positions.len()),
            ..Self::default()
        };
        // The last component, if another may join its run.
        let mut open: Option<Extent> = None;
        for &object in positions {
            let components = &catalog.object(object as usize).components.0[..];
            let alone = components.len() == 1;
            for (index, component) in components.iter().enumerate() {
                let mirrors = alone && can_mirror(component);
                let joinable = mirrors && component.digest.is_none();
                let gap = open
                    .filter(|_| joinable)
                    .and_then(|last| gap_after(last, component));
                let start = placement.push(
                    PartId {
                        object,
                        component: index as u8,
                    },
                    component,
                    gap,
                    mirrors,
                );
                if index == 0 {
                    placement.starts.push(start);
                }
                open = joinable.then_some(component.extent);
            }
        }
        placement
    }

    fn push(
        &mut self,
        part: PartId,
        component: &Component,
        gap: Option<u64>,
        mirrors: bool,
    ) -> u64 {
        let joined = gap.map(|gap| self.len.saturating_add(gap));
        let start = match (joined, self.runs.last_mut()) {
            (Some(start), Some(run)) => {
                run.len = (start - run.start).saturating_add(component.size);
                start
            }
            (_, last) => {
                let unit = if last.is_none() || component.size >= MIN_MIRRORED {
                    BLOCK as u64
                } else {
                    CACHE_LINE
                };
                let start = match mirrors {
                    true => self
                        .len
                        .saturating_add(component.extent.offset.wrapping_sub(self.len) % unit),
                    false => slot_len(self.len),
                };
                self.runs.push(Run {
                    first: part,
                    start,
                    len: component.size,
                });
                start
            }
        };
        self.len = start.saturating_add(component.size);
        start
    }
}

/// The distance from one component of an object to the next.
pub(super) fn slot_len(size: u64) -> u64 {
    size.checked_next_multiple_of(CACHE_LINE)
        .unwrap_or(u64::MAX)
}

/// Whether the values would be aligned at the same place in a cache line as they have in the file.
fn can_mirror(component: &Component) -> bool {
    let width = component
        .element_type()
        .bits()
        .div_ceil(8)
        .max(component.dtype.byte_size() as u64);
    component.is_viewable() && component.size > 0 && component.extent.offset & (width - 1) == 0
}

/// The padding between two components, if it is little enough to load with them.
fn gap_after(last: Extent, next: &Component) -> Option<u64> {
    let gap = next.extent.offset.checked_sub(last.end())?;
    (next.extent.file == last.file && gap <= (next.size / 32).clamp(CACHE_LINE, BLOCK as u64))
        .then_some(gap)
}
