//! Small panels with one line in each, so that lines never tangle.

use super::axis::{Axis, Frame, label_below};
use super::bars::{dashed_key, draw_name};
use super::canvas::{Anchor, Canvas, Colour, Column};
use super::font::Font;
use crate::analysis::Spread;
use crate::text;

const MIN_PANEL_WIDTH: f64 = 185.0;
const PLOT_HEIGHT: f64 = 100.0;

/// A grid with one panel for each series.
#[derive(Debug, Clone, Default)]
pub struct Lines {
    pub heading: String,
    /// What the two axes measure, with their units.
    pub axes: String,

    /// The place and label of each step along the horizontal axis, rising.
    pub steps: Vec<(f64, String)>,
    pub series: Vec<Series>,
    /// Drawn dashed in every panel. Its name says what it is.
    pub reference: Option<Series>,
    /// Whether each panel has a vertical axis of its own. They then stand in pairs.
    pub own_scales: bool,
}

#[derive(Debug, Clone)]
pub struct Series {
    pub name: String,
    /// Small print below the name.
    pub detail: String,
    pub colour: Colour,
    /// The value at each step, if there is one.
    pub values: Vec<Option<Spread>>,
    /// The steps at which it changed, each with the colour of the stroke that leads there.
    pub changes: Vec<(usize, Colour)>,
    /// What changed, and why values are missing.
    pub note: String,
}

impl Lines {
    /// Draws the grid and returns its bottom edge.
    pub(super) fn draw(&self, canvas: &mut Canvas, mut column: Column) -> f64 {
        canvas.paragraph(&self.heading, &mut column, Font::HEADING);
        canvas.paragraph(&self.axes, &mut column, Font::NOTE);
        if let Some(reference) = &self.reference {
            dashed_key(canvas, &reference.name, &mut column);
        }
        let fit = ((column.width() / MIN_PANEL_WIDTH) as usize).max(1);
        let rows = self.series.len().div_ceil(fit).max(1);
        let across = match self.own_scales {
            true => 2,
            false => self.series.len().div_ceil(rows).max(2),
        };
        let shared = axis_of(self.series.iter().chain(&self.reference));
        for row in self.series.chunks(across) {
            column.top += 10.0;
            let bottoms = row.iter().enumerate().map(|(index, series)| {
                let own = self.own_scales.then(|| axis_of([series].into_iter()));
                let axis = own.as_ref().unwrap_or(&shared);
                self.draw_panel(canvas, column.part(index, across, 14.0), axis, series)
            });
            column.top = bottoms.fold(0.0, f64::max);
        }
        column.top
    }

    fn draw_panel(&self, canvas: &mut Canvas, mut at: Column, axis: &Axis, series: &Series) -> f64 {
        let frame = Frame {
            left: at.left + axis.label_width(),
            right: at.right - 10.0,
            top: at.top + 36.0,
            bottom: at.top + 36.0 + PLOT_HEIGHT,
        };
        let heading = [&series.name, &series.detail];
        let corner = (frame.left, at.top + 12.0);
        draw_name(canvas, heading, corner, Anchor::Left, at.right - frame.left);
        axis.draw_left(canvas, frame);
        let steps = self.shares();
        label_below(canvas, frame, &steps);

        let place = |step: usize, value: f64| (frame.x(steps[step].0), frame.y(axis.share(value)));
        let path = |series: &Series| -> Vec<_> {
            let values = series.values.iter().enumerate();
            (values.filter_map(|(step, value)| Some((step, (*value)?)))).collect()
        };
        let segments = |series: &Series| -> Vec<_> {
            let points = path(series).into_iter();
            let points: Vec<_> = points.map(|(step, v)| place(step, v.median)).collect();
            points.windows(2).map(|pair| (pair[0], pair[1])).collect()
        };
        for (from, to) in self.reference.iter().flat_map(segments) {
            canvas.dashes(from, to);
        }
        if let Some([(_, only)]) = self.reference.as_ref().map(path).as_deref() {
            let y = frame.y(axis.share(only.median));
            canvas.dashes((frame.left, y), (frame.right, y));
        }
        for ((from, to), (step, _)) in segments(series)
            .into_iter()
            .zip(path(series).into_iter().skip(1))
        {
            match series.changes.iter().find(|it| it.0 == step) {
                Some(&(_, colour)) => {
                    canvas.line(from, to, 3.0, colour);
                    canvas.dot(to, 6.0, colour);
                }
                None => canvas.line(from, to, 2.0, series.colour),
            }
        }
        for (step, value) in path(series) {
            canvas.whisker(
                place(step, value.low),
                place(step, value.high),
                value.is_interval,
            );
            canvas.dot(place(step, value.median), 3.0, series.colour);
        }
        let has_room = self.own_scales && (frame.right - frame.left) / steps.len() as f64 > 50.0;
        let labelled = if has_room { steps.len() } else { 1 };
        for (step, last) in path(series).into_iter().rev().take(labelled) {
            // Below the line if there is room, since the reference is usually above it.
            let (x, below) = place(step, last.low);
            let y = if below + 18.0 < frame.bottom {
                below + 13.0
            } else {
                (place(step, last.high).1 - 10.0).max(frame.top - 6.0)
            };
            let label = Font::DETAIL.fit(&text::figure(last.median), frame.right - frame.left);
            let x = (x + 8.0).max(frame.left + Font::DETAIL.width(&label));
            let blank = (x - Font::DETAIL.width(&label) - 1.0, y - 5.0);
            canvas.rectangle(blank, (x + 1.0, y + 4.0), Colour::WHITE);
            canvas.text(&label, (x, y), Anchor::Right, Font::DETAIL);
        }

        at.top = frame.bottom + 19.0;
        at.left = frame.left;
        let note = Font::DETAIL.fit(&series.note, at.width() * 4.5);
        canvas.paragraph(&note, &mut at, Font::DETAIL);
        at.top
    }

    /// The steps, placed along `0.0..=1.0` with a little room at both ends.
    fn shares(&self) -> Vec<(f64, String)> {
        let first = self.steps.first().map_or(0.0, |step| step.0);
        let span = self.steps.last().map_or(0.0, |step| step.0) - first;
        let share = |at: f64| if span > 0.0 { (at - first) / span } else { 0.5 };
        (self.steps.iter())
            .map(|(at, label)| (0.05 + 0.9 * share(*at), label.clone()))
            .collect()
    }
}

fn axis_of<'a>(series: impl Iterator<Item = &'a Series>) -> Axis {
    let highs = series.flat_map(|series| series.values.iter().flatten().map(|it| it.high));
    Axis::linear(0.0, highs.fold(0.0, f64::max), 4.0)
}
