//! Runs a batch from a source with latency: one request, whose bytes are placed as they arrive.

use std::io::{self, Read};

use super::staging::Scratch;
use crate::Result;
use crate::engine::Engine;
use crate::engine::plan::{Piece, overlapping, stored_len};
use crate::platform::Pages;
use crate::source::SuppliedFile;

/// How often the progress is told.
const REPORT_LEN: u64 = 2 << 20;

impl Engine<'_> {
    pub(crate) fn download(
        self,
        file: &SuppliedFile,
        mut pieces: &mut [Piece],
        pages: &Pages,
        scratch: &mut Scratch,
        report: &dyn Fn(u64) -> Result<()>,
    ) -> Result<()> {
        let (number, part, mut at) = (pieces[0].file, pieces[0].part, pieces[0].offset);
        let failed = |error: io::Error| self.locate_in(number, part, error);
        let mut body = file
            .stream(at, stored_len(pieces), &self.options.progress)
            .map_err(failed)?;
        let mut done = 0;
        while !pieces.is_empty() {
            let (group, rest) = pieces.split_at_mut(overlapping(pieces, 0));
            group.iter_mut().for_each(|piece| piece.touch(pages));
            let (start, len) = (group[0].offset, stored_len(group));
            io::copy(&mut body.by_ref().take(start - at), &mut io::sink()).map_err(failed)?;
            done += match &mut *group {
                [piece] if piece.is_copy() => {
                    body.read_exact(piece.run_mut()).map_err(failed)?;
                    self.note_crcs(number, start, piece.run())?;
                    len
                }
                group => {
                    let staged = scratch.staging.get(len).map_err(failed)?;
                    body.read_exact(staged).map_err(failed)?;
                    self.unstage(group, staged, &mut scratch.decoding)?
                }
            };
            (at, pieces) = (start + len, rest);
            if done >= REPORT_LEN || pieces.is_empty() {
                report(std::mem::take(&mut done))?;
            }
        }
        Ok(())
    }
}
