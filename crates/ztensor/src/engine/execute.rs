//! Reads batches and puts their bytes in place.

use std::fs::File;
use std::io::{self, IoSliceMut};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::Receiver;

use super::batch::{Batch, CRC_LEN, DIRECT_LEN, MAX_GAP, Schedule, Tuning};
use super::decode::Decoding;
use super::pick::Run;
use super::piece::{Coding, Out, Piece};
use super::prefetch::Copying;
use super::{Engine, direct};
use crate::Result;
use crate::platform::{self, Arena, BLOCK};
use crate::source::LocalFile;

/// With a gap before each, this stays within the 1024 buffers that one call takes.
const MAX_PIECES_PER_CALL: usize = 512;
/// Beyond this, staging lies in huge pages: a direct read into many small ones is far slower.
const SMALL_STAGING: u64 = 64 << 10;

/// A shorter gap in a slice is copied out of the page cache quicker than another call is made.
const MIN_DISTANT_GAP: u64 = 8 << 10;
/// With shorter runs or gaps than this, a slice is read whole and picked out of a buffer.
const MIN_SCATTERED: u64 = 512;
/// The gaps between this many runs stay in a core's own cache.
const MAX_RUNS_PER_CALL: usize = 64;

/// What one thread reuses from batch to batch.
#[derive(Default)]
struct Scratch {
    staging: Staging,
    decoding: Decoding,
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

/// What the threads of one load have to tell.
#[derive(Default)]
pub(super) struct Report {
    /// Bytes that are in place.
    pub(super) done: AtomicU64,
}

enum Job<'b, 'p, 't> {
    /// Keeps one thread idle until the others need its help. While the disk is the limit, a core
    /// that copies needlessly takes time from whatever serves the disk.
    Reserve(Receiver<()>),
    Turn(&'b mut [Batch<'p, 't>]),
}

impl Engine<'_> {
    /// Fills every piece.
    pub(super) fn execute(self, pieces: &mut [Piece], tuning: Tuning) -> Result<Report> {
        let Schedule {
            mut batches,
            threads,
            ahead,
            has_reserve,
        } = self.schedule(pieces, tuning);
        let turns = batches.chunk_by_mut(|_, next| next.follows).map(Job::Turn);
        let (report, copying) = (Report::default(), Copying::default());
        self.while_fetching(ahead, &copying, |help_wanted| {
            let reserve = help_wanted.filter(|_| has_reserve).map(Job::Reserve);
            let jobs = reserve.into_iter().chain(turns).collect();
            self.for_each(jobs, threads, |engine, scratch, job| match job {
                Job::Reserve(help_wanted) => {
                    let _ = help_wanted.recv();
                    Ok(())
                }
                Job::Turn(turn) => {
                    let result = turn.iter_mut().try_for_each(|batch| {
                        engine.options.progress.check()?;
                        if batch.fetches {
                            copying.taken.fetch_add(stored_len(batch.pieces), Relaxed);
                        }
                        engine.run_batch(batch, scratch, &report)
                    });
                    // The load cannot return while its reserve waits for the fetching to end.
                    result.inspect_err(|_| copying.has_ended.store(true, Relaxed))
                }
            })
        })?;
        Ok(report)
    }

    pub(super) fn advance(self, bytes: u64, report: &Report) -> Result<()> {
        report.done.fetch_add(bytes, Relaxed);
        self.options.progress.advance(bytes)
    }

