//! Reads a component from start to end in bounded memory.

use super::check::{is_of_result, needs_hashing};
use super::execute::Stream;
use super::{Backlog, Engine, PartId, Selection, Target, fixup};
use crate::catalog::Arrangement;
use crate::codec::Encoding;
use crate::fault::Outcome;
use crate::platform::Arena;
use crate::{Error, Result};

const PIECE_LEN: u64 = 32 << 20;
/// Each piece of a transposed tensor passes over all of its storage, so it gets only this many.
const MAX_PASSES: u64 = 8;

impl<'a> Engine<'a> {
    /// Hands over the bytes in order. A checksum mismatch may only show after the last piece.
    pub(crate) fn for_each_piece<E: From<Error>>(
        self,
        part: PartId,
        mut visit: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        if self.catalog.object(part.object as usize).is_dense()
            && let Some(bytes) = self.take_ahead(part.object, Backlog::Fixed)?
        {
            return visit(&bytes);
        }
        if self.component(part).size <= self.piece_len(part) {
            return self.visit_pieces(part, visit);
        }
        self.checking_crcs(|engine| engine.visit_pieces(part, visit))
    }

    fn visit_pieces<E: From<Error>>(
        self,
        part: PartId,
        mut visit: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let component = self.component(part);
        let piece_len = self.piece_len(part);
        let mut buffer = Arena::new(piece_len.min(component.size), self.options.huge_pages)
            .map_err(|error| self.locate(part, error))?;
        let fill = |start: u64, out: &mut [u8]| {
            self.fill(&mut [Target {
                part,
                selection: Selection::From(start),
                out: out.into(),
            }])
        };
        if component.size <= piece_len {
            fill(0, &mut buffer)?;
            return visit(&buffer);
        }

        let digest = component
            .digest
            .as_ref()
            .filter(|_| self.options.verify && needs_hashing(component));
        let of_result = is_of_result(component);
        let mut hasher = digest.filter(|_| of_result).map(|digest| digest.hasher());
        if digest.is_some() && !of_result {
            self.check_stored(part)?;
        }
        let located = |fault| self.locate(part, fault);
        let mut stream = self.one_stream(part).map_err(located)?;
        for start in (0..component.size).step_by(piece_len as usize) {
            let out = &mut buffer[..(component.size - start).min(piece_len) as usize];
            match &mut stream {
                Some(stream) => {
                    self.options.progress.expect(out.len() as u64);
                    self.read_stream(stream, part, out).map_err(located)?;
                    fixup::apply(component, out);
                    self.options.progress.advance(out.len() as u64)?;
                }
                None => fill(start, out)?,
            }
            hasher.iter_mut().for_each(|hasher| hasher.update(out));
            visit(out)?;
        }
        stream
            .map_or(Ok(()), |it| it.finish(|_| ()))
            .map_err(located)?;
        Ok(hasher.map_or(Ok(()), |hasher| self.compare(part, hasher.finish()))?)
    }

    fn read_stream(self, stream: &mut Stream, part: PartId, out: &mut [u8]) -> Outcome<()> {
        let Some(cast) = self.cast(part) else {
            return stream.read(out);
        };
        let mut stored = Arena::new(cast.stored_len(out.len() as u64), self.options.huge_pages)?;
        stream.read(&mut stored)?;
        cast.apply(&stored, out)
    }

    /// About [`PIECE_LEN`] bytes of the result, such that making them repeats little work.
    fn piece_len(self, part: PartId) -> u64 {
        let size = self.component(part).size;
        let Some(recipe) = self.component(part).recipe().filter(|_| size > PIECE_LEN) else {
            return PIECE_LEN;
        };
        let row_len = self.row_len(part);
        let few_passes = PIECE_LEN.max(size.div_ceil(MAX_PASSES));
        match &recipe.arrangement {
            Arrangement::Chunked(chunks) => {
                PIECE_LEN.next_multiple_of(row_len * chunks.shape[0].min(self.shape(part)[0]))
            }
            _ if !recipe.filters.is_empty() && recipe.stream_filter().is_none() => size,
            Arrangement::RowMajor | Arrangement::Literal(_) => PIECE_LEN,
            // Each row has its own stretch of the storage, as in a slice of columns.
            Arrangement::Strided(strides)
                if recipe.filters.is_empty() && strides.iter().max() == strides.first() =>
            {
                PIECE_LEN.next_multiple_of(row_len)
            }
            Arrangement::Tiled(tiles) if tiles.iter().all(|tile| tile.strides.is_none()) => {
                PIECE_LEN.next_multiple_of(row_len)
            }
            _ if !recipe.filters.is_empty() => size,
            _ => few_passes.next_multiple_of(row_len),
        }
    }

    /// One decoder for all of the data, where it would otherwise start again for every piece.
    fn one_stream(self, part: PartId) -> Outcome<Option<Stream<'a>>> {
        let component = self.component(part);
        let (recipe, start, len) = match component.recipe() {
            None if component.encoding == Encoding::Zstd && self.frames(part)?.is_none() => {
                (None, 0, component.decoded_len())
            }
            Some(recipe)
                if recipe.stream_filter().is_some()
                    && matches!(recipe.arrangement, Arrangement::RowMajor) =>
            {
                (Some(recipe), recipe.start, recipe.decoded_len)
            }
            _ => return Ok(None),
        };
        let mut stream = self.open_stream(component.extent, recipe, len)?;
        stream.pass(start, |_| ())?;
        Ok(Some(stream))
    }
}
