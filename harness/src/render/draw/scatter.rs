//! Named points on a logarithmic vertical scale.

use std::collections::BTreeSet;

use super::axis::{Axis, Frame};
use super::bars::{Reference, dashed_key, two_lines};
use super::canvas::{Anchor, Canvas, Colour, Column};
use super::font::Font;
use crate::analysis::Spread;

const NAME_HEIGHT: f64 = 30.0;

#[derive(Debug, Clone, Default)]
pub struct Scatter {
    pub heading: String,
    /// What the vertical axis measures, with its unit.
    pub y_axis: String,
    /// What the horizontal axis measures, with its unit.
    pub x_axis: String,
    /// The unit of the vertical axis.
    pub unit: &'static str,
    pub points: Vec<Point>,
    /// A value on the vertical axis.
    pub reference: Option<Reference>,
    /// One line for each point that is missing.
    pub notes: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct Point {
    pub name: String,
    /// Listed below the plot.
    pub library: String,
    /// Small print below the name.
    pub detail: String,
    pub colour: Colour,
    pub x: f64,
    /// Above zero.
    pub y: Spread,
}

impl Scatter {
    /// Draws the panel and returns its bottom edge.
    pub(super) fn draw(&self, canvas: &mut Canvas, mut column: Column) -> f64 {
        canvas.paragraph(&self.heading, &mut column, Font::HEADING);
        canvas.paragraph(&self.y_axis, &mut column, Font::NOTE);
        if let Some(reference) = &self.reference {
            dashed_key(canvas, &reference.label, &mut column);
        }
        if !self.points.is_empty() {
            column.top = self.draw_plot(canvas, column);
        }
        let libraries = self.points.iter().map(|point| point.library.as_str());
        let libraries: BTreeSet<&str> = libraries.filter(|name| !name.is_empty()).collect();
        canvas.paragraph(
            &Vec::from_iter(libraries).join("; "),
            &mut column,
            Font::DETAIL,
        );
        for note in &self.notes {
            let note = Font::NOTE.fit(note, column.width());
            canvas.paragraph(&note, &mut column, Font::NOTE);
        }
        column.top
    }

    fn draw_plot(&self, canvas: &mut Canvas, mut column: Column) -> f64 {
        let ys = self.points.iter().flat_map(|p| [p.y.low, p.y.high]);
        let (low, high) = bounds(ys.chain(self.reference.as_ref().map(|line| line.value)));
        let y_axis = Axis::logarithmic(low, high);
        let (left, right) = bounds(self.points.iter().map(|p| p.x));
        // A span of at least a tenth keeps a trifling difference from filling the plot.
        let x_axis = Axis::linear(left.min(0.9 * right), right, 7.0);

        let names = (Font::LABEL.widest(self.points.iter().map(|p| &p.name)))
            .max(Font::DETAIL.widest(self.points.iter().map(|p| &p.detail)))
            .min(column.width() * 0.4);
        let top = column.top + 14.0;
        let frame = Frame {
            left: column.left + y_axis.label_width(),
            right: column.right - names - 24.0,
            top,
            bottom: top + (self.points.len() as f64 * NAME_HEIGHT).max(190.0),
        };
        y_axis.draw_left(canvas, frame);
        x_axis.draw_below(canvas, frame);
        let y = |value: f64| frame.y(y_axis.share(value));
        if let Some(reference) = &self.reference {
            let y = y(reference.value).round();
            canvas.dashes((frame.left, y), (frame.right, y));
        }

        // Names stand beside the plot in the order of their points, so that none covers another.
        let mut points: Vec<&Point> = self.points.iter().collect();
        points.sort_by(|a, b| b.y.median.total_cmp(&a.y.median));
        let place = |point: &Point| (frame.x(x_axis.share(point.x)), y(point.y.median));
        let mut free = frame.top;
        for (index, point) in points.iter().enumerate() {
            let lowest = frame.bottom - 12.0 - (points.len() - 1 - index) as f64 * NAME_HEIGHT;
            let name_y = place(point).1.min(lowest).max(free).round();
            free = name_y + NAME_HEIGHT;
            let end = (frame.right + 20.0, name_y);
            canvas.line(place(point), end, 1.0, Colour::FAINT);
            let (name, at) = ([&point.name, &point.detail], (end.0 + 4.0, name_y));
            two_lines(canvas, name, at, Anchor::Left, names);
        }
        for point in points {
            let at = place(point);
            canvas.whisker(
                (at.0, y(point.y.low)),
                (at.0, y(point.y.high)),
                point.y.is_interval,
            );
            canvas.dot(at, 5.0, Colour::WHITE);
            canvas.dot(at, 4.0, point.colour);
        }

        column.top = frame.bottom + 20.0;
        column.left = frame.left;
        canvas.paragraph(&self.x_axis, &mut column, Font::NOTE);
        column.top + 4.0
    }
}

fn bounds(values: impl Iterator<Item = f64>) -> (f64, f64) {
    values.fold((f64::INFINITY, 0.0), |(low, high), value| {
        (low.min(value), high.max(value))
    })
}
