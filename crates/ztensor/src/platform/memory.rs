//! Memory to read into, and mappings to view.

use std::fs::File;
use std::io;
use std::ops::{Deref, DerefMut, Range};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use memmap2::{Mmap, MmapMut, MmapOptions};

use super::{BLOCK, free_memory, os, pages};

pub(super) const HUGE_PAGE: usize = 2 << 20;
/// Below this, a mapping costs more than it saves.
const MIN_MAPPED: usize = 512 << 10;
/// Faulting in this much in small pages takes less time than clearing a huge one.
const SHORT_TAIL: usize = 128 << 10;

/// From this size on, asking whether it fits takes next to nothing of the time to fill it.
const MIN_CHECKED: u64 = 128 << 20;
/// Linux lets a process have 65,530 mappings, and one that has used them up cannot allocate.
const MAX_MAPPED_FILES: usize = 16_000;

/// Zeroed bytes that start on a [`BLOCK`] boundary.
///
/// Page faults bound a warm load, not copying, so a large arena uses huge pages.
pub(crate) struct Arena {
    memory: Memory,
    /// That of `memory`, which cannot be borrowed to ask once it is split.
    address: usize,
    start: usize,
    len: usize,
}

enum Memory {
    Heap(Vec<u8>),
    Mapped(MmapMut),
}

impl Arena {
    /// It gets no huge pages while those are slow.
    pub(crate) fn new(len: u64, huge_pages: bool) -> io::Result<Self> {
        Self::with_pages(len, huge_pages && !pages::huge_pages_are_slow())
    }

    /// Whole huge pages of at least `len` bytes, and a block more for a read that is out of line.
    pub(crate) fn contiguous(len: u64) -> io::Result<Self> {
        let [page, spare] = [HUGE_PAGE as u64, 2 * BLOCK as u64];
        Self::with_pages(
            len.saturating_sub(spare).next_multiple_of(page) + spare,
            true,
        )
    }

    /// One on the heap, which starts at a multiple of `alignment`. That of a block would take more
    /// memory than a small tensor does.
    pub(crate) fn small(len: usize, alignment: usize) -> Self {
        let heap = vec![0; len + alignment];
        Self {
            address: heap.as_ptr().addr(),
            start: padding(&heap, alignment),
            memory: Memory::Heap(heap),
            len,
        }
    }

    fn with_pages(len: u64, huge_pages: bool) -> io::Result<Self> {
        check_room(len)?;
        let fits = usize::try_from(len)
            .ok()
            .filter(|&len| len < isize::MAX as usize);
        let len = fits.ok_or_else(|| out_of_memory(len))?;
        if len < MIN_MAPPED {
            return Ok(Self::small(len, BLOCK));
        }
        let mut mapped = MmapMut::map_anon(len.next_multiple_of(HUGE_PAGE) + HUGE_PAGE)
            .map_err(|_| out_of_memory(len as u64))?;
        let start = padding(&mapped, HUGE_PAGE);
        if huge_pages {
            os::prefer_huge_pages(&mut mapped[start..][..huge_len(len)]);
        }
        Ok(Self {
            address: mapped.as_ptr().addr(),
            start,
            memory: Memory::Mapped(mapped),
            len,
        })
    }

    /// Prepares a filled arena to be freed in parts, and frees all past its first `used` bytes.
    pub(super) fn settle(&mut self, used: usize) {
        let Memory::Mapped(mapped) = &self.memory else {
            return;
        };
        os::keep_pages_as_they_are(mapped);
        let end = (self.start + used).next_multiple_of(os::page_size());
        // SAFETY: the arena is borrowed exclusively, and nothing is made of these pages afterwards.
        unsafe { os::release(mapped, end..mapped.len()) };
    }

    /// Gives whole pages back to the system, by their addresses.
    ///
    /// # Safety
    ///
    /// Nobody may use their bytes again.
    pub(super) unsafe fn release(&self, addresses: Range<usize>) {
        if let (Memory::Mapped(mapped), false) = (&self.memory, addresses.is_empty()) {
            let start = addresses.start - self.address;
            // SAFETY: the caller's promise.
            unsafe { os::release(mapped, start..start + addresses.len()) };
        }
    }
}

/// How much of an arena lies in huge pages. With its padding, a model often ends just past one.
fn huge_len(len: usize) -> usize {
    len.saturating_sub(SHORT_TAIL).next_multiple_of(HUGE_PAGE)
}

fn padding(bytes: &[u8], alignment: usize) -> usize {
    bytes.as_ptr().addr().wrapping_neg() % alignment
}

