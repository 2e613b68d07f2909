//! Reads batches and puts their bytes in place.

use std::fs::File;
use std::io::{self, IoSliceMut, Read};
use std::sync::Mutex;

use super::batch::{Batch, DIRECT_LEN};
use super::plan::{CRC_LEN, Piece, Step};
use super::verify::PartialCrc;
use super::{Engine, direct};
use crate::Result;
use crate::codec::{self, Decoder, zstd_fault};
use crate::fault::{Fault, Outcome};
use crate::platform::{self, Arena, BLOCK};
use crate::source::Section;

/// With a gap before each, this stays within the 1024 buffers that one call takes.
const MAX_PIECES_PER_CALL: usize = 512;
/// Beyond this, staging lies in huge pages: a direct read into many small ones is far slower.
const SMALL_STAGING: u64 = 64 << 10;

/// What one thread reuses from batch to batch.
#[derive(Default)]
pub(super) struct Scratch {
    staging: Staging,
    frame: Vec<u8>,
    decoder: Decoder,
}

#[derive(Default)]
pub(super) struct Staging(Arena);

impl Staging {
    pub(super) fn get(&mut self, len: u64) -> io::Result<&mut [u8]> {
        if (self.0.len() as u64) < len {
            self.0 = Arena::default();
            // Batches differ in size, and growing for each would fault in new memory each time.
            let roomy = if len > SMALL_STAGING {
                len.max(DIRECT_LEN + 2 * BLOCK as u64)
            } else {
                len
            };
            self.0 = Arena::new(roomy, true)?;
        }
        Ok(&mut self.0[..len as usize])
    }
}

