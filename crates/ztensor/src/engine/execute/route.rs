//! The one choice of how to read a disk, from what the storage is seen to do.
//!
//! Bytes that are cached are copied out of the cache. The rest go through it while the load waits
//! for the storage anyway, so that the next load is warm. Where the storage is about as quick as
//! the processor, that second copy would slow this load, and they are read directly.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use crate::IoMode;
use crate::engine::plan::Piece;
use crate::platform::{self, Usage};
use crate::source::{Extent, Files, Presence};

/// The system's own read-ahead serves a smaller load well, and the cache's copy is too small to matter.
const MIN_DIRECT_LOAD: u64 = 8 << 20;
/// A load through the cache is in memory twice, and should leave as much again to the rest.
const MEMORY_PER_CACHED_BYTE: u64 = 3;
/// Bytes a second that one core of any recent machine moves into the cache and out of it again.
const CACHING_RATE: f64 = 1.5 * (1 << 30) as f64;
/// Fewer reads than this, in less time, say too little about the storage.
const MIN_OBSERVED: (u32, Duration) = (8, Duration::from_millis(40));
/// The most batches that one answer about the cache is taken to hold for.
const MAX_ASSUMED: usize = 16;

/// Finds out which batches are cached, with few questions.
#[derive(Default)]
pub(super) struct Probe {
    pub(super) was_cold: bool,
    /// The file system does not say what is cached, as those of networks and FUSE do not.
    pub(super) is_mount: bool,
    /// For how many more batches the last answer holds, and for how many it held in all.
    assumed: (usize, usize),
}

impl Probe {
    pub(super) fn is_cold(&mut self, files: &Files, batch: Extent) -> bool {
        let Some(file) = files.local(batch.file) else {
            return false;
        };
        if let Some(left) = self.assumed.0.checked_sub(1) {
            self.assumed.0 = left;
            return self.was_cold;
        }
        let presence = file.presence(batch.offset..batch.end());
        file.forget_opening();
        let is_cold = presence != Presence::Cached;
        self.is_mount |= presence == Presence::Awaited;
        let held = match presence {
            // Each such question takes as long as a read.
            Presence::Awaited => usize::MAX,
            Presence::Cached if file.is_kept_open() => 0,
            _ if is_cold == self.was_cold => (2 * self.assumed.1).clamp(1, MAX_ASSUMED),
            _ => 0,
        };
        (self.was_cold, self.assumed) = (is_cold, (held, held));
        is_cold
    }
}

/// The way of the bytes that are not cached, which all threads of a load share.
pub(super) struct Route {
    is_direct: AtomicBool,
    /// `None` if the way is fixed.
    observed: Option<Mutex<Observed>>,
    started: Instant,
    stored: u64,
    fits: OnceLock<bool>,
    decodes: bool,
    pub(super) is_mount: bool,
}

/// Of the reads that had to wait.
#[derive(Clone, Copy, Default)]
struct Observed {
    reads: u32,
    bytes: u64,
    processor: Duration,
}

impl Route {
    /// For `pieces`, which take `stored` bytes in their files.
    pub(super) fn new(
        mode: IoMode,
        pieces: &[Piece],
        stored: u64,
        is_scattered: bool,
        is_mount: bool,
    ) -> Self {
        let is_small = stored < MIN_DIRECT_LOAD && !is_scattered;
        let adapts = mode == IoMode::Auto && !is_small && !is_shared(pieces, stored);
        let mut route = Self {
            is_direct: (mode == IoMode::Direct).into(),
            observed: adapts.then(Mutex::default),
            started: Instant::now(),
            stored,
            fits: OnceLock::new(),
            decodes: pieces.iter().any(|it| it.decoded_len() != it.len),
            is_mount,
        };
        if adapts {
            route.is_direct = (!is_mount || !route.fits()).into();
        }
        route
    }

    pub(super) fn is_direct(&self) -> bool {
        self.is_direct.load(Relaxed)
    }

    /// Whether the page cache should take these bytes in huge pages.
    pub(super) fn suits_huge_pages(&self) -> bool {
        !self.is_mount && self.stored >= MIN_DIRECT_LOAD && platform::huge_pages_are_quick()
    }

