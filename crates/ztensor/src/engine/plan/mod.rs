//! Turns targets into pieces that can be read independently.

mod arrange;
mod cut;
mod frames;
mod output;
mod pick;
mod piece;
mod region;
mod strided;

use super::{Engine, Target};
use crate::catalog::{Arrangement, Extent, Recipe};
use crate::codec::{Cast, Encoding};
use crate::{Result, platform};
use cut::Cutter;
pub(super) use cut::Tuning;
use frames::SeekTables;
pub(super) use pick::Run;
pub(super) use piece::{Coding, Out, Piece, overlapping, stored_len};
pub(crate) use region::Region;

/// Filtered data that decodes to more than this is streamed, if its filter can do that.
const MAX_UNSTREAMED: u64 = 1 << 20;

impl<'t> Engine<'t> {
    /// The pieces of all targets, in file order.
    pub(super) fn plan(self, targets: &'t mut [Target], tuning: Tuning) -> Result<Vec<Piece<'t>>> {
        let tables = self.seek_tables(targets)?;
        let mut pieces = Vec::with_capacity(targets.len() + 1024.min(targets.len() * 8));
        platform::prefer_huge_pages(pieces.spare_capacity_mut());
        for target in targets.iter_mut().filter(|target| !target.out.is_empty()) {
            let part = target.part;
            let mut cutter = Cutter {
                part: Some(part),
                cast: self.cast(part),
                tuning,
                pieces: &mut pieces,
            };
            (self.plan_target(target, &tables, &mut cutter)).map_err(|it| self.locate(part, it))?;
        }
        Ok(in_file_order(pieces))
    }

    fn plan_target(
        self,
        target: &'t mut Target,
        tables: &SeekTables,
        cutter: &mut Cutter<'_, 't>,
    ) -> crate::fault::Outcome<()> {
        let (part, cast) = (target.part, cutter.cast);
        let component = self.component(part);
        let (extent, size, encoding) = (
            component.extent,
            component.decoded_len(),
            component.encoding,
        );
        let to_the_end = target.out.len() == component.size || self.options.verify_slices;
        let Some(recipe) = component.recipe().filter(|recipe| !recipe.is_in_order()) else {
            let is_blob = self.is_small_blob(target);
            arrange::row_major(target, cast, 0, &mut |wanted| match tables.get(&part) {
                _ if encoding == Encoding::Raw => cutter.plain(extent, 0, wanted),
                _ if is_blob => cutter.whole(extent, Coding::Blob(encoding, size), wanted),
                Some(frames) => cutter.frames(extent, encoding, frames, wanted),
                None => {
                    let coding = Coding::Stream {
                        recipe: None,
                        len: size,
                        to_the_end: wanted.span().end == size,
                    };
                    cutter.whole(extent, coding, wanted);
                }
            });
            return Ok(());
        };
        let mut from_storage = |wanted| match recipe.filters.is_empty() {
            true => cutter.plain(extent, 0, wanted),
            false => cutter.whole(extent, filtered(recipe, cast, to_the_end), wanted),
        };
        let mut outcome = Ok(());
        match &recipe.arrangement {
            Arrangement::RowMajor => {
                arrange::row_major(target, cast, recipe.start, &mut from_storage)
            }
            Arrangement::Strided(strides) => {
                self.strided(target, recipe.start, strides, &mut from_storage);
            }
            Arrangement::Chunked(chunks) => return self.chunked(target, recipe, chunks, cutter),
            Arrangement::Tiled(tiles) => self.tiled(target, tiles, cutter),
            Arrangement::Literal(values) => {
                arrange::row_major(target, cast, 0, &mut |mut wanted| {
                    if let Err(fault) = wanted.take(0, values) {
                        outcome = Err(fault);
                    }
                })
            }
        }
        outcome
    }
}

/// Pieces that read these extents into nothing.
pub(super) fn passing_over(extents: &[Extent], tuning: Tuning) -> Vec<Piece<'static>> {
    let mut pieces = Vec::new();
    let mut cutter = Cutter {
        part: None,
        cast: None,
        tuning,
        pieces: &mut pieces,
    };
    extents.iter().for_each(|&extent| cutter.pass_over(extent));
    in_file_order(pieces)
}

fn in_file_order(mut pieces: Vec<Piece>) -> Vec<Piece> {
    let place = |piece: &Piece| (piece.file, piece.offset, piece.len);
    if !pieces.is_sorted_by_key(place) {
        pieces.sort_unstable_by_key(place);
    }
    pieces
}

fn filtered(recipe: &Recipe, cast: Option<Cast>, to_the_end: bool) -> Coding<'_> {
    let len = recipe.decoded_len;
    // A cast takes whole values, which the windows of a stream would cut.
    let is_aligned = cast.is_none_or(|it| recipe.start.is_multiple_of(it.stored_width()));
    if len > MAX_UNSTREAMED && recipe.stream_filter().is_some() && is_aligned {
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
