//! Follows recipes: filtered, strided and chunked data.

use std::borrow::Cow;
use std::ops::Range;

use super::execute::Staging;
use super::strided::{Axis, copy_box, row_major_steps};
use super::{Engine, PartId};
use crate::catalog::{Arrangement, Chunks, Extent, Recipe};
use crate::fault::Outcome;

impl Engine<'_> {
    /// Fills `out` with the component's bytes from `start` on, still without fix-ups.
    pub(super) fn gather(
        self,
        part: PartId,
        start: u64,
        out: &mut [u8],
        staging: &mut Staging,
    ) -> Outcome<()> {
        let (component, shape) = (self.component(part), self.shape(part));
        let recipe = component.recipe().expect("only recipes are gathered");
        let width = self.width(part);
        let rows = || {
            let row_len = component.size / shape[0];
            start / row_len..(start + out.len() as u64) / row_len
        };
        match &recipe.arrangement {
            Arrangement::RowMajor => {
                let decoded =
                    self.undo_filters(component.extent, recipe, 0, recipe.decoded_len, staging)?;
                out.copy_from_slice(&decoded[(recipe.start + start) as usize..][..out.len()]);
            }
            Arrangement::Strided(strides) => {
                let rows = rows();
                let lens = std::iter::once(rows.end - rows.start).chain(shape[1..].iter().copied());
                // The stride of an axis with one element is arbitrary, and may be huge.
                let from_steps = shape
                    .iter()
                    .zip(strides)
                    .map(|(&len, &stride)| if len > 1 { stride as usize * width } else { 0 });
                let axes: Vec<_> = lens
                    .zip(from_steps)
                    .zip(row_major_steps(shape, width))
                    .map(|((len, from_step), to_step)| Axis {
                        len: len as usize,
                        from_step,
                        to_step,
                    })
                    .collect();
                let first = recipe.start + rows.start * axes[0].from_step as u64;
                if recipe.filters.is_empty() {
                    let span = axes
                        .iter()
                        .map(|axis| (axis.len - 1) * axis.from_step)
                        .sum::<usize>()
                        + width;
                    let from = staging.get(span as u64)?;
                    self.source(component.extent.file)
                        .read_exact_at(component.extent.offset + first, from)?;
                    copy_box(axes.into_iter(), width, from, out);
                } else {
                    let decoded = self.undo_filters(
                        component.extent,
                        recipe,
                        0,
                        recipe.decoded_len,
                        staging,
                    )?;
                    copy_box(axes.into_iter(), width, &decoded[first as usize..], out);
                }
            }
            Arrangement::Tiled(tiles) => self.gather_tiles(part, tiles, rows(), out, staging)?,
            Arrangement::Literal(values) => {
                out.copy_from_slice(&values[start as usize..][..out.len()])
            }
            Arrangement::Chunked(chunks) if shape.is_empty() => fill(out, &chunks.fill),
            Arrangement::Chunked(chunks) => {
                self.gather_chunks(part, recipe, chunks, rows(), out, staging)?
            }
        }
        Ok(())
    }

    fn gather_chunks(
        self,
        part: PartId,
        recipe: &Recipe,
        chunks: &Chunks,
        rows: Range<u64>,
        out: &mut [u8],
        staging: &mut Staging,
    ) -> Outcome<()> {
        let (component, shape) = (self.component(part), self.shape(part));
        let width = component.element_type().bits() as usize / 8;
        let grid: Vec<u64> = shape
            .iter()
            .zip(&chunks.shape)
            .map(|(all, one)| all.div_ceil(*one))
            .collect();
        let per_band: u64 = grid[1..].iter().product();
        let wanted =
            rows.start / chunks.shape[0] * per_band..rows.end.div_ceil(chunks.shape[0]) * per_band;
        let before = |index: u64| chunks.written.partition_point(|chunk| chunk.index < index);
        let written = &chunks.written[before(wanted.start)..before(wanted.end)];
        if (written.len() as u64) < wanted.end - wanted.start {
            fill(out, &chunks.fill);
        }

        let (from_steps, to_steps) = (chunks.steps(width), row_major_steps(shape, width));
        let chunk_len = width as u64 * chunks.shape.iter().product::<u64>();
        let mut axes = Vec::with_capacity(shape.len());
        for chunk in written {
            let extent = chunk.extent();
            let decoded = self
                .undo_filters(extent, recipe, chunk.skipped_filters, chunk_len, staging)
                .map_err(|fault| {
                    let file = self.files.name(chunk.file);
                    fault.in_tensor(self.name(part)).in_file(&file)
                })?;
            let (mut index, mut from, mut to) = (chunk.index, 0, 0);
            axes.clear();
            for axis in (0..shape.len()).rev() {
                let origin = index % grid[axis] * chunks.shape[axis];
                index /= grid[axis];
                let bounds = if axis == 0 {
                    rows.clone()
                } else {
                    0..shape[axis]
                };
                let (low, high) = (
                    origin.max(bounds.start),
                    (origin + chunks.shape[axis]).min(bounds.end),
                );
                from += (low - origin) as usize * from_steps[axis];
                to += (low - bounds.start) as usize * to_steps[axis];
                axes.push(Axis {
                    len: (high - low) as usize,
                    from_step: from_steps[axis],
                    to_step: to_steps[axis],
                });
            }
            copy_box(
                axes.iter().rev().copied(),
                width,
                &decoded[from..],
                &mut out[to..],
            );
        }
        Ok(())
    }

    /// Reads an extent and undoes the filters that are not `skipped`, which must give `len` bytes.
    fn undo_filters<'s>(
        self,
        extent: Extent,
        recipe: &Recipe,
        skipped: u32,
        len: u64,
        staging: &'s mut Staging,
    ) -> Outcome<Cow<'s, [u8]>> {
        let stored = staging.get(extent.len)?;
        self.source(extent.file)
            .read_exact_at(extent.offset, stored)?;
        recipe.undo_filters(stored, skipped, len)
    }
}

/// Repeats one element, where no bytes stand for zero.
fn fill(out: &mut [u8], element: &[u8]) {
    if element.is_empty() {
        return out.fill(0);
    }
    out.chunks_exact_mut(element.len())
        .for_each(|value| value.copy_from_slice(element));
}
