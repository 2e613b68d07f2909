//! Chooses between huge and small pages by what their faults are seen to cost.
//!
//! A huge page is usually ten times quicker to get than its worth of small ones. It is several
//! times slower where the system has to compact memory for it, or where a virtual machine has
//! handed its large free blocks back to the host.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};
use std::time::Duration;

use super::memory::{Arena, HUGE_PAGE};
use super::{BLOCK, os};

/// About what a huge page's worth of small ones costs, on a slow machine.
const SLOW_FAULT: Duration = Duration::from_millis(1);
/// One slow fault may be a hiccup.
const SLOW_FAULTS_IN_A_ROW: u8 = 3;
/// Finding out again then costs a few hundredths of the time.
const VERDICT_LASTS: Duration = Duration::from_millis(250);

/// For the whole process, since a model may be loaded in many small calls.
static SLOW_FAULTS: AtomicU8 = AtomicU8::new(0);
/// In nanoseconds of the system's clock.
static SLOW_UNTIL: AtomicU64 = AtomicU64::new(0);

/// The bytes that were freed lately, and until when they count.
static FREED: AtomicU64 = AtomicU64::new(0);
static FREED_UNTIL: AtomicU64 = AtomicU64::new(0);

pub(super) fn huge_pages_are_slow() -> bool {
    is_ahead(&SLOW_UNTIL) && !is_recycling()
}

/// A process that frees what it has loaded gets those pages back for its next load. For so many
/// bytes, even slow huge pages are worth having.
fn is_recycling() -> bool {
    FREED.load(Relaxed) >= HUGE_PAGE as u64 && is_ahead(&FREED_UNTIL)
}

pub(super) fn note_freed(len: usize) {
    let before = if is_recycling() {
        FREED.load(Relaxed)
    } else {
        0
    };
    FREED.store(before.max(len as u64), Relaxed);
    FREED_UNTIL.store(from_now(), Relaxed);
}

fn is_ahead(time: &AtomicU64) -> bool {
    let time = Duration::from_nanos(time.load(Relaxed));
    !time.is_zero() && os::now() < time
}

fn from_now() -> u64 {
    (os::now() + VERDICT_LASTS).as_nanos() as u64
}

/// Tries a few, for one who would have the page cache take many.
pub(crate) fn huge_pages_are_quick() -> bool {
    const TRIED: usize = 8;
    Arena::contiguous((TRIED * HUGE_PAGE) as u64).is_ok_and(|mut arena| {
        let mut pages = arena.iter_mut().step_by(HUGE_PAGE).take(TRIED);
        pages.all(|byte| time_fault(byte) < SLOW_FAULT)
    })
}

/// The memory that one load fills.
#[derive(Default)]
pub(crate) struct Pages {
    /// Stretches of addresses.
    spans: Vec<Range<usize>>,
    are_small: AtomicBool,
}

impl Pages {
    pub(crate) fn new<'a>(buffers: impl Iterator<Item = &'a [u8]>) -> Self {
        let mut spans = Vec::<Range<usize>>::new();
        for Range { start, end } in buffers.map(<[u8]>::as_ptr_range) {
            match spans.last_mut() {
                Some(last) if (last.end..=last.end + BLOCK).contains(&start.addr()) => {
                    last.end = end.addr();
                }
                _ => spans.push(start.addr()..end.addr()),
            }
        }
        Self {
            spans,
            are_small: false.into(),
        }
    }

    /// Whether huge pages were given up.
    pub(crate) fn are_small(&self) -> bool {
        self.are_small.load(Relaxed)
    }

    /// Takes and times the faults of the huge pages that start in `memory`, which is about to be
    /// filled. Once those are slow, all that is left of the load gets small ones.
    pub(crate) fn touch(&self, memory: &mut [u8]) {
        let lead = memory.as_ptr().addr() % HUGE_PAGE;
        let first = if lead < BLOCK && memory.len() >= BLOCK {
            0
        } else {
            (HUGE_PAGE - lead) % HUGE_PAGE
        };
        for byte in memory.iter_mut().skip(first).step_by(HUGE_PAGE) {
            if self.are_small() {
                return;
            }
            if huge_pages_are_slow() {
                if !self.are_small.swap(true, Relaxed) {
                    self.spans.iter().cloned().for_each(os::prefer_small_pages);
                }
                return;
            }
            note_fault(time_fault(byte));
        }
    }
}

/// In time on the processor, since the thread may have to wait for its turn.
fn time_fault(byte: &mut u8) -> Duration {
    let before = os::thread_time();
    // A read would map the system's page of zeros, and leave the real fault for later.
    // SAFETY: the byte is borrowed exclusively.
    let byte = unsafe { AtomicU8::from_ptr(byte) };
    byte.store(byte.swap(0, Relaxed), Relaxed);
    os::thread_time() - before
}

fn note_fault(time: Duration) {
    if time < SLOW_FAULT {
        SLOW_FAULTS.store(0, Relaxed);
    } else if is_recycling() {
        let _ = FREED.try_update(Relaxed, Relaxed, |it| it.checked_sub(HUGE_PAGE as u64));
    } else if SLOW_FAULTS.fetch_add(1, Relaxed) >= SLOW_FAULTS_IN_A_ROW - 1 {
        SLOW_FAULTS.store(0, Relaxed);
        SLOW_UNTIL.store(from_now(), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn touching_changes_no_byte_and_neighbours_make_one_span() {
        let mut memory = vec![7; 3 * HUGE_PAGE];
        let pages = Pages::new(
            [
                &memory[..100],
                &memory[164..HUGE_PAGE],
                &memory[2 * HUGE_PAGE..],
            ]
            .into_iter(),
        );
        assert_eq!(
            Vec::from_iter(pages.spans.iter().map(Range::len)),
            [HUGE_PAGE; 2]
        );
        pages.touch(&mut memory);
        assert!(memory == vec![7; 3 * HUGE_PAGE]);
    }
}
