//! Scales with round ticks.

use super::canvas::{Anchor, Canvas, Colour};
use super::font::Font;

/// Maps values onto `0.0..=1.0`. Its first and last ticks are its ends.
#[derive(Debug, Clone)]
pub struct Axis {
    ticks: Vec<f64>,
    logarithmic: bool,
}

/// The edges of a plot, in pixels.
#[derive(Debug, Clone, Copy)]
pub struct Frame {
    pub left: f64,
    pub right: f64,
    pub top: f64,
    pub bottom: f64,
}

impl Frame {
    pub fn x(self, share: f64) -> f64 {
        self.left + share * (self.right - self.left)
    }

    pub fn y(self, share: f64) -> f64 {
        self.bottom - share * (self.bottom - self.top)
    }
}

impl Axis {
    /// Covers `low..=high` in about `steps` equal steps.
    pub fn linear(low: f64, high: f64, steps: f64) -> Self {
        let span = Some(high - low).filter(|span| span.is_normal() && *span > 0.0);
        let rough = span.unwrap_or(1.0) / steps.max(1.0);
        let decade = 10f64.powf(rough.log10().floor());
        let round = [1.0, 2.0, 2.5, 5.0]
            .into_iter()
            .find(|m| m * decade >= rough);
        let step = round.unwrap_or(10.0) * decade;
        let first = (low / step).floor();
        let count = ((high / step).ceil() - first).clamp(1.0, 20.0) as u32;
        Self {
            ticks: (0..=count).map(|i| (first + f64::from(i)) * step).collect(),
            logarithmic: false,
        }
    }

    /// Covers the positive values `low..=high`, with more ticks to a decade the fewer there are.
    pub fn logarithmic(low: f64, high: f64) -> Self {
        let low = low.clamp(1e-12, 1e12);
        let high = high.clamp(low, 1e12);
        let multiples: &[f64] = match high / low {
            ..30.0 => &[1.0, 2.0, 5.0],
            ..1000.0 => &[1.0, 3.0],
            _ => &[1.0],
        };
        let decade = |power| multiples.iter().map(move |m| m * 10f64.powi(power));
        let round: Vec<f64> = (-13..=13).flat_map(decade).collect();
        let first = round.partition_point(|&tick| tick <= low) - 1;
        let last = round.partition_point(|&tick| tick < high).max(first + 1);
        Self {
            ticks: round[first..=last].to_vec(),
            logarithmic: true,
        }
    }

    pub fn end(&self) -> f64 {
        self.ticks[self.ticks.len() - 1]
    }

    pub fn share(&self, value: f64) -> f64 {
        let scale = |v: f64| if self.logarithmic { v.ln() } else { v };
        let (low, high) = (self.ticks[0], self.end());
        ((scale(value) - scale(low)) / (scale(high) - scale(low))).clamp(0.0, 1.0)
    }

    /// Each tick's place and label.
    pub fn ticks(&self) -> Vec<(f64, String)> {
        let label = |tick: f64| {
            // Six digits drop the error that multiplying the step leaves.
            let rounded: f64 = format!("{tick:.5e}").parse().unwrap_or(tick);
            if rounded == 0.0 || (1e-4..1e7).contains(&rounded) {
                rounded.to_string()
            } else {
                format!("{rounded:e}")
            }
        };
        (self.ticks.iter().map(|&t| (self.share(t), label(t)))).collect()
    }

    /// The room that the labels need to the left of a plot.
    pub fn label_width(&self) -> f64 {
        Font::DETAIL.widest(self.ticks().iter().map(|(_, label)| label)) + 6.0
    }

    /// Draws grid lines across `frame`, with labels to its left.
    pub fn draw_left(&self, canvas: &mut Canvas, frame: Frame) {
        let mut free = f64::INFINITY;
        for (share, label) in self.ticks() {
            let y = frame.y(share).round();
            canvas.line((frame.left, y), (frame.right, y), 1.0, Colour::GRID);
            if y <= free {
                canvas.text(&label, (frame.left - 5.0, y), Anchor::Right, Font::DETAIL);
                free = y - Font::DETAIL.line_height();
            }
        }
    }

    /// Draws grid lines down `frame`, with labels below it.
    pub fn draw_below(&self, canvas: &mut Canvas, frame: Frame) {
        let ticks = self.ticks();
        for (share, _) in &ticks {
            let x = frame.x(*share).round();
            canvas.line((x, frame.top), (x, frame.bottom), 1.0, Colour::GRID);
        }
        label_below(canvas, frame, &ticks);
    }
}

/// Writes the labels of rising `ticks` below `frame`, as many as have room.
pub fn label_below(canvas: &mut Canvas, frame: Frame, ticks: &[(f64, String)]) {
    for (x, label) in place_labels(frame, ticks) {
        let at = (x, frame.bottom + 11.0);
        canvas.text(&label, at, Anchor::Centre, Font::DETAIL);
    }
}

/// The centres and texts of every label, or of every second or third, so that gaps are regular.
/// They count from the right, where the largest or latest is.
fn place_labels(frame: Frame, ticks: &[(f64, String)]) -> Vec<(f64, String)> {
    const OVERHANG: f64 = 14.0;
    let font = Font::DETAIL;
    let room = (frame.right - frame.left) / ticks.len().min(2) as f64;
    let half = |label: &str| font.width(label) / 2.0;
    let place = |(share, label): &(f64, String)| {
        let label = font.fit_name(label, room);
        let inset = half(&label) - OVERHANG;
        let x = (frame.x(*share).max(frame.left + inset)).min(frame.right - inset);
        (x, label)
    };
    let are_apart = |labels: &Vec<(f64, String)>| {
        (labels.iter().zip(&labels[1..]))
            .all(|((right, a), (left, b))| right - left >= half(a) + half(b) + 5.0)
    };
    (1..=ticks.len())
        .map(|stride| ticks.iter().rev().step_by(stride).map(place).collect())
        .find(are_apart)
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(axis: &Axis) -> Vec<String> {
        axis.ticks().into_iter().map(|(_, label)| label).collect()
    }

    #[test]
    fn ticks_are_round_and_cover_the_values() {
        let linear = Axis::linear(0.0, 0.37, 4.0);
        assert_eq!(labels(&linear), ["0", "0.1", "0.2", "0.3", "0.4"]);
        assert_eq!(linear.share(0.2), 0.5);
        let logarithmic = Axis::logarithmic(0.04, 8.0);
        assert_eq!(labels(&logarithmic), ["0.03", "0.1", "0.3", "1", "3", "10"]);
    }

    #[test]
    fn crowded_labels_are_thinned_evenly() {
        let ticks = Axis::linear(0.0, 11_000.0, 6.0).ticks();
        let shown = |right: f64| -> Vec<String> {
            let frame = Frame {
                left: 0.0,
                right,
                top: 0.0,
                bottom: 0.0,
            };
            let placed = place_labels(frame, &ticks).into_iter();
            placed.rev().map(|(_, label)| label).collect()
        };
        assert_eq!(shown(600.0).len(), 7);
        // Wide enough for the four-digit labels alone.
        let step = Font::DETAIL.width("8000") + 6.0;
        assert_eq!(shown(6.0 * step), ["0", "4000", "8000", "12000"]);
    }

    #[test]
    fn an_empty_range_still_has_two_ends() {
        assert_eq!(labels(&Axis::linear(0.0, 0.0, 1.0)), ["0", "1"]);
        assert_eq!(labels(&Axis::logarithmic(1.0, 1.0)), ["1", "2"]);
    }
}