    fn run_batch(self, batch: &mut Batch, scratch: &mut Scratch, report: &Report) -> Result<()> {
        let (pieces, direct) = (&mut *batch.pieces, batch.direct);
        if pieces[0].is_stream() {
            return self.stream(pieces, &mut scratch.staging, report);
        }
        if let Some(file) = self.files.remote(pieces[0].file) {
            let Scratch { staging, decoding } = scratch;
            return self.download(file, pieces, staging, decoding, report);
        }
        let local = self.files.local(pieces[0].file);
        let apart = pieces.windows(2).all(|it| it[0].end() <= it[1].offset);
        let only_copies = apart && pieces.iter().all(Piece::is_copy);
        if let Some(Ok(mapping)) = local.filter(|_| batch.fetches).map(LocalFile::mapping) {
            let start = pieces[0].offset as usize;
            mapping.fetch(start..start + stored_len(pieces) as usize);
        }
        let wants_crc = |it: &Piece| !it.is_copy() && self.wants_crc(it.extent(), it.has_gaps());
        let done = match local {
            Some(file) if only_copies => {
                self.copy_in_place(file, pieces, direct, &mut scratch.staging)?
            }
            Some(file)
                if apart && !direct && suit_scattering(pieces) && !pieces.iter().any(wants_crc) =>
            {
                let (staging, mut done) = (&mut scratch.staging, 0);
                for alike in pieces.chunk_by_mut(|a, b| a.is_copy() == b.is_copy()) {
                    done += match alike[0].is_copy() {
                        true => self.copy_in_place(file, alike, false, staging)?,
                        false => self.read_runs(file, alike, staging)?,
                    };
                }
                done
            }
            None if only_copies && are_worth_a_read_each(pieces) => {
                for piece in &mut *pieces {
                    self.read(piece.file, piece.offset, piece.run_mut())
                        .map_err(|error| self.locate_in(piece.file, piece.part, error))?;
                }
                self.note_filled(pieces)?;
                pieces.iter().map(|piece| piece.len).sum()
            }
            _ => {
                let Scratch { staging, decoding } = scratch;
                let staged = self
                    .stage(pieces, direct, staging)
                    .map_err(|error| self.locate_in(pieces[0].file, pieces[0].part, error))?;
                self.unstage(pieces, staged, decoding)?
            }
        };
        self.advance(done, report)
    }

    fn note_filled(self, pieces: &[Piece]) -> Result<()> {
        (pieces.iter()).try_for_each(|it| self.note_crcs(it.file, it.offset, it.run()))
    }

    /// Reads straight into the tensors' memory. Gives how many bytes that was.
    fn copy_in_place(
        self,
        file: &LocalFile,
        mut pieces: &mut [Piece],
        direct: bool,
        staging: &mut Staging,
    ) -> Result<u64> {
        let progress = &self.options.progress;
        let done = pieces.iter().map(|piece| piece.len).sum();
        // Some file systems take the flag and then refuse the read. A real error shows again below.
        if direct
            && let Some(handle) = file.direct()
            && direct::read(handle, pieces, staging).is_ok()
            && file.check_version(handle).is_ok()
        {
            progress.count_request(stored_len(pieces), true);
            return self.note_filled(pieces).map(|()| done);
        }
        while let Some(first) = pieces.first() {
            let (part, number, start) = (first.part, first.file, first.offset);
            let fits =
                |piece: &&Piece| self.partial_crcs.is_none() || piece.end() - start <= CRC_LEN;
            let count = pieces
                .iter()
                .take(MAX_PIECES_PER_CALL)
                .take_while(fits)
                .count();
            let (call, rest) = pieces.split_at_mut(count.max(1));
            progress.count_request(stored_len(call), false);
            file.read(|handle| scatter(handle, call, staging))
                .map_err(|error| self.locate_in(number, part, error))?;
            self.note_filled(call)?;
            pieces = rest;
        }
        Ok(done)
    }

