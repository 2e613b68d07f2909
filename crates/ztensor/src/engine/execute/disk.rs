//! Runs a batch from a file on this machine.

use std::fs::File;
use std::io::{self, IoSliceMut};

use crossbeam_channel::{Receiver, Sender};

use super::batch::{Batch, IN_CPU_CACHE, MAX_GAP};
use super::direct;
use super::route::Route;
use super::staging::{Scratch, Staging};
use crate::Result;
use crate::engine::Engine;
use crate::engine::plan::{Coding, Out, Piece, Run, stored_len};
use crate::platform::{self, BLOCK, Pages};
use crate::source::LocalFile;

/// With a gap before each, this stays within the 1024 buffers that one call takes.
const MAX_PIECES_PER_CALL: usize = 512;
/// A shorter gap in a slice is copied out of the page cache quicker than another call is made.
const MIN_DISTANT_GAP: u64 = 8 << 10;
/// With shorter runs or gaps than this, a slice is read whole and picked out of a buffer.
const MIN_SCATTERED: u64 = 512;
/// The gaps between this many runs stay in a core's own cache.
const MAX_RUNS_PER_CALL: usize = 64;

/// What the threads of one load share.
pub(super) struct Disk<'a> {
    /// `None` if everything is cached.
    route: Option<Route>,
    pub(super) pages: &'a Pages,
    /// While huge pages are slow to get, direct reads go by way of a few, which threads take turns at.
    shared_staging: Option<(Sender<Staging>, Receiver<Staging>)>,
}

impl<'a> Disk<'a> {
    pub(super) fn new(route: Option<Route>, pages: &'a Pages) -> Self {
        let shared_staging = route.as_ref().filter(|it| !it.is_mount).map(|_| {
            let (free, taken) = crossbeam_channel::unbounded();
            // Each core copies out of one while the disk fills another.
            (0..2 * platform::cores().max(2)).for_each(|_| drop(free.send(Staging::default())));
            (free, taken)
        });
        Self {
            route,
            pages,
            shared_staging,
        }
    }
}

/// A file, and the thread's own handle to it if it has one.
#[derive(Clone, Copy)]
struct Access<'a>(&'a LocalFile, Option<&'a File>);

impl Access<'_> {
    fn read<T>(self, task: impl FnOnce(&File) -> io::Result<T>) -> io::Result<T> {
        match self {
            Self(file, Some(handle)) => file.read_with(handle, task),
            Self(file, None) => file.read(task),
        }
    }
}

