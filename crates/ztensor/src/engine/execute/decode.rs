//! Decodes a batch that was read into a buffer.

use std::borrow::Cow;
use std::io;

use super::batch::IN_CPU_CACHE;
use super::staging::{Decoding, Scratch};
use crate::engine::Engine;
use crate::engine::plan::{Coding, Piece, overlapping, stored_len};
use crate::fault::Outcome;
use crate::{Result, platform};

impl Engine<'_> {
    /// Reads pieces into the thread's buffer, a few at a time, and puts them in place from there.
    pub(super) fn read_staged(
        self,
        mut pieces: &mut [Piece],
        scratch: &mut Scratch,
        read: &dyn Fn(u64, &mut [u8]) -> io::Result<()>,
    ) -> Result<u64> {
        let mut done = 0;
        while !pieces.is_empty() {
            let (group, rest) = pieces.split_at_mut(overlapping(pieces, IN_CPU_CACHE));
            let failed = |error| self.locate_in(group[0].file, group[0].part, error);
            let staged = scratch.staging.get(stored_len(group)).map_err(failed)?;
            read(group[0].offset, staged).map_err(failed)?;
            done += self.unstage(group, staged, &mut scratch.decoding)?;
            pieces = rest;
        }
        Ok(done)
    }

    /// Copies or decodes the pieces out of `staged`. Gives the bytes that it put in place.
    pub(crate) fn unstage(
        self,
        pieces: &mut [Piece],
        staged: &[u8],
        decoding: &mut Decoding,
    ) -> Result<u64> {
        let (start, mut noted, mut done) = (pieces[0].offset, 0, 0);
        for sharing in pieces.chunk_by_mut(Piece::shares_decoding) {
            let first = &sharing[0];
            let (file, part) = (first.file, first.part);
            let stored = &staged[(first.offset - start) as usize..][..first.len as usize];
            // Pieces that overlap are noted once, as far as they reach.
            let fresh = noted.max(first.offset)..first.end();
            if !fresh.is_empty() {
                self.note_crcs(
                    file,
                    fresh.start,
                    &stored[(fresh.start - first.offset) as usize..],
                )?;
                noted = fresh.end;
            }
            done += self
                .decode(sharing, stored, decoding)
                .map_err(|fault| self.explain(file, part, fault))?;
        }
        Ok(done)
    }

    /// Decodes `stored` once for all the pieces.
    fn decode(self, sharing: &mut [Piece], stored: &[u8], decoding: &mut Decoding) -> Outcome<u64> {
        let (coding, len) = (sharing[0].coding, sharing[0].decoded_len());
        if !matches!(coding, Coding::Plain) {
            self.options.progress.count_decoded(len);
        }
        let Decoding { decoder, frame } = decoding;
        let simd = self.options.simd;
        let mut decode_into = |out: &mut [u8]| match coding {
            Coding::Frame(encoding, _) => decoder.frame(encoding, simd, stored, out),
            Coding::Blob(encoding, _) => decoder.blob(encoding, simd, stored, out),
            _ => unreachable!("only frames and blobs have a decoder"),
        };
        let decoded = match (coding, &mut *sharing) {
            (Coding::Plain, _) => Cow::Borrowed(stored),
            (
                Coding::Filtered {
                    recipe, skipped, ..
                },
                _,
            ) => recipe.undo_filters(stored, skipped, len)?,
            (_, [only]) if only.run().len() as u64 == len => {
                return decode_into(only.run_mut()).map(|()| len);
            }
            _ => {
                if (frame.len() as u64) < len {
                    *frame = platform::zeroed_vec(len)?;
                }
                decode_into(&mut frame[..len as usize])?;
                Cow::Borrowed(&frame[..len as usize])
            }
        };
        let take = |piece: &mut Piece| piece.out.take(piece.start, &decoded);
        sharing.iter_mut().map(take).sum()
    }
}
