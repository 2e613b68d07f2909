//! Reads the pieces of a plan on many threads, and puts their bytes in place.

mod batch;
mod decode;
mod direct;
mod disk;
mod download;
mod route;
mod staging;
mod stream;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::Engine;
use super::plan::{Piece, Tuning, stored_len};
use crate::Result;
use crate::platform::{Mapping, Pages};
use batch::{Batch, MAX_GAP, Schedule};
use disk::Disk;
use route::Route;
pub(super) use route::cache_room;
use staging::Scratch;
pub(super) use stream::{LastStorage, Stream};

/// What the pieces are read for.
#[derive(Clone, Copy)]
pub(super) enum Purpose<'a> {
    /// To fill this memory, or none.
    Load(&'a Pages),
    /// To have them in the page cache.
    Prefetch { for_views: bool },
}

impl<'a> Engine<'a> {
    /// Fills every piece. Gives how many bytes it has reported as done.
    pub(super) fn execute(
        self,
        pieces: &mut [Piece],
        tuning: Tuning,
        purpose: Purpose,
    ) -> Result<u64> {
        let is_prefetch = matches!(purpose, Purpose::Prefetch { .. });
        let Schedule {
            mut batches,
            threads,
            route,
        } = self.schedule(pieces, tuning, is_prefetch);
        let (no_pages, done) = (&Pages::default(), AtomicU64::new(0));
        let pages = match purpose {
            Purpose::Load(pages) => pages,
            Purpose::Prefetch { .. } => no_pages,
        };
        let in_huge_pages = matches!(purpose, Purpose::Prefetch { for_views: true })
            && route.as_ref().is_some_and(Route::suits_huge_pages);
        if in_huge_pages {
            let files = batches
                .chunk_by(|a, b| a.file == b.file)
                .map(|it| it[0].file);
            (files.filter_map(|it| self.mapping(it))).for_each(Mapping::prefer_huge_pages);
        }
        let disk = Disk::new(route, pages);
        let turns = batches.chunk_by_mut(|_, next| next.follows).collect();
        self.for_each(turns, threads, |engine, scratch, turn: &mut [Batch]| {
            let report = |bytes| {
                done.fetch_add(bytes, Relaxed);
                engine.options.progress.advance(bytes)
            };
            turn.iter_mut().try_for_each(|batch| {
                engine.options.progress.check()?;
                let (start, len) = (batch.pieces[0].offset, stored_len(batch.pieces));
                let mapping = in_huge_pages.then(|| engine.mapping(batch.file)).flatten();
                if !mapping.is_some_and(|it| it.fetch(start..start + len)) {
                    engine.run_batch(batch, &disk, scratch, &report)?;
                }
                match is_prefetch {
                    true => report(len),
                    false => Ok(()),
                }
            })
        })?;
        Ok(done.into_inner())
    }

    fn mapping(self, file: u32) -> Option<&'a Mapping> {
        self.files
            .local(file)
            .filter(|it| it.is_kept_open())?
            .mapping()
            .ok()
    }

    /// `report` takes the bytes that are in place, every few megabytes.
    fn run_batch(
        self,
        batch: &mut Batch,
        disk: &Disk,
        scratch: &mut Scratch,
        report: &dyn Fn(u64) -> Result<()>,
    ) -> Result<()> {
        let (pieces, number) = (&mut *batch.pieces, batch.file);
        if pieces[0].is_stream() {
            return self.stream(pieces, &mut scratch.staging, report);
        }
        if let Some(file) = self.files.remote(number) {
            return self.download(file, pieces, disk.pages, scratch, report);
        }
        report(match self.files.local(number) {
            Some(file) => self.read_disk(file, batch, disk, scratch)?,
            None => self.read_unscattered(pieces, disk.pages, scratch)?,
        })
    }

    /// For a source that is no file, such as memory, where one read fills one buffer.
    fn read_unscattered(
        self,
        pieces: &mut [Piece],
        pages: &Pages,
        scratch: &mut Scratch,
    ) -> Result<u64> {
        pieces.iter_mut().for_each(|piece| piece.touch(pages));
        let are_long = pieces.len() == 1 || stored_len(pieces) / pieces.len() as u64 > MAX_GAP;
        if !(are_long && disk::are_apart(pieces) && pieces.iter().all(Piece::is_copy)) {
            let file = pieces[0].file;
            return self.read_staged(pieces, scratch, &|offset, buffer| {
                self.read(file, offset, buffer)
            });
        }
        pieces.iter_mut().try_fold(0, |done, piece| {
            self.read(piece.file, piece.offset, piece.run_mut())
                .map_err(|error| self.locate_in(piece.file, piece.part, error))?;
            self.note_crcs(piece.file, piece.offset, piece.run())?;
            Ok(done + piece.len)
        })
    }
}
