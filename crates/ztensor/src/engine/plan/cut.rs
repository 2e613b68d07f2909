//! Cuts what is wanted of some stored bytes into pieces.

use std::ops::Range;

use super::frames::Position;
use super::output::Output;
use super::piece::{Coding, Out, Piece};
use crate::catalog::Extent;
use crate::codec::seek_table::Frame;
use crate::codec::{Cast, Encoding};
use crate::engine::PartId;

/// The sizes that suit the source and the load.
#[derive(Clone, Copy)]
pub(crate) struct Tuning {
    /// Plain reads are cut where the offset is a multiple of this.
    pub(crate) cell_len: u64,
    /// The longest gap within one slice that is read with it.
    pub(crate) max_skipped: u64,
}

/// Collects the pieces of one target.
pub(super) struct Cutter<'p, 't> {
    pub(super) part: Option<PartId>,
    pub(super) cast: Option<Cast>,
    pub(super) tuning: Tuning,
    pub(super) pieces: &'p mut Vec<Piece<'t>>,
}

impl<'t> Cutter<'_, 't> {
    /// Reads what is wanted of bytes that need no decoding, and whose first is at position `start`.
    pub(super) fn plain(&mut self, extent: Extent, start: u64, wanted: Out<'t>) {
        let (cell_len, width) = (
            self.tuning.cell_len,
            self.cast.map_or(1, Cast::stored_width),
        );
        let cells = |range: Range<u64>| {
            let stored = Extent {
                offset: extent.offset + (range.start - start),
                len: range.end - range.start,
                ..extent
            };
            let cells = cells(stored, cell_len, width);
            cells.map(move |cell| (start + (cell.offset - extent.offset), cell))
        };
        match wanted {
            Out::Run(first, mut output) => {
                for (position, cell) in cells(first..first + output.len()) {
                    let here = Out::Run(position, output.take_front(cell.len));
                    self.push(cell, Coding::Plain, position, here);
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

    /// Reads an extent into nothing.
    pub(super) fn pass_over(&mut self, extent: Extent) {
        for cell in cells(extent, self.tuning.cell_len, 1) {
            self.push(cell, Coding::Plain, 0, Out::Run(0, Output::default()));
        }
    }

    /// Decodes all of an extent for what is wanted of it.
    pub(super) fn whole(&mut self, extent: Extent, coding: Coding<'t>, wanted: Out<'t>) {
        self.push(extent, coding, 0, wanted);
    }

    /// Decodes the frames that hold what is wanted. `frames` are those of `extent`.
    pub(super) fn frames(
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
        let push = |cutter: &mut Self, index: usize, out: Out<'t>| {
            let (at, frame) = &frames[index];
            let stored = Extent {
                offset: extent.offset + at.stored,
                len: frame.stored_len.into(),
                ..extent
            };
            let coding = Coding::Frame(encoding, frame.decoded_len.into());
            cutter.push(stored, coding, at.decoded, out);
        };
        match wanted {
            Out::Run(mut position, mut output) => {
                for index in holding(position..position + output.len()) {
                    let (at, frame) = &frames[index];
                    let left = at.decoded + u64::from(frame.decoded_len) - position;
                    push(self, index, Out::Run(position, output.take_front(left)));
                    position += left;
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

/// Cuts at the same places for every tensor, so that shared storage falls into one batch, but
/// never within a value of `width` bytes.
fn cells(mut rest: Extent, cell_len: u64, width: u64) -> impl Iterator<Item = Extent> {
    std::iter::from_fn(move || {
        if rest.len == 0 {
            return None;
        }
        let len = (cell_len - rest.offset % cell_len + width - 1) & width.wrapping_neg();
        let cell = Extent {
            len: len.min(rest.len),
            ..rest
        };
        (rest.offset, rest.len) = (cell.end(), rest.len - cell.len);
        Some(cell)
    })
}
