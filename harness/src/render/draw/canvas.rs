//! Marks at fixed places, in pixels from the top left.

use super::font::Font;
use crate::text;

/// Red, green and blue.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Colour(pub u8, pub u8, pub u8);

impl Colour {
    pub const WHITE: Self = Self(0xff, 0xff, 0xff);
    pub const STRIPE: Self = Self(0xf6, 0xf7, 0xf8);
    pub const GRID: Self = Self(0xe1, 0xe4, 0xe8);
    pub const FAINT: Self = Self(0xc4, 0xc8, 0xcd);
    pub const DARK: Self = Self(0x30, 0x34, 0x39);

    /// This colour, `share` of the way to `other`.
    pub fn towards(self, other: Self, share: f64) -> Self {
        let mix = |a: u8, b: u8| (f64::from(a) * (1.0 - share) + f64::from(b) * share) as u8;
        Self(
            mix(self.0, other.0),
            mix(self.1, other.1),
            mix(self.2, other.2),
        )
    }
}

pub type Position = (f64, f64);

/// Which part of a text lies on its position. Vertically it is always the middle.
#[derive(Debug, Clone, Copy)]
pub enum Anchor {
    Left,
    Centre,
    Right,
}

#[derive(Debug, Clone)]
pub enum Mark {
    Rectangle(Position, Position, Colour),
    Line(Position, Position, f64, Colour),
    Dot(Position, f64, Colour),
    Text(Text),
}

#[derive(Debug, Clone)]
pub struct Text {
    pub text: String,
    pub at: Position,
    pub anchor: Anchor,
    pub font: Font,
}

impl Text {
    pub fn left(&self) -> f64 {
        let before = match self.anchor {
            Anchor::Left => 0.0,
            Anchor::Centre => 0.5,
            Anchor::Right => 1.0,
        };
        self.at.0 - before * self.font.width(&self.text)
    }
}

/// The horizontal extent that something may use, and where it starts.
#[derive(Debug, Clone, Copy)]
pub struct Column {
    pub left: f64,
    pub right: f64,
    pub top: f64,
}

impl Column {
    pub fn width(self) -> f64 {
        self.right - self.left
    }

    /// The `index`th of `count` equal columns, `gap` apart.
    pub fn part(self, index: usize, count: usize, gap: f64) -> Self {
        let step = ((self.width() + gap) / count as f64).floor();
        let left = self.left + step * index as f64;
        let right = left + step - gap;
        Self {
            left,
            right,
            ..self
        }
    }
}

/// A finished drawing.
#[derive(Debug, Clone, Default)]
pub struct Canvas {
    pub(super) size: (f64, f64),
    pub(super) marks: Vec<Mark>,
}

impl Canvas {
    pub(super) fn rectangle(&mut self, from: Position, to: Position, colour: Colour) {
        self.marks.push(Mark::Rectangle(from, to, colour));
    }

    pub(super) fn line(&mut self, from: Position, to: Position, width: f64, colour: Colour) {
        self.marks.push(Mark::Line(from, to, width, colour));
    }

    pub(super) fn dashes(&mut self, from: Position, to: Position) {
        self.broken_line(from, to, 8.0, 0.6);
    }

    /// Strokes that start about `period` apart, and fill `inked` of it.
    fn broken_line(&mut self, from: Position, to: Position, period: f64, inked: f64) {
        let (dx, dy) = (to.0 - from.0, to.1 - from.1);
        let count = (dx.hypot(dy) / period).round().max(1.0);
        let along = |dash: f64| (from.0 + dx * dash / count, from.1 + dy * dash / count);
        for dash in (0..count as u32).map(f64::from) {
            self.line(along(dash), along(dash + inked), 1.0, Colour::DARK);
        }
    }

    /// A solid line with a cap at each end for an interval, and a dotted one for a range.
    pub(super) fn whisker(&mut self, from: Position, to: Position, is_interval: bool) {
        if (to.0 - from.0).hypot(to.1 - from.1) < 0.5 {
            return;
        }
        if !is_interval {
            return self.broken_line(from, to, 5.0, 0.4);
        }
        let (dx, dy) = if from.1 == to.1 {
            (0.0, 3.0)
        } else {
            (3.0, 0.0)
        };
        self.line(from, to, 1.0, Colour::DARK);
        for (x, y) in [from, to] {
            self.line((x - dx, y - dy), (x + dx, y + dy), 1.0, Colour::DARK);
        }
    }

    /// Points to the right, at the end of a whisker that was cut.
    pub(super) fn arrowhead(&mut self, (x, y): Position) {
        for rise in [-3.0, 3.0] {
            self.line((x - 4.0, y + rise), (x, y), 1.0, Colour::DARK);
        }
    }

    pub(super) fn dot(&mut self, at: Position, radius: f64, colour: Colour) {
        self.marks.push(Mark::Dot(at, radius, colour));
    }

    pub(super) fn text(&mut self, text: &str, at: Position, anchor: Anchor, font: Font) {
        if !text.is_empty() {
            self.marks.push(Mark::Text(Text {
                text: text::visible(text).into_owned(),
                at,
                anchor,
                font,
            }));
        }
    }

    /// Writes wrapped text at the top of `column`, and moves the top below it.
    pub(super) fn paragraph(&mut self, text: &str, column: &mut Column, font: Font) {
        if text.is_empty() {
            return;
        }
        for line in font.wrap(text, column.width()) {
            let middle = column.top + font.line_height() / 2.0;
            self.text(&line, (column.left, middle), Anchor::Left, font);
            column.top += font.line_height();
        }
    }

    /// The texts that overlap another or leave the canvas.
    #[cfg(test)]
    pub fn collisions(&self) -> Vec<String> {
        let boxes: Vec<_> = (self.marks.iter())
            .filter_map(|mark| match mark {
                Mark::Text(text) => Some(text),
                _ => None,
            })
            .map(|text| {
                let (left, half) = (text.left(), text.font.size / 2.0);
                let x = left..left + text.font.width(&text.text);
                (&text.text, x, text.at.1 - half..text.at.1 + half)
            })
            .collect();
        let mut found = Vec::new();
        for (i, (text, x, y)) in boxes.iter().enumerate() {
            if !(x.start >= 0.0 && y.start >= 0.0 && x.end <= self.size.0 && y.end <= self.size.1) {
                found.push(format!("{text:?} is clipped"));
            }
            for (other, u, v) in &boxes[..i] {
                if x.start < u.end && u.start < x.end && y.start < v.end && v.start < y.end {
                    found.push(format!("{text:?} overlaps {other:?}"));
                }
            }
        }
        found
    }
}
