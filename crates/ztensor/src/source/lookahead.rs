//! Keeps the disk ahead of a parser that hops from one small tensor's header to the next.
//!
//! The system's own read-ahead takes such hops for random access, and on a cold disk each of them
//! would then wait for a read of its own.

use std::ops::Range;

use super::MAX_SKIPPED;

/// A few biases between large matrices are not yet a pattern.
const MIN_HOPS: u32 = 16;
const MAX_LEAD: u64 = 8 << 20;

#[derive(Default)]
pub(super) struct Lookahead {
    /// From where the short hops began to where the last read ended.
    run: Range<u64>,
    hops: u32,
    fetched_to: u64,
}

impl Lookahead {
    /// Notes a read. Gives the range to prefetch, if it is time to.
    pub(super) fn after(&mut self, read: Range<u64>) -> Option<Range<u64>> {
        if read.start < self.run.start || read.start > self.run.end + MAX_SKIPPED {
            *self = Self {
                run: read,
                ..Self::default()
            };
            return None;
        }
        self.hops = self
            .hops
            .saturating_add(u32::from(read.start > self.run.end));
        self.run.end = self.run.end.max(read.end);
        // No further than the pattern has held so far, which bounds what is fetched in vain.
        let lead = (self.run.end - self.run.start).min(MAX_LEAD);
        if self.hops < MIN_HOPS || self.fetched_to > self.run.end + lead / 2 {
            return None;
        }
        let start = self.fetched_to.max(self.run.end);
        self.fetched_to = self.run.end + lead;
        Some(start..self.fetched_to)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 10,000 reads, `step` bytes apart, were not prefetched, and how many hints it took.
    fn misses_and_hints(step: u64) -> (usize, usize) {
        let (mut lookahead, mut fetched) = (Lookahead::default(), Vec::<Range<u64>>::new());
        let misses = (0..10_000).map(|index| index * step).filter(|start| {
            let missed = !fetched.iter().any(|range| range.contains(start));
            fetched.extend(lookahead.after(*start..start + 512));
            missed
        });
        (misses.count(), fetched.len())
    }

    #[test]
    fn stays_ahead_of_short_hops() {
        let (misses, hints) = misses_and_hints(10 << 10);
        assert!(misses <= 17 && hints < 50, "{misses} misses, {hints} hints");
    }

    #[test]
    fn fetches_no_large_tensors() {
        assert_eq!(misses_and_hints(1 << 20).1, 0);
    }
}