impl Engine<'_> {
    /// Fills every piece. Returns the CRCs of those that are only part of a checksummed component.
    pub(super) fn execute(self, pieces: &mut [Piece]) -> Result<Vec<PartialCrc>> {
        let (batches, threads) = self.batches(pieces);
        let all_crcs = Mutex::new(Vec::new());
        self.for_each(batches, threads, |engine, scratch, batch| {
            let mut crcs = Vec::new();
            engine.run_batch(batch, scratch, &mut crcs)?;
            all_crcs
                .lock()
                .expect("appending does not panic")
                .append(&mut crcs);
            Ok(())
        })?;
        Ok(all_crcs.into_inner().expect("appending does not panic"))
    }

    fn run_batch(
        self,
        batch: Batch,
        scratch: &mut Scratch,
        crcs: &mut Vec<PartialCrc>,
    ) -> Result<()> {
        let Batch { pieces, direct } = batch;
        let part = pieces[0].part;
        let failed = |fault: Fault| self.explain(part, fault);
        let step = pieces[0].step;
        match step {
            Step::Stream { start } => self.stream_zstd(&mut pieces[0], start, crcs),
            Step::Gather { start } => self
                .gather(part, start, pieces[0].out, &mut scratch.staging)
                .map_err(failed),
            _ if pieces.iter().any(|piece| piece.step != Step::Copy) => {
                self.copy_staged(pieces, direct, scratch, crcs)
            }
            // Some file systems take the flag and then refuse the read. A real error shows again below.
            _ if self
                .direct_handle(pieces[0].file, direct)
                .is_some_and(|file| direct::read(file, pieces, &mut scratch.staging).is_ok()) =>
            {
                self.note_crcs(pieces, crcs)
            }
            _ => self.copy_in_place(pieces, &mut scratch.staging, crcs),
        }
    }

    fn direct_handle(&self, file: u32, wanted: bool) -> Option<&File> {
        self.files.local(file).filter(|_| wanted)?.direct()
    }

    fn note_crcs(self, filled: &[Piece], crcs: &mut Vec<PartialCrc>) -> Result<()> {
        filled
            .iter()
            .filter(|piece| piece.crc)
            .try_for_each(|piece| self.note_crc(piece, codec::crc32c(piece.out), crcs))
    }

    /// Reads straight into the tensors' memory.
    fn copy_in_place(
        self,
        mut pieces: &mut [Piece],
        staging: &mut Staging,
        crcs: &mut Vec<PartialCrc>,
    ) -> Result<()> {
        while let Some(first) = pieces.first() {
            let (part, file, start) = (first.part, first.file, first.offset);
            let fits = |piece: &&Piece| !piece.crc || piece.end() - start <= CRC_LEN as u64;
            let count = pieces
                .iter()
                .take(MAX_PIECES_PER_CALL)
                .take_while(fits)
                .count();
            let (call, rest) = pieces.split_at_mut(count.max(1));
            let read = match self.files.local(file) {
                Some(file) => file.with_handle(|handle| scatter(handle, call, staging)),
                None => call
                    .iter_mut()
                    .try_for_each(|piece| self.source(file).read_exact_at(piece.offset, piece.out)),
            };
            read.map_err(|error| self.locate(part, error))?;
            self.note_crcs(call, crcs)?;
            pieces = rest;
        }
        Ok(())
    }

    /// Reads into the thread's buffer, and copies or decodes from there.
    fn copy_staged(
        self,
        pieces: &mut [Piece],
        direct: bool,
        scratch: &mut Scratch,
        crcs: &mut Vec<PartialCrc>,
    ) -> Result<()> {
        let Scratch {
            staging,
            frame,
            decoder,
        } = scratch;
        let (first, end) = (&pieces[0], pieces[pieces.len() - 1].end());
        let start = first.offset;
        let staged = self
            .stage(first.file, start, end, direct, staging)
            .map_err(|error| self.locate(first.part, error))?;
        for piece in pieces {
            let stored = &staged[(piece.offset - start) as usize..][..piece.len as usize];
            if piece.crc {
                self.note_crc(piece, codec::crc32c(stored), crcs)?;
            }
            self.decode(piece, stored, frame, decoder)
                .map_err(|fault| self.explain(piece.part, fault))?;
        }
        Ok(())
    }

    fn stage(
        self,
        file: u32,
        start: u64,
        end: u64,
        direct: bool,
        staging: &mut Staging,
    ) -> io::Result<&[u8]> {
        let lead = start as usize % BLOCK;
        let needed = lead as u64 + (end - start);
        let blocks = staging.get(needed.next_multiple_of(BLOCK as u64))?;
        let handle = self.direct_handle(file, direct);
        let read_direct = |handle| {
            platform::read_at_least(handle, start - lead as u64, blocks, needed as usize).is_ok()
        };
        if !handle.is_some_and(read_direct) {
            self.source(file)
                .read_exact_at(start, &mut blocks[lead..needed as usize])?;
        }
        Ok(&blocks[lead..needed as usize])
    }

    fn decode(
        self,
        piece: &mut Piece,
        stored: &[u8],
        frame: &mut Vec<u8>,
        decoder: &mut Decoder,
    ) -> Outcome<()> {
        let encoding = || self.component(piece.part).encoding;
        let simd = self.options.simd;
        match piece.step {
            Step::Copy => piece.out.copy_from_slice(stored),
            Step::Blob => decoder.blob(encoding(), simd, stored, piece.out)?,
            Step::Frame { decoded_len, .. } if decoded_len as usize == piece.out.len() => {
                decoder.frame(encoding(), simd, stored, piece.out)?;
            }
            Step::Frame { skip, decoded_len } => {
                frame.resize(decoded_len as usize, 0);
                decoder.frame(encoding(), simd, stored, frame)?;
                piece
                    .out
                    .copy_from_slice(&frame[skip as usize..][..piece.out.len()]);
            }
            Step::Discard | Step::Stream { .. } | Step::Gather { .. } => {}
        }
        Ok(())
    }

    fn stream_zstd(self, piece: &mut Piece, start: u64, crcs: &mut Vec<PartialCrc>) -> Result<()> {
        let to_the_end = start + piece.out.len() as u64 == self.component(piece.part).size;
        let section = Section {
            source: self.source(piece.file),
            range: piece.offset..piece.end(),
        };
        let mut stored = CrcReader {
            section,
            crc: piece.crc.then_some(0),
        };
        let mut decode = || -> Outcome<()> {
            let mut decoded = codec::zstd_stream(&mut stored)?;
            io::copy(&mut decoded.by_ref().take(start), &mut io::sink()).map_err(zstd_fault)?;
            decoded.read_exact(piece.out).map_err(zstd_fault)?;
            if to_the_end {
                expect_end(decoded)
            } else {
                Ok(())
            }
        };
        decode().map_err(|fault| self.explain(piece.part, fault))?;
        stored
            .crc
            .map_or(Ok(()), |crc| self.note_crc(piece, crc, crcs))
    }
}

/// One call for many tensors. The padding between them lands in `staging`.
fn scatter(file: &File, pieces: &mut [Piece], staging: &mut Staging) -> io::Result<()> {
    let start = pieces[0].offset;
    let mut padding = staging.get(
        pieces
            .windows(2)
            .map(|pair| pair[1].offset - pair[0].end())
            .sum(),
    )?;
    let mut buffers = Vec::with_capacity(2 * pieces.len());
    let mut at = start;
    for piece in pieces {
        let gap = padding.split_off_mut(..(piece.offset - at) as usize);
        buffers.extend(gap.filter(|gap| !gap.is_empty()).map(IoSliceMut::new));
        at = piece.end();
        buffers.push(IoSliceMut::new(piece.out));
    }
    platform::read_vectored_at(file, start, &mut buffers, (at - start) as usize)
}

pub(super) fn expect_end(mut decoded: impl Read) -> Outcome<()> {
    match decoded.read(&mut [0]).map_err(zstd_fault)? {
        0 => Ok(()),
        _ => Err(Fault::malformed(
            "its zstd data decodes to more bytes than its shape holds",
        )),
    }
}

struct CrcReader<'a> {
    section: Section<'a>,
    crc: Option<u32>,
}

impl Read for CrcReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.section.read(buffer)?;
        self.crc = self
            .crc
            .map(|crc| codec::crc32c_extend(crc, &buffer[..len]));
        Ok(len)
    }
}
