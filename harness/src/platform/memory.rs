//! Mapped files and huge-page memory.

use std::fs::File;
use std::io;
use std::ops::{Deref, DerefMut, Range};
use std::path::Path;

use memmap2::{Mmap, MmapMut};

const HUGE_PAGE: usize = 2 << 20;
/// A tail this short gets small pages, as in our library, so that `raw` has no more to clear.
#[cfg(target_os = "linux")]
const SHORT_TAIL: usize = 128 << 10;

/// Maps a file under test.
pub fn map_file(path: &Path) -> io::Result<Mmap> {
    map_open_file(&File::open(path)?)
}

#[allow(unsafe_code)]
pub fn map_open_file(file: &File) -> io::Result<Mmap> {
    // SAFETY: the runner writes or deletes its own files only between workers. If the user changes
    // a model while it is being timed, a worker dies or fails its check, and so does its row.
    unsafe { Mmap::map(file) }
}

/// Makes a fault on a cold mapping read megabytes at once. A system that lacks the advice or
/// refuses it gives the same bytes, so there is no error.
pub fn prefer_huge_pages(map: &Mmap) {
    #[cfg(target_os = "linux")]
    map.advise(memmap2::Advice::HugePage).ok();
    #[cfg(not(target_os = "linux"))]
    let _ = map;
}

/// Zeroed, page-aligned memory. It is made of huge pages where it is large enough for one.
#[derive(Debug)]
pub struct Arena {
    map: MmapMut,
    used: Range<usize>,
}

impl Arena {
    pub fn new(len: usize) -> io::Result<Self> {
        if len < HUGE_PAGE {
            let map = MmapMut::map_anon(len)?;
            return Ok(Self { map, used: 0..len });
        }
        let map = MmapMut::map_anon(len.next_multiple_of(HUGE_PAGE) + HUGE_PAGE)?;
        let start = map.as_ptr().addr().next_multiple_of(HUGE_PAGE) - map.as_ptr().addr();
        #[cfg(target_os = "linux")]
        {
            let huge = (len - SHORT_TAIL).next_multiple_of(HUGE_PAGE);
            let _ = map.advise_range(memmap2::Advice::HugePage, start, huge);
        }
        let used = start..start + len;
        Ok(Self { map, used })
    }

    /// The same in small pages, whatever its length and the system's default.
    pub fn of_small_pages(len: usize) -> io::Result<Self> {
        let map = MmapMut::map_anon(len)?;
        #[cfg(target_os = "linux")]
        map.advise(memmap2::Advice::NoHugePage).ok();
        Ok(Self { map, used: 0..len })
    }
}

impl Deref for Arena {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.map[self.used.clone()]
    }
}

impl DerefMut for Arena {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.map[self.used.clone()]
    }
}
