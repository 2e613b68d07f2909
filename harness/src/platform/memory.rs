//! Mapped files and huge-page memory.

use std::fs::File;
use std::io;
use std::ops::{Deref, DerefMut, Range};
use std::path::Path;

use memmap2::{Mmap, MmapMut};

const HUGE_PAGE: usize = 2 << 20;

/// Maps a file that the harness made and leaves alone while a worker runs.
#[allow(unsafe_code)]
pub fn map_file(path: &Path) -> io::Result<Mmap> {
    let file = File::open(path)?;
    // SAFETY: files under test lie in the run's own scratch folder, and the runner writes or
    // deletes them only between workers.
    unsafe { Mmap::map(&file) }
}

/// How a mapping is about to be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hint {
    Sequential,
    HugePages,
    /// Map the pages now, in one call instead of a fault for each.
    Populate,
}

/// A system that lacks the hint or refuses it gives the same bytes, so there is no error.
pub fn advise(map: &Mmap, hint: Hint, range: Range<usize>) {
    let advice = match hint {
        Hint::Sequential => memmap2::Advice::Sequential,
        #[cfg(target_os = "linux")]
        Hint::HugePages => memmap2::Advice::HugePage,
        #[cfg(target_os = "linux")]
        Hint::Populate => memmap2::Advice::PopulateRead,
        #[cfg(not(target_os = "linux"))]
        _ => return,
    };
    map.advise_range(advice, range.start, range.len()).ok();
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
        #[cfg(target_os = "linux")]
        map.advise(memmap2::Advice::HugePage).ok();
        let start = map.as_ptr().addr().next_multiple_of(HUGE_PAGE) - map.as_ptr().addr();
        let used = start..start + len;
        Ok(Self { map, used })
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
