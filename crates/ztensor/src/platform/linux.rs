//! The fast paths of Linux.

use std::fs::{File, OpenOptions};
use std::io::{self, IoSliceMut};
use std::num::NonZeroU64;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use memmap2::{Mmap, MmapMut, MmapRaw, UncheckedAdvice};
use rustix::fs::{Advice, AtFlags, CWD, FallocateFlags};
use rustix::io::Errno;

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

/// Makes a fault on a cold mapping read megabytes at once.
pub(super) fn advise_views(map: &Mmap) {
    let _ = map.advise(memmap2::Advice::HugePage);
}

pub(super) fn advise_private_views(map: &MmapRaw) {
    let _ = map.advise(memmap2::Advice::HugePage);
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

pub(super) fn populate(map: &Mmap, range: Range<usize>) {
    let _ = map.advise_range(memmap2::Advice::PopulateRead, range.start, range.len());
}

pub(super) fn unmap_pages(map: &Mmap, range: Range<usize>) {
    // SAFETY: the mapping is shared and read-only, so a later touch finds the same bytes again.
    let _ =
        unsafe { map.unchecked_advise_range(UncheckedAdvice::DontNeed, range.start, range.len()) };
}

pub(super) fn is_cached(map: &Mmap, offset: usize) -> bool {
    let page = offset - offset % rustix::param::page_size();
    let mut state = 1u8;
    // SAFETY: `mincore` reads no memory, and writes one byte for the one page asked about.
    let failed = unsafe {
        libc::mincore(
            map.as_ptr().wrapping_add(page).cast_mut().cast(),
            1,
            &mut state,
        )
    };
    failed != 0 || state & 1 == 1
}

pub(crate) fn prefetch(file: &File, offset: u64, len: u64) -> io::Result<()> {
    // A long range takes many calls, so a cached end is taken to mean that none is needed.
    let is_cached = |at| {
        rustix::io::preadv2(
            file,
            &mut [IoSliceMut::new(&mut [0])],
            at,
            rustix::io::ReadWriteFlags::NOWAIT,
        ) == Ok(1)
    };
    if len >= 1 << 20 && is_cached(offset.saturating_add(len - 1).min(i64::MAX as u64)) {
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

/// Drops clean pages from the cache, unless somebody has them mapped.
pub(crate) fn evict(file: &File, range: Range<u64>) -> io::Result<()> {
    let len = NonZeroU64::new(range.end.saturating_sub(range.start));
    Ok(rustix::fs::fadvise(
        file,
        range.start,
        len.or(Some(NonZeroU64::MIN)),
        Advice::DontNeed,
    )?)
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