impl Drop for Arena {
    fn drop(&mut self) {
        if let Memory::Mapped(_) = self.memory {
            pages::note_freed(self.len);
        }
    }
}

impl Default for Arena {
    fn default() -> Self {
        Self {
            memory: Memory::Heap(Vec::new()),
            address: 0,
            start: 0,
            len: 0,
        }
    }
}

impl Deref for Arena {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        let all: &[u8] = match &self.memory {
            Memory::Heap(heap) => heap,
            Memory::Mapped(mapped) => mapped,
        };
        &all[self.start..][..self.len]
    }
}

impl DerefMut for Arena {
    fn deref_mut(&mut self) -> &mut [u8] {
        let all: &mut [u8] = match &mut self.memory {
            Memory::Heap(heap) => heap,
            Memory::Mapped(mapped) => mapped,
        };
        &mut all[self.start..][..self.len]
    }
}

/// `vec![0; count]`, but running out of memory is an error and not an abort.
pub(crate) fn zeroed_vec<T: bytemuck::Zeroable>(count: u64) -> io::Result<Vec<T>> {
    let len = count.saturating_mul(size_of::<T>() as u64);
    check_room(len)?;
    let values = usize::try_from(count)
        .ok()
        .and_then(|n| bytemuck::allocation::try_zeroed_vec(n).ok());
    values.ok_or_else(|| out_of_memory(len))
}

/// Linux grants memory that it does not have, and kills the process that then uses it.
fn check_room(len: u64) -> io::Result<()> {
    let free = (len >= MIN_CHECKED).then(free_memory).flatten();
    match free.map(|it| it.at_most).filter(|&free| free < len) {
        Some(free) => {
            let message = format!("{}: at most {free} can be had", out_of_memory(len));
            Err(io::Error::new(io::ErrorKind::OutOfMemory, message))
        }
        None => Ok(()),
    }
}

fn out_of_memory(bytes: u64) -> io::Error {
    io::Error::new(
        io::ErrorKind::OutOfMemory,
        format!("there is not enough memory for {bytes} bytes"),
    )
}

/// Counts one mapping of a file for as long as it lives.
pub(super) struct MappingPermit(());

static MAPPED_FILES: AtomicUsize = AtomicUsize::new(0);

impl MappingPermit {
    /// Fails with [`io::ErrorKind::QuotaExceeded`] when there are too many.
    pub(super) fn new() -> io::Result<Self> {
        let (before, permit) = (MAPPED_FILES.fetch_add(1, Relaxed), Self(()));
        (before < MAX_MAPPED_FILES)
            .then_some(permit)
            .ok_or_else(|| {
                let message =
                    format!("the process has mapped {MAX_MAPPED_FILES} files for views already");
                io::Error::new(io::ErrorKind::QuotaExceeded, message)
            })
    }
}

impl Drop for MappingPermit {
    fn drop(&mut self) {
        MAPPED_FILES.fetch_sub(1, Relaxed);
    }
}

/// A whole file, mapped read-only.
pub(crate) struct Mapping {
    map: Mmap,
    _permit: MappingPermit,
}

impl Mapping {
    pub(crate) fn new(file: &File, len: u64) -> io::Result<Self> {
        let len = usize::try_from(len).map_err(|_| out_of_memory(len))?;
        let _permit = MappingPermit::new()?;
        // SAFETY: the bytes stay valid as long as nobody changes or shortens the file, which no
        // program can enforce. `Reader::view` states this requirement, owned reads never touch the
        // mapping, and our writer replaces files and never edits them.
        let map = unsafe { MmapOptions::new().len(len).map(file) }?;
        Ok(Self { map, _permit })
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.map
    }

    /// Reads `range` into the page cache in huge pages, which views fault in far sooner than small
    /// ones, and leaves nothing mapped. False where the system cannot.
    pub(crate) fn fetch(&self, range: Range<u64>) -> bool {
        os::fetch(&self.map, range.start as usize..range.end as usize)
    }

    pub(crate) fn prefer_huge_pages(&self) {
        os::advise_views(&self.map);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_short_tail_gets_small_pages() {
        assert_eq!(huge_len(MIN_MAPPED), HUGE_PAGE);
        assert_eq!(huge_len(3 * HUGE_PAGE), 3 * HUGE_PAGE);
        assert_eq!(huge_len(3 * HUGE_PAGE + SHORT_TAIL), 3 * HUGE_PAGE);
        assert_eq!(huge_len(3 * HUGE_PAGE + SHORT_TAIL + 1), 4 * HUGE_PAGE);
    }
}
