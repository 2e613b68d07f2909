//! The gaps between the passes in which a virtual machine hands free memory back to its host.
//!
//! Linux starts a pass two seconds after the end of the last. One can stall the disk for half a
//! second, and it undoes the priming. Each batch of a pass raises an interrupt, which is watched.

use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{fs, thread};

/// Work up to this long fits into a gap, with some leeway.
pub const LONGEST_WORK: Duration = Duration::from_millis(1200);
const GAP: Duration = Duration::from_secs(2);
/// A pass has ended once no batch has come for this long.
const SETTLED: Duration = Duration::from_millis(100);
/// If no pass has come by then, there was nothing to hand back.
const IDLE: Duration = Duration::from_millis(2400);
const LONGEST_WAIT: Duration = Duration::from_secs(4);
const POLL: Duration = Duration::from_millis(20);

static INTERRUPT: LazyLock<Option<u32>> =
    LazyLock::new(|| interrupt(&fs::read_to_string("/proc/interrupts").ok()?));

/// About how long this machine takes to come to rest after a sample: a pass, and one that fails to
/// come. It is 0 on a machine that hands nothing back.
pub fn time_to_rest() -> Duration {
    INTERRUPT.map_or(Duration::ZERO, |_| GAP + IDLE)
}

pub struct PageReporting {
    last_batch: Arc<Mutex<Option<Instant>>>,
}

impl PageReporting {
    /// Watches until it is dropped. `None` on a machine that hands nothing back.
    pub fn watch() -> Option<Self> {
        let path = format!("/sys/kernel/irq/{}/per_cpu_count", (*INTERRUPT)?);
        let mut count = fs::read(&path).ok()?;
        let last_batch = Arc::new(Mutex::new(None));
        let watched = Arc::downgrade(&last_batch);
        let poll = move || {
            while let (Some(last_batch), Ok(now)) = (watched.upgrade(), fs::read(&path)) {
                if now != count {
                    count = now;
                    *last_batch.lock().unwrap_or_else(PoisonError::into_inner) =
                        Some(Instant::now());
                }
                thread::sleep(POLL);
            }
        };
        thread::Builder::new().spawn(poll).ok()?;
        Some(Self { last_batch })
    }

    pub fn has_passed(&self, since: Instant) -> bool {
        self.last_batch().is_some_and(|last| last > since)
    }

    /// Whether `work` would end before the next pass.
    pub fn is_gap(&self, work: Duration) -> bool {
        (self.last_batch()).is_none_or(|last| fits(last.elapsed(), work))
    }

    /// Waits until it would. The caller is about to free memory.
    pub fn wait_for_gap(&self, work: Duration) {
        let began = Instant::now();
        while !self.is_gap(work) && began.elapsed() < LONGEST_WAIT {
            thread::sleep(POLL);
        }
        if let Some(last) = &mut *self.last_batch()
            && last.elapsed() > IDLE
        {
            // The pass that was due found nothing, so the next counts from that freeing.
            *last = Instant::now() - SETTLED;
        }
    }

    /// Waits until all that is free has been handed back, which shows in a pass that does not come.
    /// Tells whether that happened within `patience`.
    pub fn wait_for_rest(&self, patience: Duration) -> bool {
        let began = Instant::now();
        let is_at_rest = || (self.last_batch().unwrap_or(began).max(began)).elapsed() > IDLE;
        while !is_at_rest() && began.elapsed() < patience && !super::signals::stop_requested() {
            thread::sleep(POLL);
        }
        is_at_rest()
    }

    fn last_batch(&self) -> MutexGuard<'_, Option<Instant>> {
        (self.last_batch.lock()).unwrap_or_else(PoisonError::into_inner)
    }
}

/// The number of the balloon driver's interrupt for these passes, from `/proc/interrupts`.
fn interrupt(table: &str) -> Option<u32> {
    let line = table.lines().find(|it| it.ends_with("-reporting_vq"))?;
    line.split_once(':')?.0.trim().parse().ok()
}

fn fits(since_batch: Duration, work: Duration) -> bool {
    let leeway = work / 4 + POLL;
    since_batch > IDLE || (since_batch >= SETTLED && since_batch + work + leeway <= GAP)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_reporting_queue_is_watched() {
        let stats = "      CPU0  CPU1\n  31:  0  582  PCI-MSIX  3-edge  virtio0-stats\n";
        let reporting = "  32:  1014  0  PCI-MSIX  4-edge  virtio0-reporting_vq\n";
        assert_eq!(interrupt(stats), None);
        assert_eq!(interrupt(&[stats, reporting].concat()), Some(32));
    }

    #[test]
    fn work_starts_after_one_pass_and_ends_before_the_next() {
        let since = [50, 100, 1400, 1500, 2300, 2500].map(Duration::from_millis);
        let fitting = since.map(|since| fits(since, Duration::from_millis(400)));
        assert_eq!(fitting, [false, true, true, false, false, true]);
        assert!(fits(SETTLED + POLL * 2, LONGEST_WORK));
    }

    #[test]
    fn a_gap_begins_anew_after_a_pass_that_found_nothing() {
        let now = Instant::now();
        let last_batch = Arc::new(Mutex::new(Some(now - IDLE - POLL)));
        let reporting = PageReporting { last_batch };
        reporting.wait_for_gap(LONGEST_WORK);
        assert!(*reporting.last_batch() >= Some(now - SETTLED));
    }
}
