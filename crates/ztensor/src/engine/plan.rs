//! Cuts targets into pieces that can be read independently.

use super::verify::Check;
use super::{Engine, PartId, Target, tiles};
use crate::catalog::{Arrangement, Recipe};
use crate::codec::seek_table::{self, Frame};
use crate::codec::{Decoder, Encoding};
use crate::fault::Outcome;
use crate::{Result, platform};

/// The unit of a plain read. Batches join pieces again, so it only bounds how unevenly threads finish.
const COPY_LEN: usize = 2 << 20;
/// Bytes that are still in the CPU's cache when their CRC is taken. Shorter reads cost more calls.
pub(super) const CRC_LEN: usize = 1 << 20;
/// A compressed blob of up to this size is decoded whole, without a look at its seek table.
const SMALL_BLOB: u64 = 1 << 20;

/// A range of a file, and what to do with it.
pub(super) struct Piece<'a> {
    pub(super) part: PartId,
    pub(super) file: u32,
    pub(super) offset: u64,
    pub(super) len: u64,
    pub(super) step: Step,
    /// The stored bytes count towards the component's CRC-32C.
    pub(super) crc: bool,
    pub(super) out: &'a mut [u8],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    Copy,
    /// Decode one frame, and keep what follows `skip` bytes.
    Frame {
        skip: u32,
        decoded_len: u32,
    },
    /// Decode a whole blob.
    Blob,
    /// A seek table, which is only read for the CRC.
    Discard,
    /// Decode zstd from its beginning, and keep what follows byte `start`. Reads for itself.
    Stream {
        start: u64,
    },
    /// Follow the component's recipe, from byte `start` of the result. Reads for itself.
    Gather {
        start: u64,
    },
}

impl Piece<'_> {
    pub(super) fn end(&self) -> u64 {
        self.offset + self.len
    }

    pub(super) fn reads_for_itself(&self) -> bool {
        matches!(self.step, Step::Stream { .. } | Step::Gather { .. })
    }
}

