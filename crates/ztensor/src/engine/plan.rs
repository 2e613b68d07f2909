//! Cuts targets into pieces that can be read independently.

use std::ops::Range;

use super::arrange;
use super::batch::Tuning;
use super::frames::SeekTables;
use super::piece::{Coding, Out, Piece};
use super::{Engine, PartId, Target};
use crate::catalog::{Arrangement, Extent, Recipe};
use crate::codec::Encoding;
use crate::codec::seek_table::Frame;
use crate::{Result, platform};

/// Filtered data that decodes to more than this is streamed, if its filter can do that.
const MAX_UNSTREAMED: u64 = 1 << 20;

/// Collects the pieces of one target.
pub(super) struct Planner<'p, 't> {
    part: Option<PartId>,
    tuning: Tuning,
    pieces: &'p mut Vec<Piece<'t>>,
}

impl<'t> Engine<'t> {
    /// The pieces of all targets, in file order.
    pub(super) fn plan(self, targets: &'t mut [Target], tuning: Tuning) -> Result<Vec<Piece<'t>>> {
        let tables = self.seek_tables(targets)?;
        let mut pieces = Vec::with_capacity(targets.len() + 1024.min(targets.len() * 8));
        platform::prefer_huge_pages(pieces.spare_capacity_mut());
        for target in targets.iter_mut().filter(|target| !target.out.is_empty()) {
            let mut planner = Planner {
                part: Some(target.part),
                tuning,
                pieces: &mut pieces,
            };
            self.plan_target(target, &tables, &mut planner);
        }
        Ok(in_file_order(pieces))
    }

    fn plan_target(
        self,
        target: &'t mut Target,
        tables: &SeekTables,
        planner: &mut Planner<'_, 't>,
    ) {
        let part = target.part;
        let component = self.component(part);
        let (extent, size, encoding) = (component.extent, component.size, component.encoding);
        let to_the_end = target.out.len() as u64 == size || self.options.verify_slices;
        let Some(recipe) = component.recipe().filter(|recipe| !recipe.is_in_order()) else {
            let is_blob = self.is_small_blob(target);
            return arrange::row_major(target, 0, &mut |wanted| match tables.get(&part) {
                _ if encoding == Encoding::Raw => planner.plain(extent, 0, wanted),
                _ if is_blob => planner.whole(extent, Coding::Blob(encoding, size), wanted),
                Some(frames) => planner.frames(extent, encoding, frames, wanted),
                None => {
                    let coding = Coding::Stream {
                        recipe: None,
                        len: size,
                        to_the_end: wanted.span().end == size,
                    };
                    planner.whole(extent, coding, wanted);
                }
            });
        };
        let mut from_storage = |wanted| match recipe.filters.is_empty() {
            true => planner.plain(extent, 0, wanted),
            false => planner.whole(extent, filtered(recipe, to_the_end), wanted),
        };
        match &recipe.arrangement {
            Arrangement::RowMajor => arrange::row_major(target, recipe.start, &mut from_storage),
            Arrangement::Strided(strides) => {
                self.strided(target, recipe.start, strides, &mut from_storage);
            }
            Arrangement::Chunked(chunks) => self.chunked(target, recipe, chunks, planner),
            Arrangement::Tiled(tiles) => self.tiled(target, tiles, planner),
            Arrangement::Literal(values) => arrange::row_major(target, 0, &mut |mut wanted| {
                wanted.take(0, values);
            }),
        }
    }
}

/// Pieces that read these extents into nothing.
pub(super) fn passing_over(extents: &[Extent], tuning: Tuning) -> Vec<Piece<'static>> {
    let mut pieces = Vec::new();
    let mut planner = Planner {
        part: None,
        tuning,
        pieces: &mut pieces,
    };
    for cell in extents.iter().flat_map(|&it| cells(it, tuning.cell_len)) {
        planner.push(cell, Coding::Plain, 0, Out::Run(0, &mut []));
    }
    in_file_order(pieces)
}

fn in_file_order(mut pieces: Vec<Piece>) -> Vec<Piece> {
    let place = |piece: &Piece| (piece.file, piece.offset, piece.len);
    if !pieces.is_sorted_by_key(place) {
        pieces.sort_unstable_by_key(place);
    }
    pieces
}

