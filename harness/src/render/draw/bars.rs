//! Horizontal bars with whiskers, plain or stacked.

use super::axis::{Axis, Frame};
use super::canvas::{Anchor, Canvas, Colour, Column};
use super::font::Font;
use crate::analysis::Spread;
use crate::text;

const ROW: f64 = 29.0;
const HALF_THICKNESS: f64 = 8.0;
/// A panel of this width has a column for verdicts. In others they take the place of the small print.
const ROOMY: f64 = 700.0;

/// A panel of bars, drawn from the top in the order given.
#[derive(Debug, Clone, Default)]
pub struct Bars {
    pub heading: String,
    /// What the axis measures, with its unit.
    pub axis: String,
    pub unit: &'static str,
    /// What the verdicts are measured against.
    pub note: String,
    pub bars: Vec<Bar>,
    pub reference: Option<Reference>,
    /// The axis goes at least this far, which lets panels share a scale.
    pub reach: f64,
    /// The names of the parts of stacked bars, and last of what they leave over.
    pub parts: Vec<String>,
}

/// A value drawn as a dashed line across a panel.
#[derive(Debug, Clone)]
pub struct Reference {
    pub value: f64,
    pub label: String,
}

#[derive(Debug, Clone)]
pub struct Bar {
    pub name: String,
    /// Small print below the name.
    pub detail: String,
    pub colour: Colour,
    pub value: Spread,
    /// The value in words, and small print below it.
    pub label: String,
    pub aside: String,
    /// Up to three parts of the value, if the bar is stacked.
    pub parts: Vec<f64>,
    pub rank: Option<u64>,
    /// How it fared, in a few words.
    pub verdict: String,
}

/// The widths of the texts on either side of the bars.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Margins {
    ranks: f64,
    names: f64,
    values: f64,
    verdicts: f64,
}

impl Margins {
    pub fn of<'a>(bars: impl Iterator<Item = &'a Bar>) -> Self {
        let two_lines = |a: &str, b: &str| Font::LABEL.width(a).max(Font::DETAIL.width(b)).ceil();
        bars.fold(Self::default(), |widest, bar| Self {
            ranks: widest.ranks.max(bar.rank.map_or(0.0, |_| 26.0)),
            names: widest.names.max(two_lines(&bar.name, &bar.detail)),
            values: widest.values.max(two_lines(&bar.label, &bar.aside)),
            verdicts: widest.verdicts.max(Font::DETAIL.width(&bar.verdict).ceil()),
        })
    }

    fn within(self, width: f64) -> Self {
        let (values, verdicts) = match width >= ROOMY {
            true if self.verdicts > 0.0 => (self.values, (self.verdicts * 1.2).min(240.0) + 16.0),
            _ => (self.values.max(self.verdicts), 0.0),
        };
        Self {
            names: self.names.min(width * 0.38).floor(),
            values: values.min(width * 0.3).floor(),
            verdicts: verdicts.ceil(),
            ..self
        }
    }
}

impl Bars {
    /// The largest value that the axis has to show. One stray sample may not squeeze every bar, so
    /// a whisker that ends beyond twice the longest gets only the room to be cut in.
    pub fn extent(&self) -> f64 {
        let values = || self.bars.iter().map(|bar| bar.value);
        let longest = values().map(|v| v.median).fold(0.0, f64::max);
        let is_stray = |high: f64| high > 2.0 * longest && longest > 0.0;
        let highs = values().map(|v| {
            if is_stray(v.high) {
                1.25 * longest
            } else {
                v.high
            }
        });
        let reference = self.reference.as_ref().map(|line| line.value);
        highs.chain(reference).fold(self.reach, f64::max)
    }

    /// Draws the panel and returns its bottom edge.
    pub(super) fn draw(&self, canvas: &mut Canvas, mut column: Column, margins: Margins) -> f64 {
        canvas.paragraph(&self.heading, &mut column, Font::HEADING);
        let notes = format!("{}. {}", self.axis, self.note);
        canvas.paragraph(notes.trim_end(), &mut column, Font::NOTE);
        self.draw_key(canvas, &mut column);

        let Margins {
            ranks,
            names,
            values,
            verdicts,
        } = margins.within(column.width());
        let top = column.top + 6.0;
        let frame = Frame {
            left: column.left + ranks + names + 8.0,
            right: column.right - verdicts - values - 10.0,
            top,
            bottom: top + self.bars.len() as f64 * ROW,
        };
        let row = |index: usize| {
            let y = top + (ROW / 2.0).floor() + index as f64 * ROW;
            (y, [Colour::STRIPE, Colour::WHITE][index % 2])
        };
        let rows = Vec::from_iter((0..self.bars.len()).map(row));
        // Stripes lead the eye from a short bar to its value.
        for &(y, stripe) in rows.iter().filter(|row| row.1 != Colour::WHITE) {
            canvas.rectangle(
                (column.left - 4.0, y - 14.0),
                (column.right + 4.0, y + 15.0),
                stripe,
            );
        }
        let axis = Axis::linear(0.0, self.extent(), (frame.right - frame.left) / 36.0);
        if self.extent() > 0.0 {
            axis.draw_below(canvas, frame);
        }
        let x = |value: f64| frame.x(axis.share(value));

        for (bar, (y, stripe)) in self.bars.iter().zip(rows) {
            let name = (frame.left - 8.0, y);
            draw_name(canvas, [&bar.name, &bar.detail], name, Anchor::Right, names);
            if let Some(rank) = bar.rank {
                canvas.text(
                    &format!("#{rank}"),
                    (column.left, y),
                    Anchor::Left,
                    Font::NOTE,
                );
            }
            let value = bar.value;
            draw_length(canvas, bar, x, y);
            if value.high > axis.end().max(self.extent()) {
                draw_cut_whisker(canvas, value, x, y, stripe);
            } else {
                canvas.whisker((x(value.low), y), (x(value.high), y), value.is_interval);
            }
            let at = (column.right - verdicts, y);
            let mut aside = &bar.aside;
            if verdicts > 0.0 {
                let verdict = Font::LABEL.fit(&bar.verdict, verdicts - 15.0);
                canvas.text(&verdict, (at.0 + 16.0, y), Anchor::Left, Font::LABEL);
            } else if !bar.verdict.is_empty() {
                aside = &bar.verdict;
            }
            two_lines(canvas, [&bar.label, aside], at, Anchor::Right, values);
        }
        if let Some(reference) = &self.reference {
            let x = x(reference.value).round();
            canvas.dashes((x, frame.top), (x, frame.bottom));
        }
        frame.bottom + 20.0
    }

