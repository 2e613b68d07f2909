//! What other systems do in place of the fast paths of Linux.

use std::fs::File;
use std::io::{self, IoSliceMut};
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use memmap2::{Mmap, MmapMut};

pub(crate) fn prefer_huge_pages<T>(_memory: &mut [T]) {}

pub(super) fn prefer_small_pages(_addresses: Range<usize>) {}

pub(super) fn advise_views(_map: &Mmap) {}

pub(super) fn fetch(_map: &Mmap, _range: Range<usize>) -> bool {
    false
}

pub(super) fn now() -> Duration {
    Duration::ZERO
}

pub(super) fn thread_time() -> Duration {
    Duration::ZERO
}

pub(super) fn thread_waits() -> u64 {
    0
}

/// A multiple of the page size of every system that Rust runs on with files.
pub(super) fn page_size() -> usize {
    64 << 10
}

pub(super) fn keep_pages_as_they_are(_map: &MmapMut) {}

/// # Safety
///
/// `range` holds whole pages, whose bytes nobody uses again.
#[cfg(unix)]
pub(super) unsafe fn release(map: &MmapMut, range: Range<usize>) {
    let advice = memmap2::UncheckedAdvice::DontNeed;
    // SAFETY: the caller's promise.
    let _ = unsafe { map.unchecked_advise_range(advice, range.start, range.len()) };
}

#[cfg(not(unix))]
pub(super) unsafe fn release(_map: &MmapMut, _range: Range<usize>) {}

pub(crate) fn is_cached(_file: &File, _offset: u64) -> Option<bool> {
    None
}

pub(crate) fn prefetch(_file: &File, _offset: u64, _len: u64) -> io::Result<()> {
    Ok(())
}

pub(crate) fn open_for_runs(path: &Path, direct: bool) -> Option<File> {
    (!direct).then(|| File::open(path).ok()).flatten()
}

pub(crate) fn reopen_direct(_file: &File, _write: bool) -> Option<File> {
    None
}

pub(crate) fn read_vectored_at(
    file: &File,
    mut offset: u64,
    buffers: &mut [IoSliceMut],
    mut needed: usize,
) -> io::Result<()> {
    for buffer in buffers {
        let len = needed.min(buffer.len());
        super::read_exact_at(file, offset, &mut buffer[..len])?;
        needed -= len;
        offset += buffer.len() as u64;
    }
    Ok(())
}

pub(crate) fn preallocate(_file: &File, _offset: u64, _len: u64) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn create_unnamed(_folder: &Path) -> Option<File> {
    None
}

pub(crate) fn link_unnamed(_file: &File, _path: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn vectored_reads_equal_the_fast_path() {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(b"0123456789").unwrap();
        for read in [read_vectored_at, crate::platform::read_vectored_at] {
            let (mut a, mut b) = ([0; 3], [0; 4]);
            let buffers = [&mut a[..], &mut [], &mut b[..]];
            read(&file, 2, &mut buffers.map(IoSliceMut::new), 7).unwrap();
            assert_eq!((&a, &b), (b"234", b"5678"));
            let past_end = read(&file, 8, &mut [IoSliceMut::new(&mut a)], 3).unwrap_err();
            assert_eq!(past_end.kind(), io::ErrorKind::UnexpectedEof);
        }
    }
}
