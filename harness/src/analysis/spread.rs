//! A median, and how well it is known.

use crate::text;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Spread {
    pub median: f64,
    pub low: f64,
    pub high: f64,
    /// Whether the bounds are a 95% interval. Otherwise they are the extreme samples.
    pub is_interval: bool,
}

impl Spread {
    /// With the range of the samples. An end that is unknown lies on the median.
    pub fn range(median: f64, low: Option<f64>, high: Option<f64>) -> Self {
        Self {
            median,
            low: low.map_or(median, |low| low.min(median)),
            high: high.map_or(median, |high| high.max(median)),
            is_interval: false,
        }
    }

    /// `None` unless both ends are known.
    pub fn interval(median: f64, low: Option<f64>, high: Option<f64>) -> Option<Self> {
        Some(Self {
            is_interval: true,
            ..Self::range(median, Some(low?), Some(high?))
        })
    }

    /// A figure without bounds.
    pub fn exact(value: f64) -> Self {
        Self::range(value, None, None)
    }

    /// The same samples after `f`, which may rise or fall but not both.
    pub fn map(self, f: impl Fn(f64) -> f64) -> Self {
        let (a, b) = (f(self.low), f(self.high));
        Self {
            is_interval: self.is_interval,
            ..Self::range(f(self.median), Some(a.min(b)), Some(a.max(b)))
        }
    }

    /// How far the farther bound lies from the median, as a share of it. `None` without bounds.
    pub fn reach(self) -> Option<f64> {
        let far = (self.high - self.median).max(self.median - self.low);
        (self.low < self.high).then(|| far / self.median)
    }

    /// Whether the bounds differ more than twofold, as when a disk stalls under some samples.
    pub fn is_unsteady(self) -> bool {
        self.high > 2.0 * self.low
    }
}

/// Such as `312 (305–330)` with an interval, and `312 [305–330]` with a range.
impl std::fmt::Display for Spread {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [median, low, high] = [self.median, self.low, self.high].map(text::figure);
        match self.is_interval {
            _ if low == high => write!(f, "{median}"),
            true => write!(f, "{median} ({low}–{high})"),
            false => write!(f, "{median} [{low}–{high}]"),
        }
    }
}
