//! Keeps free memory scarce on a virtual machine that hands it back to its host.
//!
//! Linux does that with a sixteenth of all free memory every two seconds. It stalls the disk and
//! undoes the priming of whatever sample is running, so the less is free, the quieter the samples.

use std::fs;
use std::time::{Duration, Instant};

use memmap2::MmapMut;
use sysinfo::System;

use super::host;

const BLOCK_BYTES: u64 = 256 << 20;
/// More than this has to be free beyond the need before any is taken, so that little goes to and fro.
const SLACK_BYTES: u64 = 4 * BLOCK_BYTES;
/// A run that ends sooner than this would not gain what the memory costs to take.
const GRACE: Duration = Duration::from_secs(5);
/// Taking memory gets one part in this many of the run's time.
const TIME_DIVISOR: u32 = 5;

/// Memory that counts as available, and that the kernel takes back as soon as anyone needs it.
#[derive(Default)]
pub struct Reserve {
    blocks: Vec<MmapMut>,
    /// When the run began. `None` where no reserve is kept.
    began: Option<Instant>,
    spent: Duration,
}

impl Reserve {
    pub fn for_this_machine() -> Self {
        // Under a cgroup's limit, the free memory of the machine is not ours to take.
        let is_all_ours = host::memory()
            .zip(total_and_free())
            .is_some_and(|(ours, [total, _])| ours.total == total);
        Self {
            began: (is_all_ours && reports_free_pages()).then(Instant::now),
            ..Self::default()
        }
    }

    /// Takes or gives back memory until about `bytes` are free.
    pub fn leave_free(&mut self, bytes: u64) {
        self.adjust(bytes, |_| total_and_free().map(|[_, free]| free), block);
    }

    fn adjust(
        &mut self,
        bytes: u64,
        free: impl Fn(&Self) -> Option<u64>,
        block: impl Fn() -> Option<MmapMut>,
    ) {
        let Some(began) = self.began else { return };
        // A block that the kernel has taken back frees nothing, so the count is read afresh.
        while free(self) < Some(bytes) && self.blocks.pop().is_some() {}
        while self.spent < began.elapsed().saturating_sub(GRACE) / TIME_DIVISOR
            && free(self) > Some(bytes.saturating_add(SLACK_BYTES))
        {
            let start = Instant::now();
            let taken = block();
            self.spent += start.elapsed();
            let Some(taken) = taken else { return };
            self.blocks.push(taken);
        }
    }
}

fn total_and_free() -> Option<[u64; 2]> {
    let mut system = System::new().ok()?;
    system.refresh_memory();
    Some([system.total_memory(), system.free_memory()])
}

/// The order of the pages to report stays beyond every real one until a driver asks for them.
fn reports_free_pages() -> bool {
    let order = fs::read_to_string("/sys/module/page_reporting/parameters/page_reporting_order");
    order.is_ok_and(|order| matches!(order.trim().parse(), Ok(0..=10u32)))
}

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn block() -> Option<MmapMut> {
    let memory = host::touched_memory(BLOCK_BYTES)?;
    memory.advise(memmap2::Advice::DontFork).ok()?;
    // SAFETY: nothing reads the memory, so it does not matter when its content is lost.
    unsafe { memory.unchecked_advise(memmap2::UncheckedAdvice::Free) }.ok()?;
    Some(memory)
}

#[cfg(not(target_os = "linux"))]
fn block() -> Option<MmapMut> {
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The blocks that are left free, out of 40, when so many are needed.
    fn free_blocks(reserve: &mut Reserve, needed: u64) -> u64 {
        let free = |it: &Reserve| 40 - it.blocks.len() as u64;
        let bytes = |it: &Reserve| Some(free(it) * BLOCK_BYTES);
        reserve.adjust(needed * BLOCK_BYTES, bytes, || MmapMut::map_anon(1).ok());
        free(reserve)
    }

    fn a_minute_in() -> Reserve {
        let began = Instant::now().checked_sub(Duration::from_secs(60));
        Reserve {
            began,
            ..Reserve::default()
        }
    }

    #[test]
    fn it_leaves_what_is_needed_and_little_more() {
        let reserve = &mut a_minute_in();
        let needs = [8, 10, 20, 18, 100, 0];
        let free = needs.map(|needed| free_blocks(reserve, needed));
        assert_eq!(free, [12, 12, 20, 20, 40, 4]);
    }

    #[test]
    fn without_time_to_spend_it_only_gives_back() {
        let reserve = &mut a_minute_in();
        assert_eq!(free_blocks(reserve, 8), 12);
        reserve.spent = Duration::MAX;
        assert_eq!([20, 8].map(|it| free_blocks(reserve, it)), [20, 20]);
    }

    #[test]
    fn other_machines_keep_all_their_memory() {
        assert_eq!(free_blocks(&mut Reserve::default(), 8), 40);
    }
}
