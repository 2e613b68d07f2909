//! The fast paths of Linux.

use std::fs::{File, OpenOptions};
use std::io::{self, IoSliceMut};
use std::num::NonZeroU64;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use memmap2::{Mmap, MmapMut, UncheckedAdvice};
use rustix::fs::{Advice, AtFlags, CWD, FallocateFlags};
use rustix::io::Errno;
use rustix::time::{ClockId, clock_gettime};

use super::memory::HUGE_PAGE;

/// Asks for huge pages in the parts of `memory` that are large enough.
pub(crate) fn prefer_huge_pages<T>(memory: &mut [T]) {
    let start = memory.as_mut_ptr().cast::<u8>();
    let skip = start.addr().wrapping_neg() % HUGE_PAGE;
    let len = size_of_val(memory).saturating_sub(skip) / HUGE_PAGE * HUGE_PAGE;
    if len > 0 {
        // SAFETY: the range lies inside `memory`, and this advice changes no content.
        unsafe { libc::madvise(start.wrapping_add(skip).cast(), len, libc::MADV_HUGEPAGE) };
    }
}

/// Takes back the advice of [`prefer_huge_pages`] from the huge pages within these addresses.
pub(super) fn prefer_small_pages(addresses: Range<usize>) {
    let start = addresses.start.next_multiple_of(HUGE_PAGE);
    let len = addresses.end.saturating_sub(start) / HUGE_PAGE * HUGE_PAGE;
    if len > 0 {
        let start = std::ptr::without_provenance_mut(start);
        // SAFETY: this advice changes no content, and fails where nothing is mapped.
        unsafe { libc::madvise(start, len, libc::MADV_NOHUGEPAGE) };
    }
}

pub(super) fn advise_views(map: &Mmap) {
    let _ = map.advise(memmap2::Advice::HugePage);
}

pub(super) fn fetch(map: &Mmap, range: Range<usize>) -> bool {
    let read = map.advise_range(memmap2::Advice::PopulateRead, range.start, range.len());
    // SAFETY: the mapping is shared and read-only, so a later touch finds the same bytes again.
    let _ =
        unsafe { map.unchecked_advise_range(UncheckedAdvice::DontNeed, range.start, range.len()) };
    read.is_ok()
}

/// On a clock that never goes back.
pub(super) fn now() -> Duration {
    clock_gettime(ClockId::Monotonic)
        .try_into()
        .unwrap_or_default()
}

pub(super) fn thread_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime)
        .try_into()
        .unwrap_or_default()
}

pub(super) fn thread_waits() -> u64 {
    // SAFETY: zeros are a valid `rusage`, which is all that the call writes to.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
        usage.ru_nvcsw as u64
    }
}

pub(super) use rustix::param::page_size;

/// Stops the kernel from joining small pages into huge ones, which would refill those released.
pub(super) fn keep_pages_as_they_are(map: &MmapMut) {
    let _ = map.advise(memmap2::Advice::NoHugePage);
}

/// # Safety
///
/// `range` holds whole pages, whose bytes nobody uses again.
pub(super) unsafe fn release(map: &MmapMut, range: Range<usize>) {
    // SAFETY: the caller's promise.
    let _ =
        unsafe { map.unchecked_advise_range(UncheckedAdvice::DontNeed, range.start, range.len()) };
}

/// Whether the byte at `offset` is in the page cache, if the file system tells. Unlike `mincore`
/// and `cachestat`, this answers anyone who may read the file. A miss starts a small read.
pub(crate) fn is_cached(file: &File, offset: u64) -> Option<bool> {
    let flags = rustix::io::ReadWriteFlags::NOWAIT;
    match rustix::io::preadv2(file, &mut [IoSliceMut::new(&mut [0])], offset, flags) {
        Ok(count) => Some(count > 0),
        Err(Errno::AGAIN) => Some(false),
        Err(_) => None,
    }
}

/// Starts to read a range into the page cache, for a parser that is about to hop through it.
pub(crate) fn prefetch(file: &File, offset: u64, len: u64) -> io::Result<()> {
    // A long range takes many calls, so a cached end is taken to mean that none is needed.
    let last = || offset.saturating_add(len - 1).min(i64::MAX as u64);
    if len >= 1 << 20 && is_cached(file, last()) == Some(true) {
        return Ok(());
    }
    // Linux fetches only as much for one call as the device's read-ahead or largest request.
    const STEP: u64 = 128 << 10;
    let end = offset.saturating_add(len);
    for start in (offset..end).step_by(STEP as usize) {
        let len = NonZeroU64::new(STEP.min(end - start));
        rustix::fs::fadvise(file, start, len, Advice::WillNeed)?;
    }
    Ok(())
}

/// Opens a file to read long runs of it: past the page cache, or else with more read-ahead.
pub(crate) fn open_for_runs(path: &Path, direct: bool) -> Option<File> {
    let flags = if direct { libc::O_DIRECT } else { 0 };
    let file = OpenOptions::new()
        .read(true)
        .custom_flags(flags)
        .open(path)
        .ok()?;
    if !direct {
        let _ = rustix::fs::fadvise(&file, 0, None, Advice::Sequential);
    }
    Some(file)
}

/// The open file itself, even if its path now names another.
fn own_path(file: &File) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

/// A second handle to the file, which bypasses the page cache.
pub(crate) fn reopen_direct(file: &File, write: bool) -> Option<File> {
    OpenOptions::new()
        .read(!write)
        .write(write)
        .custom_flags(libc::O_DIRECT)
        .open(own_path(file))
        .ok()
}

/// Reads one run of the file into the buffers, in order, until `needed` bytes are there.
pub(crate) fn read_vectored_at(
    file: &File,
    mut offset: u64,
    mut buffers: &mut [IoSliceMut],
    needed: usize,
) -> io::Result<()> {
    let end = offset + needed as u64;
    while offset < end {
        match rustix::io::preadv(file, buffers, offset) {
            Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(count) => {
                offset += count as u64;
                IoSliceMut::advance_slices(&mut buffers, count);
            }
            Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

/// Extends the file over `offset..offset + len`, so that direct writes there can run side by side.
pub(crate) fn preallocate(file: &File, offset: u64, len: u64) -> io::Result<()> {
    // Asking for more than the process may write would kill it, though the data might fit.
    let allowed = rustix::process::getrlimit(rustix::process::Resource::Fsize).current;
    if allowed.is_some_and(|allowed| offset + len > allowed) {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    Ok(rustix::fs::fallocate(
        file,
        FallocateFlags::empty(),
        offset,
        len,
    )?)
}

/// A file with no name yet, which vanishes if the process dies.
pub(crate) fn create_unnamed(folder: &Path) -> Option<File> {
    let file = OpenOptions::new()
        .read(true)
        .write(true)
        .custom_flags(libc::O_TMPFILE)
        .open(folder)
        .ok()?;
    Path::new(&own_path(&file)).exists().then_some(file)
}

pub(crate) fn link_unnamed(file: &File, path: &Path) -> io::Result<()> {
    Ok(rustix::fs::linkat(
        CWD,
        own_path(file),
        CWD,
        path,
        AtFlags::SYMLINK_FOLLOW,
    )?)
}
