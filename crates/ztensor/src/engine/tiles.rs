//! Reads a tensor that is stored as boxes.

use std::ops::Range;

use super::execute::Staging;
use super::strided::{Axis, copy_box, row_major_steps};
use super::{Engine, PartId};
use crate::catalog::{Extent, Tile};
use crate::fault::Outcome;

impl Engine<'_> {
    /// Whether the tiles are the tensor's bytes end to end, as when ranks share out its rows.
    pub(super) fn are_runs(self, part: PartId, tiles: &[Tile]) -> bool {
        tiles.iter().all(|tile| tile.is_run_of(self.shape(part)))
    }

    /// Fills `out` with these rows, from tiles of any layout.
    pub(super) fn gather_tiles(
        self,
        part: PartId,
        tiles: &[Tile],
        rows: Range<u64>,
        out: &mut [u8],
        staging: &mut Staging,
    ) -> Outcome<()> {
        let width = self.width(part);
        let to_steps = row_major_steps(self.shape(part), width);
        for tile in tiles {
            let top = tile.origin[0];
            let wanted = top.max(rows.start)..(top + tile.shape[0]).min(rows.end);
            if wanted.is_empty() {
                continue;
            }
            let mut from_steps = row_major_steps(&tile.shape, width);
            for (axis, &stride) in tile.strides.iter().flatten().enumerate() {
                // The stride of an axis with one element is arbitrary, and may be huge.
                from_steps[axis] = if tile.shape[axis] > 1 {
                    stride as usize * width
                } else {
                    0
                };
            }
            let mut axes = Vec::from_iter((0..to_steps.len()).map(|axis| Axis {
                len: tile.shape[axis] as usize,
                from_step: from_steps[axis],
                to_step: to_steps[axis],
            }));
            axes[0].len = (wanted.end - wanted.start) as usize;
            let last: usize = axes.iter().map(|it| (it.len - 1) * it.from_step).sum();
            let from = staging.get((last + width) as u64)?;
            let first = tile.extent.offset + (wanted.start - top) * from_steps[0] as u64;
            self.source(tile.extent.file).read_exact_at(first, from)?;

            let corner = [wanted.start - rows.start]
                .into_iter()
                .chain(tile.origin[1..].iter().copied());
            let to: usize = corner
                .zip(&to_steps)
                .map(|(at, step)| at as usize * step)
                .sum();
            copy_box(axes.into_iter(), width, from, &mut out[to..]);
        }
        Ok(())
    }
}

/// Where the bytes of `out`, which begins at position `start`, lie among tiles that are runs.
pub(super) fn runs<'t>(
    tiles: &[Tile],
    mut start: u64,
    mut out: &'t mut [u8],
) -> impl Iterator<Item = (Extent, &'t mut [u8])> {
    tiles.iter().filter_map(move |Tile { extent, .. }| {
        let skipped = start.min(extent.len);
        start -= skipped;
        let len = (extent.len - skipped).min(out.len() as u64);
        let here = out.split_off_mut(..len as usize).filter(|_| len > 0)?;
        let offset = extent.offset + skipped;
        Some((
            Extent {
                offset,
                len,
                ..*extent
            },
            here,
        ))
    })
}
