//! The kinds of chart, which know nothing about benchmarks.
//!
//! A [`Chart`] is measured and laid out once, as marks on a canvas, and plotters paints the same
//! marks as SVG and as PNG. Text is measured before it is placed, so nothing overlaps or is clipped
//! whatever the names and however many rows there are.

mod axis;
mod bars;
mod canvas;
mod chart;
mod font;
mod lines;
mod paint;
mod scatter;

pub use bars::{Bar, Bars, Length, Reference};
pub use canvas::Colour;
pub use chart::{Chart, NARROW, Panel, WIDE};
pub use lines::{Lines, Series};
pub use scatter::{Point, Scatter};

/// The median of some samples, and their range.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Spread {
    pub median: f64,
    pub low: f64,
    pub high: f64,
}

impl Spread {
    /// An end of the range that is unknown lies on the median.
    pub fn new(median: f64, low: Option<f64>, high: Option<f64>) -> Self {
        Self {
            median,
            low: low.map_or(median, |low| low.min(median)),
            high: high.map_or(median, |high| high.max(median)),
        }
    }

    /// A figure without a range.
    pub fn exact(value: f64) -> Self {
        Self::new(value, None, None)
    }

    /// The same samples after `f`, which may rise or fall but not both.
    pub fn map(self, f: impl Fn(f64) -> f64) -> Self {
        let (a, b) = (f(self.low), f(self.high));
        Self::new(f(self.median), Some(a.min(b)), Some(a.max(b)))
    }

    /// Whether the samples differ more than twofold, as when a disk stalls under some of them.
    pub fn is_unsteady(self) -> bool {
        self.high > 2.0 * self.low
    }

    /// Whether the two ranges share a value.
    pub fn overlaps(self, other: Self) -> bool {
        self.low <= other.high && other.low <= self.high
    }
}
