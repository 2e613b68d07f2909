//! Runs a batch from a source with latency: one request, whose bytes are placed as they arrive.

use std::io::{self, Read};

use super::Engine;
use super::decode::Decoding;
use super::execute::{Report, Staging, stored_len};
use super::piece::Piece;
use crate::Result;
use crate::source::SuppliedFile;

/// How often the progress is told.
const REPORT_LEN: u64 = 2 << 20;

impl Engine<'_> {
    pub(super) fn download(
        self,
        file: &SuppliedFile,
        mut pieces: &mut [Piece],
        staging: &mut Staging,
        decoding: &mut Decoding,
        report: &Report,
    ) -> Result<()> {
        let (number, part, mut at) = (pieces[0].file, pieces[0].part, pieces[0].offset);
        let failed = |error: io::Error| self.locate_in(number, part, error);
        let mut body = file
            .stream(at, stored_len(pieces), &self.options.progress)
            .map_err(failed)?;
        let mut done = 0;
        while !pieces.is_empty() {
            let (group, rest) = pieces.split_at_mut(overlapping(pieces));
            let (start, len) = (group[0].offset, stored_len(group));
            io::copy(&mut body.by_ref().take(start - at), &mut io::sink()).map_err(failed)?;
            done += match &mut *group {
                [piece] if piece.is_copy() => {
                    body.read_exact(piece.run_mut()).map_err(failed)?;
                    self.note_crcs(number, start, piece.run())?;
                    len
                }
                group => {
                    let staged = staging.get(len).map_err(failed)?;
                    body.read_exact(staged).map_err(failed)?;
                    self.unstage(group, staged, decoding)?
                }
            };
            (at, pieces) = (start + len, rest);
            if done >= REPORT_LEN || pieces.is_empty() {
                self.advance(std::mem::take(&mut done), report)?;
            }
        }
        Ok(())
    }
}

/// How many leading pieces share bytes, and so have to be held together.
fn overlapping(pieces: &[Piece]) -> usize {
    let mut end = pieces[0].end();
    let joins = |next: &&Piece| {
        let shares = next.offset < end;
        end = end.max(next.end());
        shares
    };
    1 + pieces[1..].iter().take_while(joins).count()
}
