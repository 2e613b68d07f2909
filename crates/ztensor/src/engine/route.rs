//! How the bytes of a load get from the disk: through the page cache, or past it.

use super::Engine;
use super::batch::jumps;
use super::execute::stored_len;
use super::piece::Piece;
use crate::IoMode;
use crate::platform::{self, BLOCK};
use crate::source::LocalFile;

/// Read-ahead serves a smaller load well, unless it is scattered over the file.
const MIN_DEEP_LOAD: u64 = 8 << 20;
/// From this many jumps on, a load is scattered, and each jump would wait for the disk in turn.
const MIN_JUMPS: usize = 4;
/// Fetching works in huge pages, which would bring in mostly gaps around a shorter piece.
const MIN_FETCH: u64 = 256 << 10;
/// Beside a stretch this long, the huge pages that are fetched around it count for little.
const LONG_STRETCH: u64 = 32 << 20;
/// From this many files on, a few of them are asked whether they are cached, and speak for all.
const MANY_FILES: usize = 64;
const ASKED_FILES: usize = 8;
/// Mapping a shorter file, to ask about it and to fetch it, takes about as long as reading it.
const SHORT_FILE: u64 = 4 << 20;
/// A load through the cache is in memory twice, and should leave as much again to the rest.
const MEMORY_PER_CACHED_BYTE: u64 = 3;

/// The way of the bytes that are not cached yet.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Route {
    /// Ordinary reads, with the system's read-ahead.
    ReadAhead,
    /// Ordinary reads on many threads, since read-ahead ends with each file.
    SideBySide,
    /// Some threads bring them into the cache in huge pages, and others read them from there. The
    /// extra copy makes that slower than direct reads on a fast disk, but the next load is warm.
    Cached,
    /// The same, but each thread fetches only what it is about to read, since memory may be short.
    Fetched,
    Direct,
}

impl Engine<'_> {
    /// For `pieces`, which take `stored` bytes in their files.
    pub(super) fn cold_route(self, pieces: &[Piece], stored: u64) -> Route {
        let mode = self.options.io_mode;
        if mode == IoMode::Direct {
            return Route::Direct;
        }
        let jumps = jumps(pieces);
        if stored < MIN_DEEP_LOAD && jumps < MIN_JUMPS {
            return Route::ReadAhead;
        }
        let files = Vec::from_iter(pieces.chunk_by(|a, b| a.file == b.file).map(|it| &it[0]));
        if files.len() >= MANY_FILES && stored / (files.len() as u64) < SHORT_FILE {
            let mut asked = files.iter().step_by(files.len() / ASKED_FILES);
            return match asked.any(|it| self.is_cold(it, it.len)) {
                true => Route::SideBySide,
                false => Route::ReadAhead,
            };
        }
        if is_shared(pieces, stored) {
            return Route::Fetched;
        }
        let is_dense = stored / (jumps as u64 + 1) >= LONG_STRETCH
            || stored >= self.file_bytes(pieces) / 4 * 3;
        match (mode, is_dense) {
            (_, true) if fits_easily(stored, platform::free_memory().map(|it| it.available)) => {
                Route::Cached
            }
            (IoMode::Buffered, true) => Route::Fetched,
            (IoMode::Buffered, false) => Route::ReadAhead,
            _ => Route::Direct,
        }
    }

    /// The length of the files that hold `pieces`.
    fn file_bytes(self, pieces: &[Piece]) -> u64 {
        let files = pieces.chunk_by(|a, b| a.file == b.file);
        let files = files.filter_map(|pieces| self.files.local(pieces[0].file));
        files.map(LocalFile::len).sum()
    }

    pub(super) fn is_worth_fetching(self, batch: &[Piece]) -> bool {
        let len = stored_len(batch);
        len >= MIN_FETCH && self.is_cold(&batch[0], len)
    }

    /// Asks about `len` bytes from the start of `first`.
    fn is_cold(self, first: &Piece, len: u64) -> bool {
        let file = self.files.local(first.file).filter(|_| !first.is_stream());
        file.is_some_and(|file| is_cold(file, first.offset, len))
    }

    /// Whether the batch that starts with `first` takes the direct route of its load.
    pub(super) fn wants_direct(self, first: &Piece) -> bool {
        let file = self.files.local(first.file).filter(|_| !first.is_stream());
        file.is_some_and(|file| {
            (self.options.io_mode == IoMode::Direct || is_cold(file, first.offset, first.len))
                && file.direct().is_some()
        })
    }
}

/// Asks about two places away from the ends, because reading a header caches the pages next to it.
pub(super) fn is_cold(file: &LocalFile, offset: u64, len: u64) -> bool {
    let (first, second) = (offset + len / 3, offset + len / 3 * 2);
    let is_one_page = first / BLOCK as u64 == second / BLOCK as u64;
    (file.mapping())
        .is_ok_and(|map| !(map.is_cached(first) && (is_one_page || map.is_cached(second))))
}

fn fits_easily(stored: u64, available: Option<u64>) -> bool {
    available.is_some_and(|available| stored <= available / MEMORY_PER_CACHED_BYTE)
}

/// Whether much of the load is column slices. Their gaps are what other processes want, as under
/// tensor parallelism, and through the cache the disk delivers them once for all. The rest of the
/// load goes that way too, since read-ahead brings much of it in anyway.
fn is_shared(pieces: &[Piece], stored: u64) -> bool {
    let columns = pieces
        .iter()
        .filter(|it| it.has_gaps() && it.len >= MIN_FETCH);
    columns.fold(0, |sum: u64, it| sum.saturating_add(it.len)) > stored / 4
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_load_that_leaves_memory_to_spare_goes_through_the_cache() {
        assert!(fits_easily(1 << 30, Some(3 << 30)));
        assert!(!fits_easily(2 << 30, Some(5 << 30)));
        assert!(!fits_easily(1 << 30, None));
        #[cfg(target_os = "linux")]
        assert!(fits_easily(
            MIN_DEEP_LOAD,
            platform::free_memory().map(|it| it.available)
        ));
    }
}
