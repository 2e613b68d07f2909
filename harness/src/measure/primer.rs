//! How much memory to prime for a sample, and when the sample may start.

use std::time::{Duration, Instant};

use crate::platform::page_reporting::PageReporting;
use crate::platform::priming;

#[derive(Default)]
pub(super) struct Primer {
    reporting: Option<PageReporting>,
    /// The most that was primed since the last pass, and when.
    backed: Option<(u64, Instant)>,
}

impl Primer {
    pub fn new() -> Self {
        Self {
            reporting: PageReporting::watch(),
            backed: None,
        }
    }

    /// Whether a sample that needs `gap` undisturbed would meet a pass if it started now.
    pub fn has_to_wait(&self, gap: Option<Duration>) -> bool {
        (self.reporting.as_ref().zip(gap)).is_some_and(|(reporting, gap)| !reporting.is_gap(gap))
    }

    /// Primes for a sample that takes `bytes`, up to `limit`, and returns when it may start.
    pub fn prime(&mut self, bytes: u64, limit: u64, gap: Option<Duration>) {
        // Without passes, any page that was used lately is as good as a primed one.
        let Some(reporting) = &self.reporting else {
            return drop(priming::take(amount(bytes, 0, 0).min(limit)));
        };
        let backed = (self.backed)
            .filter(|&(_, since)| !reporting.has_passed(since) && !self.has_to_wait(gap))
            .map_or(0, |(bytes, _)| bytes);
        let amount = amount(bytes, priming::kept_by_one_core(), backed).min(limit);
        // A pass takes only free memory, so this is held during the wait.
        let _primed = priming::take(amount);
        let (began, must_wait) = (Instant::now(), self.has_to_wait(gap));
        if let Some(gap) = gap {
            reporting.wait_for_gap(gap);
        }
        self.backed = Some(match must_wait {
            true => (amount, Instant::now()),
            false => (amount.max(backed), began),
        });
    }
}

/// The worker may get none of the `kept` bytes, so there must be `bytes` more. Priming those for
/// every sample would take longer than a short one does, and they stay `backed` until the next pass.
fn amount(bytes: u64, kept: u64, backed: u64) -> u64 {
    let needed = match bytes + kept {
        all if all > backed => all,
        _ => bytes,
    };
    needed + needed / 10
}

#[cfg(test)]
mod tests {
    use super::amount;

    #[test]
    fn what_a_core_keeps_is_primed_too_unless_it_is_still_backed() {
        assert_eq!(amount(100, 0, 0), 110);
        assert_eq!(amount(100, 800, 0), 990);
        assert_eq!(amount(100, 850, 990), 110);
        assert_eq!(amount(200, 800, 990), 1100);
    }
}