    fn draw_key(&self, canvas: &mut Canvas, column: &mut Column) {
        if let Some(reference) = &self.reference {
            dashed_key(canvas, &reference.label, column);
        }
        if self.parts.is_empty() {
            return;
        }
        let (mut x, y) = (column.left, column.top + 9.0);
        let hue = match &self.bars[..] {
            [first, rest @ ..] if rest.iter().all(|it| it.colour == first.colour) => first.colour,
            _ => Colour(0x88, 0x88, 0x88),
        };
        for (index, part) in self.parts.iter().enumerate() {
            let colour = shade(hue, index);
            canvas.rectangle((x, y - 5.0), (x + 16.0, y + 5.0), colour);
            canvas.text(part, (x + 21.0, y), Anchor::Left, Font::NOTE);
            x += Font::NOTE.width(part).round() + 35.0;
        }
        column.top += 18.0;
    }
}

/// Says what the dashed line is, at the top of `column`.
pub(super) fn dashed_key(canvas: &mut Canvas, label: &str, column: &mut Column) {
    let y = column.top + 8.0;
    canvas.dashes((column.left, y), (column.left + 24.0, y));
    let mut beside = *column;
    beside.left += 28.0;
    canvas.paragraph(label, &mut beside, Font::NOTE);
    column.top = beside.top;
}

fn draw_length(canvas: &mut Canvas, bar: &Bar, x: impl Fn(f64) -> f64, y: f64) {
    let (colour, value, parts) = (bar.colour, bar.value, &bar.parts);
    let (top, bottom) = (y - HALF_THICKNESS, y + HALF_THICKNESS);
    let end = x(value.median).max(x(0.0) + 1.0);
    let rest = if parts.is_empty() {
        colour
    } else {
        shade(colour, parts.len())
    };
    canvas.rectangle((x(0.0), top), (end, bottom), rest);
    let mut start = 0.0;
    for (index, part) in parts.iter().enumerate() {
        let corner = (x(start + part), bottom);
        canvas.rectangle((x(start), top), corner, shade(colour, index));
        start += part;
    }
    if x(value.median) - x(value.low) > 2.0 {
        // Keeps the whisker readable on a dark bar.
        let pale = colour.towards(Colour::WHITE, 0.65);
        canvas.rectangle((x(value.low), y - 2.0), (end, y + 2.0), pale);
    }
}

/// A whisker that runs off the axis ends in an arrow, with its true end written above.
fn draw_cut_whisker(
    canvas: &mut Canvas,
    value: Spread,
    x: impl Fn(f64) -> f64,
    y: f64,
    back: Colour,
) {
    let (start, end) = (x(value.low), x(value.high));
    let label = text::figure(value.high);
    let left = end - 5.0 - Font::DETAIL.width(&label);
    canvas.rectangle((left - 1.0, y - 13.0), (end - 4.0, y - 2.0), back);
    canvas.text(&label, (left, y - 7.0), Anchor::Left, Font::DETAIL);
    canvas.whisker((start, y), (end, y), value.is_interval);
    canvas.arrowhead((end, y));
}

/// The parts of a stack differ in lightness, so that each bar keeps its own hue.
fn shade(colour: Colour, part: usize) -> Colour {
    match part {
        0 => colour.towards(Colour(0, 0, 0), 0.45),
        1 => colour,
        2 => colour.towards(Colour::WHITE, 0.5),
        _ => colour.towards(Colour::WHITE, 0.8),
    }
}

/// Like [`two_lines`], but a name that is too long takes the place of its small print.
pub(super) fn draw_name(
    canvas: &mut Canvas,
    texts: [&String; 2],
    (x, y): (f64, f64),
    anchor: Anchor,
    width: f64,
) {
    let font = Font {
        size: Font::NOTE.size,
        ..Font::LABEL
    };
    let Some([first, second]) = font.halves(texts[0], width) else {
        return two_lines(canvas, texts, (x, y), anchor, width);
    };
    canvas.text(&first, (x, y - 6.0), anchor, font);
    canvas.text(&second, (x, y + 6.0), anchor, font);
}

/// A label with small print below it, centred on `at`.
pub(super) fn two_lines(
    canvas: &mut Canvas,
    [label, detail]: [&String; 2],
    (x, y): (f64, f64),
    anchor: Anchor,
    width: f64,
) {
    let lift = if detail.is_empty() { 0.0 } else { 5.0 };
    let font = Font::LABEL.shrunk_for(label, width);
    canvas.text(&font.fit_name(label, width), (x, y - lift), anchor, font);
    let detail = Font::DETAIL.fit_name(detail, width);
    canvas.text(&detail, (x, y + 7.0), anchor, Font::DETAIL);
}