    /// Reads the runs of slices straight into place. Long gaps never leave the page cache, and
    /// short ones land in `staging`.
    fn read_runs(self, file: &LocalFile, pieces: &[Piece], staging: &mut Staging) -> Result<u64> {
        let are_near = |a: &Run, b: &Run| {
            let gap = b.from.checked_sub(a.end());
            gap.is_some_and(|gap| gap < MIN_DISTANT_GAP) && a.to.end <= b.to.start
        };
        let read_all = |handle: &File| {
            // Small reads that skip get no read-ahead. A failure shows again in the reads.
            let _ = platform::prefetch(handle, pieces[0].offset, stored_len(pieces));
            let mut done = 0;
            for piece in pieces {
                let Out::Pick(pick) = &piece.out else {
                    continue;
                };
                let (runs, mut band) =
                    (pick.runs(piece.start..piece.start + piece.len), pick.lock());
                for call in runs
                    .chunk_by(are_near)
                    .flat_map(|it| it.chunks(MAX_RUNS_PER_CALL))
                {
                    let offset = piece.offset + (call[0].from - piece.start);
                    let len = scatter_runs(handle, offset, call, &mut band, staging)?;
                    self.options.progress.count_request(len, false);
                }
                done += runs.iter().map(|run| run.to.len() as u64).sum::<u64>();
            }
            Ok(done)
        };
        file.read(read_all)
            .map_err(|error| self.locate_in(pieces[0].file, pieces[0].part, error))
    }

    /// Reads a batch into the thread's buffer.
    fn stage<'s>(
        self,
        pieces: &[Piece],
        direct: bool,
        staging: &'s mut Staging,
    ) -> io::Result<&'s [u8]> {
        let (file, start, len) = (pieces[0].file, pieces[0].offset, stored_len(pieces));
        let lead = start as usize % BLOCK;
        let blocks = staging.get((lead as u64 + len).next_multiple_of(BLOCK as u64))?;
        let needed = lead + len as usize;
        if direct
            && let Some(handle) = self.files.local(file).and_then(LocalFile::direct)
            && platform::read_at_least(handle, start - lead as u64, blocks, needed).is_ok()
            && (self.files.local(file)).is_some_and(|it| it.check_version(handle).is_ok())
        {
            self.options.progress.count_request(len, true);
        } else {
            self.read(file, start, &mut blocks[lead..needed])?;
        }
        Ok(&blocks[lead..needed])
    }
}

/// From the first piece's start to the furthest end.
pub(super) fn stored_len(pieces: &[Piece]) -> u64 {
    pieces.iter().map(Piece::end).fold(0, u64::max) - pieces[0].offset
}

/// Whether reading each piece in place beats one read and a copy, where nothing can scatter.
fn are_worth_a_read_each(pieces: &[Piece]) -> bool {
    pieces.len() == 1 || stored_len(pieces) / pieces.len() as u64 > MAX_GAP
}

/// Whether these are copies, and slices whose runs are better read in place than picked out of a buffer.
fn suit_scattering(pieces: &[Piece]) -> bool {
    let suits = |piece: &Piece| match (piece.coding, &piece.out) {
        (Coding::Plain, Out::Pick(pick)) => {
            let gap = pick.least_gap();
            gap >= MIN_DISTANT_GAP || gap.min(pick.run_len() as u64) >= MIN_SCATTERED
        }
        _ => piece.is_copy(),
    };
    stored_len(pieces) / pieces.len() as u64 > MAX_GAP && pieces.iter().all(suits)
}

/// One call for `runs`, which ascend in the file from `offset` and in `band`. Gives its length.
fn scatter_runs(
    file: &File,
    offset: u64,
    runs: &[Run],
    mut band: &mut [u8],
    staging: &mut Staging,
) -> io::Result<u64> {
    let mut gaps = staging.get(runs.windows(2).map(|it| it[1].from - it[0].end()).sum())?;
    let mut buffers = Vec::with_capacity(2 * runs.len());
    let (mut from, mut to) = (runs[0].from, 0);
    for run in runs {
        let gap = gaps.split_off_mut(..(run.from - from) as usize);
        buffers.extend(gap.filter(|gap| !gap.is_empty()).map(IoSliceMut::new));
        let (passed, rest) = band.split_at_mut(run.to.end - to);
        buffers.push(IoSliceMut::new(&mut passed[run.to.start - to..]));
        (from, to, band) = (run.end(), run.to.end, rest);
    }
    let len = from - runs[0].from;
    platform::read_vectored_at(file, offset, &mut buffers, len as usize).map(|()| len)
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
        buffers.push(IoSliceMut::new(piece.run_mut()));
    }
    platform::read_vectored_at(file, start, &mut buffers, (at - start) as usize)
}
