//! A table of figures, whose cells darken as they fall behind the best.

use super::bars::{draw_name, two_lines};
use super::canvas::{Anchor, Canvas, Colour, Column};
use super::font::Font;
use crate::analysis::Spread;

const ROW: f64 = 34.0;
const NARROWEST_TILE: f64 = 60.0;
/// A tile has small print only from this width on.
const ROOMY_TILE: f64 = 95.0;
/// The steps of the colour key. Beyond the last, tiles get no darker.
const KEY: [f64; 5] = [1.0, 2.0, 4.0, 8.0, 16.0];

#[derive(Debug, Clone, Default)]
pub struct Heat {
    pub heading: String,
    /// What the rows are, and the unit of the values.
    pub row_kind: &'static str,
    pub unit: &'static str,
    /// Follows the colour key, and says what its steps are multiples of.
    pub key: &'static str,
    pub columns: Vec<String>,
    /// A name, and a place for each column.
    pub rows: Vec<(String, Vec<Option<Tile>>)>,
}

#[derive(Debug, Clone)]
pub struct Tile {
    pub value: Spread,
    /// The value in words, and small print below it.
    pub label: String,
    pub detail: String,
    /// How many times the best value it is.
    pub behind: f64,
}

impl Heat {
    /// Draws the table and returns its bottom edge.
    pub(super) fn draw(&self, canvas: &mut Canvas, mut page: Column) -> f64 {
        canvas.paragraph(&self.heading, &mut page, Font::HEADING);
        self.draw_key(canvas, &mut page);
        let names = Font::LABEL.widest(self.rows.iter().map(|it| &it.0));
        let names = names.min(page.width() * 0.33).floor();
        let mut tiles = Column {
            left: page.left + names + 8.0,
            ..page
        };
        // Columns that do not fit go into a further table below.
        let fitting = ((tiles.width() / NARROWEST_TILE) as usize).max(1);
        let tables = self.columns.len().div_ceil(fitting).max(1);
        let across = self.columns.len().div_ceil(tables).max(1);
        for (first, headings) in (0..).step_by(across).zip(self.columns.chunks(across)) {
            tiles.top += 6.0;
            tiles.top = draw_headings(canvas, headings, tiles, across) + 3.0;
            for (name, row) in &self.rows {
                let at = (tiles.left - 8.0, tiles.top + ROW / 2.0);
                draw_name(canvas, [name, &String::new()], at, Anchor::Right, names);
                for (index, tile) in row.iter().skip(first).take(across).enumerate() {
                    draw_tile(canvas, tile.as_ref(), tiles.part(index, across, 2.0));
                }
                tiles.top += ROW;
            }
        }
        tiles.top
    }

    fn draw_key(&self, canvas: &mut Canvas, page: &mut Column) {
        let mut beside = *page;
        for step in KEY {
            let (left, top) = (beside.left, page.top);
            canvas.rectangle((left, top), (left + 26.0, top + 15.0), colour(step));
            let at = (left + 13.0, top + 8.0);
            canvas.text(&step.to_string(), at, Anchor::Centre, Font::INK_DETAIL);
            beside.left += 26.0;
        }
        beside.left += 6.0;
        canvas.paragraph(self.key, &mut beside, Font::NOTE);
        page.top = beside.top;
    }
}

fn draw_headings(canvas: &mut Canvas, headings: &[String], at: Column, across: usize) -> f64 {
    let bottoms = headings.iter().enumerate().map(|(index, heading)| {
        let mut place = at.part(index, across, 2.0);
        let font = match place.width() < ROOMY_TILE {
            true => Font::INK_DETAIL,
            false => Font::LABEL,
        };
        for line in font.wrap(heading, place.width() - 2.0) {
            let middle = (place.left + place.width() / 2.0, place.top + 8.0);
            canvas.text(&line, middle, Anchor::Centre, font);
            place.top += font.line_height();
        }
        place.top
    });
    bottoms.fold(at.top, f64::max)
}

fn draw_tile(canvas: &mut Canvas, tile: Option<&Tile>, at: Column) {
    let middle = (at.left + at.width() / 2.0, at.top + ROW / 2.0 - 1.0);
    let Some(tile) = tile else {
        return canvas.text("–", middle, Anchor::Centre, Font::DETAIL);
    };
    let corner = (at.right, at.top + ROW - 2.0);
    canvas.rectangle((at.left, at.top), corner, colour(tile.behind));
    let detail = Some(tile.detail.clone()).filter(|_| at.width() >= ROOMY_TILE);
    let texts = [&tile.label, &detail.unwrap_or_default()];
    two_lines(canvas, texts, middle, Anchor::Centre, at.width() - 4.0);
}

/// One hue, so that it reads in grey and under any colour blindness.
fn colour(behind: f64) -> Colour {
    let share = (behind.ln() / KEY[KEY.len() - 1].ln()).clamp(0.0, 1.0);
    // A PNG's palette holds few colours.
    let share = (share * 8.0).round() / 8.0;
    Colour(0xfd, 0xf8, 0xec).towards(Colour(0xf0, 0x8c, 0x4c), share)
}