    /// Runs a batch of `len` bytes that is not cached, and learns from it.
    pub(super) fn observe<T>(&self, len: u64, run: impl FnOnce() -> T) -> T {
        let Some(observed) = &self.observed else {
            return run();
        };
        let before = Usage::of_thread();
        let outcome = run();
        let usage = Usage::of_thread().since(before);
        if usage.waits > 0 {
            let mut observed = observed.lock().expect("adding does not panic");
            observed.reads += 1;
            observed.bytes += len;
            observed.processor += usage.processor;
            let (seen, elapsed) = (*observed, self.started.elapsed());
            drop(observed);
            let cores = platform::cores();
            let is_direct = seen.suits_direct(elapsed, self.is_direct(), self.decodes, cores);
            self.is_direct.store(is_direct || !self.fits(), Relaxed);
        }
        outcome
    }

    fn fits(&self) -> bool {
        *(self.fits).get_or_init(|| self.stored <= cache_room(self.stored) / MEMORY_PER_CACHED_BYTE)
    }
}

impl Observed {
    /// Each way is left only well past the line between them, so that a load does not waver.
    fn suits_direct(self, elapsed: Duration, is_direct: bool, decodes: bool, cores: usize) -> bool {
        if self.reads < MIN_OBSERVED.0 && elapsed < MIN_OBSERVED.1 {
            return is_direct;
        }
        let rate = self.bytes as f64 / elapsed.as_secs_f64();
        // More threads than this gain little in one file's cache.
        let busy = self.processor.div_duration_f64(elapsed) / cores.min(4) as f64;
        match is_direct {
            true => rate > CACHING_RATE / 2.0 || busy > 1.0 / 6.0,
            // Decoding is as much work either way.
            false => rate > CACHING_RATE || (busy > 0.55 && !decodes),
        }
    }
}

/// What the page cache can take without pushing out its newest bytes, for a read of `len`.
pub(crate) fn cache_room(len: u64) -> u64 {
    /// Asking takes too much of the time to read less than this.
    const MIN_LIMITED: u64 = 32 << 20;
    let free = (len >= MIN_LIMITED).then(platform::free_memory).flatten();
    free.map_or(u64::MAX, |it| it.available)
}

/// Whether much of the load is column slices. Their gaps are what other processes want, as under
/// tensor parallelism, and through the cache the disk delivers them once for all.
fn is_shared(pieces: &[Piece], stored: u64) -> bool {
    /// A shorter stretch of rows is a block that nobody else is likely to want.
    const MIN_COLUMNS: u64 = 256 << 10;
    let columns = (pieces.iter()).filter(|it| it.has_gaps() && it.len >= MIN_COLUMNS);
    columns.fold(0, |sum: u64, it| sum.saturating_add(it.len)) > stored / 4
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The way after one second on two cores.
    fn is_direct_after(was_direct: bool, mib: u64, processor_ms: u64, decodes: bool) -> bool {
        let observed = Observed {
            reads: 50,
            bytes: mib << 20,
            processor: Duration::from_millis(processor_ms),
        };
        observed.suits_direct(Duration::from_secs(1), was_direct, decodes, 2)
    }

    #[test]
    fn the_cache_is_filled_only_while_the_load_waits_for_its_storage() {
        for was_direct in [false, true] {
            assert!(is_direct_after(was_direct, 3000, 200, false), "a fast disk");
            assert!(!is_direct_after(was_direct, 250, 100, false), "a slow disk");
            assert!(is_direct_after(was_direct, 450, 1700, false), "slow memory");
            assert_eq!(is_direct_after(was_direct, 1000, 500, false), was_direct);
        }
        assert!(
            !is_direct_after(false, 600, 1700, true),
            "decoding on a mount"
        );
    }

    #[test]
    fn the_first_reads_change_nothing() {
        let observed = Observed {
            reads: 1,
            ..Observed::default()
        };
        assert!(observed.suits_direct(Duration::from_millis(1), true, false, 2));
        assert!(!observed.suits_direct(Duration::from_millis(100), true, false, 2));
    }
}
