//! The state of free memory when a sample starts. A virtual machine hands it back to its host, in
//! passes, and the next touch of it is then far slower.

use std::time::{Duration, Instant};

use crate::model::GIB;
use crate::platform::page_reporting::PageReporting;
use crate::platform::priming;

/// A virtual machine starts to hand freed memory back after a second or two.
const PRIMING_LASTS: Duration = Duration::from_secs(1);
/// How long a machine gets to come to rest, and how much longer for each GiB of a sample.
const LONGEST_REST: Duration = Duration::from_secs(8);
const REST_PER_GIB: Duration = Duration::from_secs(4);
const UNREST: &str = "the machine did not come to rest: other programs kept freeing memory";

/// What the next samples need.
#[derive(Clone, Copy, Default)]
pub(in crate::measure) struct Demand {
    /// The memory that they will take.
    pub bytes: u64,
    /// What has to stay in the page cache meanwhile.
    pub cached: u64,
    /// The time that the first needs undisturbed, if it is to wait for that.
    pub undisturbed: Option<Duration>,
    /// Whether they are to find memory as a machine at rest has it.
    pub from_idle: bool,
}

pub(super) struct Primer {
    reporting: Option<PageReporting>,
    /// The most that was primed since the last pass, and when.
    backed: Option<(u64, Instant)>,
    last_primed: Instant,
}

impl Primer {
    pub fn new() -> Self {
        Self {
            reporting: PageReporting::watch(),
            backed: None,
            last_primed: Instant::now(),
        }
    }

    /// Returns when the samples may start, having primed `limit` bytes at most. Gives a note if
    /// they were to start from idle, and cannot.
    pub fn prepare(&mut self, demand: Demand, limit: u64) -> Option<&'static str> {
        if let Some(reporting) = self.reporting.as_ref().filter(|_| demand.from_idle) {
            let patience = LONGEST_REST + REST_PER_GIB.mul_f64(demand.bytes as f64 / GIB as f64);
            self.backed = None;
            return (!reporting.wait_for_rest(patience)).then_some(UNREST);
        }
        self.prime(demand.bytes, limit, demand.undisturbed);
        self.last_primed = Instant::now();
        None
    }

    pub fn has_worn_off(&self, demand: Demand) -> bool {
        let has_rested = demand.from_idle && self.reporting.is_some();
        let is_old = self.last_primed.elapsed() > PRIMING_LASTS;
        !has_rested && (is_old || self.has_to_wait(demand.undisturbed))
    }

    /// Whether a sample that needs `gap` undisturbed would meet a pass if it started now.
    fn has_to_wait(&self, gap: Option<Duration>) -> bool {
        (self.reporting.as_ref().zip(gap)).is_some_and(|(reporting, gap)| !reporting.is_gap(gap))
    }

    fn prime(&mut self, bytes: u64, limit: u64, gap: Option<Duration>) {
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