impl Engine<'_> {
    /// Gives the bytes that it put in place.
    pub(super) fn read_disk(
        self,
        file: &LocalFile,
        batch: &mut Batch,
        disk: &Disk,
        scratch: &mut Scratch,
    ) -> Result<u64> {
        let (pieces, number) = (&mut *batch.pieces, batch.file);
        let Some(route) = disk.route.as_ref().filter(|_| batch.is_cold) else {
            return self.read_cached(Access(file, None), pieces, disk.pages, scratch);
        };
        let mut own = std::mem::take(&mut scratch.handle);
        let done = route.observe(stored_len(pieces), || {
            if route.is_direct()
                && let Some(handle) = own.get(file, number, true)
                && let Some(done) =
                    self.read_direct(Access(file, Some(handle)), pieces, disk, scratch)?
            {
                return Ok(done);
            }
            let handle = file.is_kept_open().then(|| own.get(file, number, false));
            self.read_cached(Access(file, handle.flatten()), pieces, disk.pages, scratch)
        });
        scratch.handle = own;
        done
    }

    /// `None` if the read fails, since some file systems take the flag and then refuse the read.
    /// A real error shows again in an ordinary one.
    fn read_direct(
        self,
        access: Access,
        pieces: &mut [Piece],
        disk: &Disk,
        scratch: &mut Scratch,
    ) -> Result<Option<u64>> {
        pieces.iter_mut().for_each(|piece| piece.touch(disk.pages));
        let (start, len) = (pieces[0].offset, stored_len(pieces));
        let shared = disk
            .shared_staging
            .as_ref()
            .filter(|_| disk.pages.are_small());
        if shared.is_none() && are_apart(pieces) && pieces.iter().all(Piece::is_copy) {
            if access
                .read(|it| direct::read(it, pieces, &mut scratch.staging))
                .is_err()
            {
                return Ok(None);
            }
            self.options.progress.count_request(len, true);
            return self.note_filled(pieces).map(Some);
        }
        let mut borrowed =
            shared.map(|(free, taken)| Borrowed(taken.recv().unwrap_or_default(), free));
        let staging = borrowed
            .as_mut()
            .map_or(&mut scratch.staging, |it| &mut it.0);
        let lead = start as usize % BLOCK;
        let needed = lead + len as usize;
        let read = access.read(|handle| {
            let blocks = staging.for_direct_read(needed.next_multiple_of(BLOCK) as u64)?;
            platform::read_at_least(handle, start - lead as u64, blocks, needed)?;
            Ok(&blocks[lead..needed])
        });
        let Ok(staged) = read else {
            return Ok(None);
        };
        self.options.progress.count_request(len, true);
        self.unstage(pieces, staged, &mut scratch.decoding)
            .map(Some)
    }

    fn read_cached(
        self,
        access: Access,
        pieces: &mut [Piece],
        pages: &Pages,
        scratch: &mut Scratch,
    ) -> Result<u64> {
        let wants_crc = |it: &Piece| !it.is_copy() && self.wants_crc(it.extent(), it.has_gaps());
        let are_scattered = || suit_scattering(pieces) && !pieces.iter().any(wants_crc);
        if !(are_apart(pieces) && (pieces.iter().all(Piece::is_copy) || are_scattered())) {
            pieces.iter_mut().for_each(|piece| piece.touch(pages));
            return self.read_staged(pieces, scratch, &|offset, buffer| {
                self.options
                    .progress
                    .count_request(buffer.len() as u64, false);
                access.read(|handle| platform::read_exact_at(handle, offset, buffer))
            });
        }
        let alike = pieces.chunk_by_mut(|a, b| a.is_copy() == b.is_copy());
        let done = alike.map(|alike| match alike[0].is_copy() {
            true => self.copy_in_place(access, alike, pages, &mut scratch.staging),
            false => {
                alike.iter_mut().for_each(|piece| piece.touch(pages));
                self.read_runs(access, alike, &mut scratch.staging)
            }
        });
        done.sum()
    }

    /// For pieces that were read straight into place. Gives their length.
    fn note_filled(self, pieces: &[Piece]) -> Result<u64> {
        let note = |it: &Piece| {
            self.note_crcs(it.file, it.offset, it.run())
                .map(|()| it.len)
        };
        pieces.iter().map(note).sum()
    }

    /// Reads straight into the tensors' memory, and gives how many bytes that was.
    fn copy_in_place(
        self,
        access: Access,
        mut pieces: &mut [Piece],
        pages: &Pages,
        staging: &mut Staging,
    ) -> Result<u64> {
        // A page that was just cleared is still near the processor, and so are bytes for their CRC.
        let call_len = self.partial_crcs.map_or(4 * IN_CPU_CACHE, |_| IN_CPU_CACHE);
        let mut done = 0;
        while let Some(first) = pieces.first() {
            let (part, number, start) = (first.part, first.file, first.offset);
            let fitting = pieces.iter().take_while(|it| it.end() - start <= call_len);
            let (call, rest) =
                pieces.split_at_mut(fitting.take(MAX_PIECES_PER_CALL).count().max(1));
            call.iter_mut().for_each(|piece| piece.touch(pages));
            self.options.progress.count_request(stored_len(call), false);
            (access.read(|handle| scatter(handle, call, staging)))
                .map_err(|error| self.locate_in(number, part, error))?;
            done += self.note_filled(call)?;
            pieces = rest;
        }
        Ok(done)
    }

    /// Reads the runs of slices straight into place. Long gaps never leave the page cache, and
    /// short ones land in `staging`.
    fn read_runs(self, access: Access, pieces: &[Piece], staging: &mut Staging) -> Result<u64> {
        let are_near = |a: &Run, b: &Run| {
            let gap = b.from.checked_sub(a.end());
            gap.is_some_and(|gap| gap < MIN_DISTANT_GAP) && a.to.end <= b.to.start
        };
        let read_all = |handle: &File| {
            // Small reads that skip get no read-ahead. A failure shows again in the reads.
            if access.1.is_some() && pieces.iter().any(Piece::has_gaps) {
                let _ = platform::prefetch(handle, pieces[0].offset, stored_len(pieces));
            }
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
                    let len = scatter_runs(handle, offset, call, band.memory(), staging)?;
                    self.options.progress.count_request(len, false);
                }
                done += runs.iter().map(|run| run.to.len() as u64).sum::<u64>();
            }
            Ok(done)
        };
        access
            .read(read_all)
            .map_err(|error| self.locate_in(pieces[0].file, pieces[0].part, error))
    }
}

/// A shared buffer, which goes back however its use ends.
struct Borrowed<'a>(Staging, &'a Sender<Staging>);

impl Drop for Borrowed<'_> {
    fn drop(&mut self) {
        let _ = self.1.send(std::mem::take(&mut self.0));
    }
}

pub(super) fn are_apart(pieces: &[Piece]) -> bool {
    pieces.windows(2).all(|it| it[0].end() <= it[1].offset)
}

/// Whether these are copies, and slices whose runs are better read in place than picked out of a buffer.
fn suit_scattering(pieces: &[Piece]) -> bool {
    let suits = |piece: &Piece| match (piece.coding, &piece.out) {
        (Coding::Plain, Out::Pick(pick)) => {
            let gap = pick.least_gap();
            let are_long =
                gap >= MIN_DISTANT_GAP || gap.min(pick.run_len() as u64) >= MIN_SCATTERED;
            are_long && pick.lock().cast().is_none()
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