/// Cuts at the same places for every tensor, so that shared storage falls into one batch.
fn cells(mut rest: Extent, cell_len: u64) -> impl Iterator<Item = Extent> {
    std::iter::from_fn(move || {
        let len = (cell_len - rest.offset % cell_len).min(rest.len);
        let cell = Extent { len, ..rest };
        (rest.offset, rest.len) = (rest.offset + len, rest.len - len);
        (len > 0).then_some(cell)
    })
}

fn filtered(recipe: &Recipe, to_the_end: bool) -> Coding<'_> {
    let len = recipe.decoded_len;
    if len > MAX_UNSTREAMED && recipe.stream_filter().is_some() {
        return Coding::Stream {
            recipe: Some(recipe),
            len,
            to_the_end,
        };
    }
    Coding::Filtered {
        recipe,
        skipped: 0,
        len,
    }
}

impl<'t> Planner<'_, 't> {
    /// Reads what is wanted of bytes that need no decoding, and whose first is at position `start`.
    pub(super) fn plain(&mut self, extent: Extent, start: u64, wanted: Out<'t>) {
        let cell_len = self.tuning.cell_len;
        let cells = |range: Range<u64>| {
            let stored = Extent {
                offset: extent.offset + (range.start - start),
                len: range.end - range.start,
                ..extent
            };
            cells(stored, cell_len).map(move |cell| (start + (cell.offset - extent.offset), cell))
        };
        match wanted {
            Out::Run(first, mut bytes) => {
                for (position, cell) in cells(first..first + bytes.len() as u64) {
                    let (here, rest) = bytes.split_at_mut(cell.len as usize);
                    self.push(cell, Coding::Plain, position, Out::Run(position, here));
                    bytes = rest;
                }
            }
            Out::Pick(pick) => pick.stretches(self.tuning.max_skipped, &mut |stretch| {
                let held = stretch.start.max(start)..stretch.end.min(start + extent.len);
                if !held.is_empty() {
                    for (position, cell) in cells(held) {
                        self.push(cell, Coding::Plain, position, Out::Pick(pick.clone()));
                    }
                }
            }),
        }
    }

    /// Decodes all of an extent for what is wanted of it.
    pub(super) fn whole(&mut self, extent: Extent, coding: Coding<'t>, wanted: Out<'t>) {
        self.push(extent, coding, 0, wanted);
    }

    /// Decodes the frames that hold what is wanted. `frames` are those of `extent`.
    fn frames(
        &mut self,
        extent: Extent,
        encoding: Encoding,
        frames: &[(Position, Frame)],
        wanted: Out<'t>,
    ) {
        let holding = |range: Range<u64>| {
            let first = frames.partition_point(|(at, _)| at.decoded <= range.start) - 1;
            first..frames.partition_point(|(at, _)| at.decoded < range.end)
        };
        let push = |planner: &mut Self, index: usize, out: Out<'t>| {
            let (at, frame) = &frames[index];
            let stored = Extent {
                offset: extent.offset + at.stored,
                len: frame.stored_len.into(),
                ..extent
            };
            let coding = Coding::Frame(encoding, frame.decoded_len.into());
            planner.push(stored, coding, at.decoded, out);
        };
        match wanted {
            Out::Run(mut position, mut bytes) => {
                for index in holding(position..position + bytes.len() as u64) {
                    let (at, frame) = &frames[index];
                    let left = at.decoded + u64::from(frame.decoded_len) - position;
                    let (here, rest) = bytes.split_at_mut(bytes.len().min(left as usize));
                    push(self, index, Out::Run(position, here));
                    (position, bytes) = (position + left, rest);
                }
            }
            Out::Pick(pick) => {
                let mut next = 0;
                pick.stretches(self.tuning.max_skipped, &mut |stretch| {
                    let needed = holding(stretch);
                    for index in needed.start.max(next)..needed.end {
                        push(self, index, Out::Pick(pick.clone()));
                    }
                    next = needed.end;
                });
            }
        }
    }

    fn push(&mut self, extent: Extent, coding: Coding<'t>, start: u64, out: Out<'t>) {
        self.pieces.push(Piece {
            part: self.part,
            file: extent.file,
            offset: extent.offset,
            len: extent.len,
            coding,
            start,
            out,
        });
    }
}

/// Where a frame starts in its blob.
#[derive(Clone, Copy, Default)]
pub(super) struct Position {
    pub(super) stored: u64,
    pub(super) decoded: u64,
}
