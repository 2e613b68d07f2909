//! Horizontal bars with whiskers, plain or stacked.

use super::axis::{Axis, Frame};
use super::canvas::{Anchor, Canvas, Colour, Column};
use super::font::Font;
use crate::analysis::Spread;
use crate::text;

const ROW: f64 = 29.0;
const GROUP_GAP: f64 = 10.0;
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
    pub length: Length,
    pub rank: Option<u64>,
    /// How it fared, in a few words.
    pub verdict: String,
    /// Leaves a gap above this bar.
    pub starts_group: bool,
}

#[derive(Debug, Clone)]
pub enum Length {
    Measured {
        value: Spread,
        /// The value in words.
        label: String,
        /// Small print below the label.
        detail: String,
        /// Up to three parts of the value, if the bar is stacked.
        parts: Vec<f64>,
    },
    /// Why there is no bar.
    Missing(String),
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
        bars.fold(Self::default(), |widest, bar| {
            let value = match &bar.length {
                Length::Measured { label, detail, .. } => two_lines(label, detail),
                Length::Missing(_) => 0.0,
            };
            Self {
                ranks: widest.ranks.max(bar.rank.map_or(0.0, |_| 26.0)),
                names: widest.names.max(two_lines(&bar.name, &bar.detail)),
                values: widest.values.max(value),
                verdicts: widest.verdicts.max(Font::DETAIL.width(&bar.verdict).ceil()),
            }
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

impl Bar {
    pub fn value(&self) -> Option<Spread> {
        match self.length {
            Length::Measured { value, .. } => Some(value),
            Length::Missing(_) => None,
        }
    }
}

impl Bars {
    /// The largest value that the axis has to show. One stray sample may not squeeze every bar, so
    /// a whisker that ends beyond twice the longest gets only the room to be cut in.
    pub fn extent(&self) -> f64 {
        let values = || self.bars.iter().filter_map(Bar::value);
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
        canvas.paragraph(&self.axis, &mut column, Font::NOTE);
        canvas.paragraph(&self.note, &mut column, Font::NOTE);
        self.draw_key(canvas, &mut column);

        let Margins {
            ranks,
            names,
            values,
            verdicts,
        } = margins.within(column.width());
        let top = column.top + 6.0;
        let gaps = self.bars.iter().filter(|bar| bar.starts_group).count();
        let frame = Frame {
            left: column.left + ranks + names + 8.0,
            right: column.right - verdicts - values - 10.0,
            top,
            bottom: top + self.bars.len() as f64 * ROW + gaps as f64 * GROUP_GAP,
        };
        let mut y = top - (ROW / 2.0).ceil();
        let mut groups = 0;
        let rows: Vec<(f64, Colour)> = (self.bars.iter().enumerate())
            .map(|(index, bar)| {
                groups += usize::from(bar.starts_group);
                let stripe = if gaps > 0 { groups } else { index };
                y += ROW + if bar.starts_group { GROUP_GAP } else { 0.0 };
                (y, [Colour::STRIPE, Colour::WHITE][stripe % 2])
            })
            .collect();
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

        let mut reasons = Vec::new();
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
            match &bar.length {
                Length::Measured {
                    value,
                    label,
                    detail,
                    parts,
                } => {
                    draw_length(canvas, bar.colour, *value, parts, x, y);
                    if value.high > axis.end().max(self.extent()) {
                        draw_cut_whisker(canvas, *value, x, y, stripe);
                    } else {
                        canvas.whisker((x(value.low), y), (x(value.high), y), value.is_interval);
                    }
                    let at = (column.right - verdicts, y);
                    let mut detail = detail;
                    if verdicts > 0.0 {
                        let verdict = Font::LABEL.fit(&bar.verdict, verdicts - 15.0);
                        canvas.text(&verdict, (at.0 + 16.0, y), Anchor::Left, Font::LABEL);
                    } else if !bar.verdict.is_empty() {
                        detail = &bar.verdict;
                    }
                    two_lines(canvas, [label, detail], at, Anchor::Right, values);
                }
                Length::Missing(reason) => reasons.push((y, stripe, reason)),
            }
        }
        if let Some(reference) = &self.reference {
            let x = x(reference.value).round();
            canvas.dashes((x, frame.top), (x, frame.bottom));
        }
        for (y, stripe, reason) in reasons {
            // Blanks the lines that would strike through the words.
            let blank = [(frame.left + 2.0, y - 12.0), (column.right, y + 13.0)];
            canvas.rectangle(blank[0], blank[1], stripe);
            let left = frame.left + 6.0;
            draw_reason(canvas, reason, (left, y), column.right - left);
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
        for (index, part) in self.parts.iter().enumerate() {
            let colour = shade(Colour(0x88, 0x88, 0x88), index);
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

/// Why a row has no bar, on one line or two.
fn draw_reason(canvas: &mut Canvas, reason: &str, (x, y): (f64, f64), width: f64) {
    let font = Font::DETAIL;
    match font.wrap_within(reason, width, 2).as_slice() {
        [] => {}
        [only] => canvas.text(only, (x, y), Anchor::Left, font),
        [first, second, ..] => {
            canvas.text(first, (x, y - 5.0), Anchor::Left, font);
            canvas.text(second, (x, y + 7.0), Anchor::Left, font);
        }
    }
}

fn draw_length(
    canvas: &mut Canvas,
    colour: Colour,
    value: Spread,
    parts: &[f64],
    x: impl Fn(f64) -> f64,
    y: f64,
) {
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
