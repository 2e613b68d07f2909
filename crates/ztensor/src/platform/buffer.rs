//! Writable bytes with one owner each, cut from an arena or a private mapping that they share.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::{Deref, DerefMut, Range};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use memmap2::{MmapOptions, MmapRaw};

use super::memory::MappingPermit;
use super::{Arena, os};

/// Bytes that nobody else can reach. Dropping them frees the pages that no other buffer lies in.
pub(crate) struct Buffer {
    bytes: NonNull<[u8]>,
    backing: Arc<Backing>,
    /// The places of its first and last page in `Backing::Arena::edge_users`.
    edges: [usize; 2],
}

enum Backing {
    Arena {
        arena: Arena,
        /// For each page that a buffer starts or ends in, how many such ends are alive.
        edge_users: Vec<AtomicUsize>,
    },
    File {
        map: MmapRaw,
        _permit: MappingPermit,
    },
}

// SAFETY: a buffer is the only way to its bytes, as a `Box<[u8]>` is, and its backing is both.
unsafe impl Send for Buffer {}
// SAFETY: as above.
unsafe impl Sync for Buffer {}

impl Arena {
    /// Cuts the arena into buffers. The ranges must ascend without overlap.
    pub(crate) fn split(mut self, ranges: &[Range<usize>]) -> Vec<Buffer> {
        let (base, page) = (NonNull::from(&mut self[..]), os::page_size());
        let (mut edge_users, mut last_page, mut end) = (Vec::<AtomicUsize>::new(), None, 0);
        let mut note_edge = |position: usize| {
            if last_page.replace(position / page) != Some(position / page) {
                edge_users.push(AtomicUsize::new(0));
            }
            let index = edge_users.len() - 1;
            *edge_users[index].get_mut() += 1;
            index
        };
        let edges = Vec::from_iter(ranges.iter().map(|range| {
            assert!(end <= range.start && range.start <= range.end && range.end <= base.len());
            end = range.end;
            match range.is_empty() {
                true => [0; 2],
                false => [note_edge(range.start), note_edge(range.end - 1)],
            }
        }));
        self.settle(end);
        let backing = Arc::new(Backing::Arena {
            arena: self,
            edge_users,
        });
        let cut = |(range, edges): (&Range<usize>, _)| Buffer {
            // SAFETY: the range lies within the arena, as asserted above.
            bytes: NonNull::slice_from_raw_parts(
                unsafe { base.cast().add(range.start) },
                range.len(),
            ),
            backing: backing.clone(),
            edges,
        };
        ranges.iter().zip(edges).map(cut).collect()
    }
}

/// No bytes, at an address that suits every type.
impl Default for Buffer {
    fn default() -> Self {
        Self {
            bytes: NonNull::slice_from_raw_parts(NonNull::<u128>::dangling().cast(), 0),
            backing: Arc::new(Backing::Arena {
                arena: Arena::default(),
                edge_users: Vec::new(),
            }),
            edges: [0; 2],
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let Backing::Arena { arena, edge_users } = &*self.backing else {
            return;
        };
        if self.bytes.is_empty() {
            return;
        }
        let [first_is_free, last_is_free] = self
            .edges
            .map(|edge| edge_users[edge].fetch_sub(1, Ordering::AcqRel) == 1);
        let (page, start) = (os::page_size(), self.bytes.addr().get());
        let (first, last) = (start / page, (start + self.bytes.len() - 1) / page);
        let free = match first == last {
            true => first..first + usize::from(last_is_free),
            false => first + usize::from(!first_is_free)..last + usize::from(last_is_free),
        };
        // SAFETY: no buffer that is alive has a byte in these pages.
        unsafe { arena.release(free.start * page..free.end * page) };
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the backing keeps the bytes alive, and no other buffer overlaps them.
        unsafe { self.bytes.as_ref() }
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`, and both kinds of backing are writable.
        unsafe { self.bytes.as_mut() }
    }
}

/// Hands out copy-on-write ranges of one file.
///
/// They share a mapping, since a process may only have so many. A range is never handed out twice
/// from the same one, so that nobody sees another's writes.
#[derive(Default)]
pub(crate) struct PrivateMappings {
    current: Weak<Backing>,
    /// The end of each range that was handed out of it, by its start.
    taken: BTreeMap<usize, usize>,
}

impl PrivateMappings {
    /// `range` must lie within the `file_len` bytes of `file`, and must not be empty.
    pub(crate) fn take(
        &mut self,
        file: &File,
        file_len: u64,
        range: Range<u64>,
    ) -> io::Result<Buffer> {
        let len = usize::try_from(file_len).map_err(|_| io::ErrorKind::OutOfMemory)?;
        let (start, end) = (range.start as usize, range.end as usize);
        let before = self.taken.range(..end).next_back();
        let is_free = before.is_none_or(|(_, &taken_to)| taken_to <= start);
        let backing = match self.current.upgrade().filter(|_| is_free) {
            Some(backing) => backing,
            None => {
                let _permit = MappingPermit::new()?;
                // SAFETY: as for `Mapping`, nobody may change or shorten the file.
                let map = unsafe { MmapOptions::new().len(len).no_reserve_swap().map_copy(file) }?;
                let map = MmapRaw::from(map);
                self.taken.clear();
                Arc::new(Backing::File { map, _permit })
            }
        };
        self.current = Arc::downgrade(&backing);
        self.taken.insert(start, end);
        let Backing::File { map, .. } = &*backing else {
            unreachable!("only mappings are made here");
        };
        assert!(start < end && end <= map.len());
        let first = NonNull::new(map.as_mut_ptr().wrapping_add(start)).expect("it is mapped");
        Ok(Buffer {
            bytes: NonNull::slice_from_raw_parts(first, end - start),
            backing,
            edges: [0; 2],
        })
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    fn resident_pages(start: *const u8, pages: usize) -> usize {
        let mut states = vec![0u8; pages];
        let len = pages * os::page_size();
        // SAFETY: `mincore` reads no memory, and writes one byte for each page.
        let failed = unsafe { libc::mincore(start.cast_mut().cast(), len, states.as_mut_ptr()) };
        assert_eq!(failed, 0);
        states.iter().filter(|state| *state & 1 == 1).count()
    }

    #[test]
    fn a_page_is_freed_with_the_last_buffer_in_it() {
        let page = os::page_size();
        for len in [page / 3, page + 1, 5 * page, 37 * page + 11] {
            let mut arena = Arena::new(1000 * page as u64, true).unwrap();
            arena.fill(1);
            let start = arena.as_ptr();
            let ranges = Vec::from_iter((0..arena.len() / len).map(|at| at * len..(at + 1) * len));
            let kept = Vec::from_iter(arena.split(&ranges).into_iter().step_by(20));
            let touched =
                (ranges.iter().step_by(20)).map(|it| it.end.div_ceil(page) - it.start / page);
            assert_eq!(resident_pages(start, 1024), touched.sum::<usize>());
            assert!(kept.iter().all(|buffer| !buffer.contains(&0)));
        }
    }
}
