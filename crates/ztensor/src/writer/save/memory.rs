//! The memory that background saves copy into. It is kept from one save to the next: they lie minutes
//! apart, and a virtual machine may by then take many times as long to supply memory as to fill it.

use std::mem;
use std::time::Duration;

use memmap2::MmapMut;

use crate::Progress;
use crate::fault::Outcome;
use crate::platform::process::{self, ProcessMutex};

/// The copies of unfinished saves may take this many times the largest of them. As many are kept.
const COPIES: usize = 2;
/// Small saves may go past that, up to these bytes in all and this many saves.
const SMALL_SAVES: (u64, usize) = (256 << 20, 16);

static POOL: ProcessMutex<Pool> = ProcessMutex::new();

#[derive(Default)]
struct Pool {
    /// The bytes of each unfinished save.
    lent: Vec<u64>,
    /// Smallest first.
    kept: Vec<MmapMut>,
    /// How often the memory was released. What was lent before that is not kept.
    releases: u64,
}

/// Frees the memory that [background saves](crate::SaveOptions::save_in_background) keep for the next
/// one. That of an unfinished save is freed when it ends.
pub fn release_snapshot_memory() {
    let mut pool = POOL.lock();
    pool.releases += 1;
    let _freed = mem::take(&mut pool.kept);
    drop(pool);
}

/// Room for the data of one save. It holds whatever an earlier one left there.
pub(super) struct SnapshotMemory {
    memory: Option<MmapMut>,
    len: u64,
    releases: u64,
}

impl SnapshotMemory {
    /// Waits while too many saves are unfinished.
    pub(super) fn take(len: u64, progress: &Progress) -> Outcome<Self> {
        let mut pool = POOL.lock();
        while !pool.has_room_for(len) {
            drop(pool);
            progress.check()?;
            std::thread::sleep(Duration::from_millis(2));
            pool = POOL.lock();
        }
        // A small save leaves a large save's memory for the next large one.
        let fits = |kept: &MmapMut| (len..=len.saturating_mul(8)).contains(&(kept.len() as u64));
        let memory = pool
            .kept
            .iter()
            .position(fits)
            .map(|at| pool.kept.remove(at));
        if memory.is_none() {
            pool.kept.retain(|kept| kept.len() as u64 > len);
        }
        pool.lent.push(len);
        let mut taken = Self {
            memory,
            len,
            releases: pool.releases,
        };
        drop(pool);
        if taken.memory.is_none() {
            // A state may grow a little, and pages cost nothing until they are touched.
            taken.memory = Some(process::reusable_memory(len.saturating_add(len / 16))?);
        }
        Ok(taken)
    }

    pub(super) fn bytes(&mut self) -> &mut [u8] {
        &mut self.memory.as_deref_mut().unwrap_or_default()[..self.len as usize]
    }
}

impl Drop for SnapshotMemory {
    fn drop(&mut self) {
        let mut pool = POOL.lock();
        if let Some(at) = pool.lent.iter().position(|&len| len == self.len) {
            pool.lent.swap_remove(at);
        }
        if pool.releases == self.releases {
            pool.kept.extend(self.memory.take());
            pool.kept.sort_by_key(|kept| kept.len());
            let excess = pool.kept.len().saturating_sub(COPIES);
            pool.kept.drain(..excess);
        }
    }
}

impl Pool {
    fn has_room_for(&self, len: u64) -> bool {
        let largest = self.lent.iter().copied().fold(len, u64::max);
        let total = self.lent.iter().copied().fold(len, u64::saturating_add);
        let allowed = largest.saturating_mul(COPIES as u64).max(SMALL_SAVES.0);
        total <= allowed && self.lent.len() < SMALL_SAVES.1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One test, since the pool is the process's own. Untouched pages take no memory.
    #[test]
    fn memory_is_reused_bounded_and_released() {
        const LEN: u64 = 200 << 20;
        let take = |len| SnapshotMemory::take(len, &Progress::new()).unwrap();
        take(LEN).bytes()[0] = 7;
        assert_eq!(take(100).bytes()[0], 0);
        let (mut first, mut second) = (take(LEN + 1000), take(LEN));
        assert_eq!((first.bytes()[0], second.bytes()[0]), (7, 0));

        let cancelled = Progress::new();
        cancelled.cancel();
        assert!(SnapshotMemory::take(LEN, &cancelled).is_err());
        let mut third = std::thread::scope(|scope| {
            let third = scope.spawn(|| take(LEN));
            drop(first);
            third.join().unwrap()
        });
        assert_eq!(third.bytes()[0], 7);

        drop(second);
        release_snapshot_memory();
        drop(third);
        let pool = POOL.lock();
        assert!(pool.kept.is_empty() && pool.lent.is_empty());
    }
}
