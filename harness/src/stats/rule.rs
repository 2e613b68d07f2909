//! The one rule that turns two cells' times into a verdict.

use super::interval::{Interval, centre, least_values};
use super::times::Times;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rule {
    /// A cell is faster or slower once it is shown to differ by more than this share. Two copies
    /// of one file differ a little, so a margin of zero would name false winners.
    pub margin: f64,
    /// Otherwise it is the same once it is shown to differ by less than this share.
    pub tolerance: f64,
    /// The chance that an interval ever misses the truth.
    pub error: f64,
}

impl Default for Rule {
    fn default() -> Self {
        Self {
            margin: 0.03,
            tolerance: 0.10,
            error: 0.05,
        }
    }
}

/// How one cell fared against another, over the rounds that both took.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Comparison {
    /// The other's time over this one's.
    pub speedup: f64,
    /// `None` while the rounds are too few.
    pub interval: Option<Interval>,
    pub rounds: usize,
    rule: Rule,
}

impl Rule {
    /// The rule for each of `cells` comparisons that share one error level.
    pub fn divided_among(self, cells: usize) -> Self {
        Self {
            error: self.error / cells.max(1) as f64,
            ..self
        }
    }

    /// The fewest rounds that give an interval.
    pub fn least_rounds(self) -> usize {
        least_values(self.error)
    }

    /// `None` if the two took no round together.
    pub fn compare(self, cell: &Times, other: &Times) -> Option<Comparison> {
        let logs = cell.log_speedups(other);
        let rounds = logs.len();
        let (centre, interval) = centre(logs, self.error)?;
        Some(Comparison {
            speedup: centre.exp(),
            interval: interval.map(|logs| Interval {
                low: logs.low.exp(),
                high: logs.high.exp(),
            }),
            rounds,
            rule: self,
        })
    }
}

impl Comparison {
    pub fn is_faster(&self) -> bool {
        (self.interval).is_some_and(|it| it.low > 1.0 + self.rule.margin)
    }

    pub fn is_slower(&self) -> bool {
        self.reversed().is_faster()
    }

    pub fn is_same(&self) -> bool {
        !self.is_faster() && !self.is_slower() && self.is_within(self.rule.tolerance)
    }

    pub fn is_decided(&self) -> bool {
        self.is_faster() || self.is_slower() || self.is_same()
    }

    /// Whether a slowdown of the tolerance is ruled out, which takes only the interval's slow end.
    pub fn is_cleared(&self) -> bool {
        self.rules_out_slowdown(self.rule.tolerance)
    }

    pub fn rules_out_slowdown(&self, share: f64) -> bool {
        (self.interval).is_some_and(|it| it.low * (1.0 + share) >= 1.0)
    }

    /// Whether the two are shown to differ by less than `share`, either way.
    pub fn is_within(&self, share: f64) -> bool {
        self.rules_out_slowdown(share) && self.reversed().rules_out_slowdown(share)
    }

    /// Whether the interval reaches into the tolerance, so that the two may be close.
    pub fn is_near(&self) -> bool {
        let bound = 1.0 + self.rule.tolerance;
        (self.interval).is_none_or(|it| it.low <= bound && it.high >= 1.0 / bound)
    }

    /// Whether the speed-up is known to within `share`, either way.
    pub fn is_known_to(&self, share: f64) -> bool {
        (self.interval).is_some_and(|it| (it.high / it.low).sqrt() <= 1.0 + share)
    }

    /// The other against this one.
    pub fn reversed(&self) -> Self {
        Self {
            speedup: self.speedup.recip(),
            interval: self.interval.map(|it| Interval {
                low: it.high.recip(),
                high: it.low.recip(),
            }),
            ..*self
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn verdicts_follow_the_margin_and_then_the_tolerance() {
        let verdicts = |low, high| {
            let it = Comparison {
                speedup: low,
                interval: Some(Interval { low, high }),
                rounds: 7,
                rule: Rule::default(),
            };
            [
                it.is_faster(),
                it.is_slower(),
                it.is_same(),
                it.is_cleared(),
            ]
            .map(u8::from)
        };
        assert_eq!(verdicts(1.031, 1.05), [1, 0, 0, 1]);
        assert_eq!(verdicts(0.95, 0.97), [0, 1, 0, 1]);
        assert_eq!(verdicts(0.91, 1.099), [0, 0, 1, 1]);
        assert_eq!(verdicts(1.029, 1.101), [0, 0, 0, 1]);
        assert_eq!(verdicts(0.90, 0.98), [0, 0, 0, 0]);
    }
}