impl Engine<'_> {
    /// The pieces of all targets, in file order.
    pub(super) fn plan<'t>(self, targets: &'t mut [Target]) -> Result<Vec<Piece<'t>>> {
        let mut pieces = Vec::with_capacity(targets.len() + 1024.min(targets.len() * 8));
        platform::prefer_huge_pages(pieces.spare_capacity_mut());
        for target in targets {
            let part = target.part;
            self.plan_target(target, &mut pieces)
                .map_err(|fault| self.explain(part, fault))?;
        }
        if !pieces.is_sorted_by_key(|piece| (piece.file, piece.offset)) {
            pieces.sort_unstable_by_key(|piece| (piece.file, piece.offset));
        }
        Ok(pieces)
    }

    fn plan_target<'t>(self, target: &'t mut Target, pieces: &mut Vec<Piece<'t>>) -> Outcome<()> {
        let crc = self.check_for(target) == Check::WhileReading;
        let Target {
            part,
            start,
            ref mut out,
        } = *target;
        if out.is_empty() {
            return Ok(());
        }
        let component = self.component(part);
        let extent = component.extent;
        if let Some(Arrangement::Tiled(all)) = component.recipe().map(|it| &it.arrangement)
            && self.are_runs(part, all)
        {
            for (run, out) in tiles::runs(all, start, out) {
                let offsets = (run.offset..).step_by(COPY_LEN);
                pieces.extend(
                    offsets
                        .zip(out.chunks_mut(COPY_LEN))
                        .map(|(offset, out)| Piece {
                            part,
                            file: run.file,
                            offset,
                            len: out.len() as u64,
                            step: Step::Copy,
                            crc: false,
                            out,
                        }),
                );
            }
            return Ok(());
        }
        let mut push = |within: u64, len: u64, step: Step, out: &'t mut [u8]| {
            pieces.push(Piece {
                part,
                file: extent.file,
                offset: extent.offset + within,
                len,
                step,
                crc,
                out,
            });
        };

        if let Some(recipe) = component.recipe().filter(|recipe| !recipe.is_in_order()) {
            let unit = self.gather_len(part, recipe, COPY_LEN as u64);
            for (start, out) in cut_at_multiples(start, out, unit) {
                push(0, extent.len, Step::Gather { start }, out);
            }
        } else if component.encoding == Encoding::Raw {
            let unit = if crc { CRC_LEN } else { COPY_LEN };
            for (index, out) in out.chunks_mut(unit).enumerate() {
                push(
                    start + (index * unit) as u64,
                    out.len() as u64,
                    Step::Copy,
                    out,
                );
            }
        } else if out.len() as u64 == component.size && component.size.max(extent.len) <= SMALL_BLOB
        {
            push(0, extent.len, Step::Blob, out);
        } else if let Some(frames) = self.frames(part)? {
            let mut out = &mut **out;
            let (mut stored_at, mut skip) = (0, start);
            for Frame {
                stored_len,
                decoded_len,
            } in frames
            {
                let wanted = u64::from(decoded_len)
                    .saturating_sub(skip)
                    .min(out.len() as u64);
                if wanted > 0 || crc {
                    let (here, rest) = out.split_at_mut(wanted as usize);
                    push(
                        stored_at,
                        stored_len.into(),
                        Step::Frame {
                            skip: skip as u32,
                            decoded_len,
                        },
                        here,
                    );
                    out = rest;
                }
                stored_at += u64::from(stored_len);
                skip = skip.saturating_sub(decoded_len.into());
            }
            if crc {
                push(stored_at, extent.len - stored_at, Step::Discard, &mut []);
            }
        } else {
            push(0, extent.len, Step::Stream { start }, out);
        }
        Ok(())
    }

    /// The frames of a compressed component, or `None` for zstd without a seek table.
    pub(super) fn frames(self, part: PartId) -> Outcome<Option<Vec<Frame>>> {
        /// Holds the whole table of a tensor of up to 250 MiB or so.
        const FIRST_LOOK: u64 = 2048;
        let component = self.component(part);
        let extent = component.extent;
        let read_tail = |len: u64| -> Outcome<Vec<u8>> {
            let mut tail = platform::zeroed_vec(len.min(extent.len))?;
            self.source(extent.file)
                .read_exact_at(extent.end() - tail.len() as u64, &mut tail)?;
            Ok(tail)
        };
        let mut tail = read_tail(FIRST_LOOK)?;
        if let Some(len) =
            seek_table::len_from_tail(&tail).filter(|len| (FIRST_LOOK..=extent.len).contains(len))
        {
            tail = read_tail(len)?;
        }
        match seek_table::decode(&tail, extent.len, component.size) {
            None if component.encoding == Encoding::Planes => Err(Decoder::damaged_table()),
            frames => Ok(frames),
        }
    }

    /// About `wanted` bytes of a recipe's result, such that making them repeats no work.
    pub(super) fn gather_len(self, part: PartId, recipe: &Recipe, wanted: u64) -> u64 {
        let (shape, size) = (self.shape(part), self.component(part).size);
        let rows = match &recipe.arrangement {
            Arrangement::Chunked(chunks) if !shape.is_empty() => chunks.shape[0].min(shape[0]),
            // Each row has its own stretch of the storage, as in a slice of columns.
            Arrangement::Strided(strides)
                if recipe.filters.is_empty() && strides.iter().max() == strides.first() =>
            {
                1
            }
            Arrangement::Tiled(tiles) if tiles.iter().all(|tile| tile.strides.is_none()) => 1,
            _ => return size,
        };
        wanted.next_multiple_of(size / shape[0] * rows)
    }
}

/// Cuts `out`, which begins at position `start`, wherever the position is a multiple of `unit`.
fn cut_at_multiples(
    mut start: u64,
    mut out: &mut [u8],
    unit: u64,
) -> impl Iterator<Item = (u64, &mut [u8])> {
    std::iter::from_fn(move || {
        let len = (unit - start % unit).min(out.len() as u64);
        let here = out
            .split_off_mut(..len as usize)
            .filter(|here| !here.is_empty())?;
        start += len;
        Some((start - len, here))
    })
}
