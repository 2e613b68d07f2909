//! Reads a component from start to end in bounded memory.

use std::io::Read;

use super::execute::expect_end;
use super::{Engine, PartId, Target};
use crate::codec::{self, Encoding, zstd_fault};
use crate::platform::Arena;
use crate::source::Section;
use crate::{Error, Result};

const PIECE_LEN: u64 = 32 << 20;

impl Engine<'_> {
    /// Hands over the bytes in order. A checksum mismatch may only show after the last piece.
    pub(crate) fn for_each_piece<E: From<Error>>(
        self,
        part: PartId,
        mut visit: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let component = self.component(part);
        let piece_len = match component.recipe().filter(|recipe| !recipe.is_in_order()) {
            Some(recipe) => self.gather_len(part, recipe, PIECE_LEN),
            None => PIECE_LEN,
        };
        let mut buffer = Arena::new(piece_len.min(component.size), self.options.huge_pages)
            .map_err(|error| self.locate(part, error))?;
        if component.size <= piece_len {
            self.fill(&mut [Target {
                part,
                start: 0,
                out: &mut buffer,
            }])?;
            return visit(&buffer);
        }

        let digest = component.digest.as_ref().filter(|_| self.options.verify);
        let of_result = component.digest_of_decoded() || component.is_viewable();
        let mut hasher = digest.filter(|_| of_result).map(|digest| digest.hasher());
        if digest.is_some() && !of_result {
            self.check_stored(part)?;
        }
        let mut stream = self.unseekable_zstd(part)?;
        for start in (0..component.size).step_by(piece_len as usize) {
            let out = &mut buffer[..(component.size - start).min(piece_len) as usize];
            match &mut stream {
                Some(stream) => stream
                    .read_exact(out)
                    .map_err(|error| self.locate(part, zstd_fault(error)))?,
                None => self.fill(&mut [Target { part, start, out }])?,
            }
            hasher.iter_mut().for_each(|hasher| hasher.update(out));
            visit(out)?;
        }
        stream
            .map_or(Ok(()), expect_end)
            .map_err(|fault| self.locate(part, fault))?;
        Ok(hasher.map_or(Ok(()), |hasher| self.compare(part, hasher.finish()))?)
    }

    /// One decoder for the whole of a blob that would otherwise be decoded again for every piece.
    fn unseekable_zstd(&self, part: PartId) -> Result<Option<impl Read>> {
        let component = self.component(part);
        let plain = component.encoding == Encoding::Zstd && component.recipe().is_none();
        if !plain
            || self
                .frames(part)
                .map_err(|fault| self.locate(part, fault))?
                .is_some()
        {
            return Ok(None);
        }
        let extent = component.extent;
        let stored = Section {
            source: self.source(extent.file),
            range: extent.offset..extent.end(),
        };
        codec::zstd_stream(stored)
            .map(Some)
            .map_err(|error| self.locate(part, error))
    }
}
