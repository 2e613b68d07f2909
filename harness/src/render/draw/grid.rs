//! Small bars on one scale, in the cells of a table.

use super::bars::{Bar, Bars, Length, dashed_key};
use super::canvas::{Anchor, Canvas, Colour, Column};
use super::font::Font;

const BAR_HEIGHT: f64 = 32.0;
const LINE_HEIGHT: f64 = 12.0;
const VALUE_WIDTH: f64 = 58.0;
const GAP: f64 = 18.0;
/// A failure can quote many lines of a worker's output.
const REASON_LINES: usize = 3;

#[derive(Debug, Clone, Default)]
pub struct Grid {
    /// All of its bars, row by row. Where the grid has no room, they are drawn in its place.
    pub bars: Bars,
    /// The row and the column of each bar.
    pub places: Vec<(usize, usize)>,
    /// What each bar is called in its cell.
    pub short_names: Vec<String>,
    pub rows: Vec<String>,
    pub columns: Vec<String>,
}

impl Grid {
    pub fn cell(&self, row: usize, column: usize) -> impl Iterator<Item = &Bar> {
        self.named_cell(row, column).map(|(bar, _)| bar)
    }

    fn named_cell(&self, row: usize, column: usize) -> impl Iterator<Item = (&Bar, &String)> {
        let placed = (self.bars.bars.iter().zip(&self.short_names)).zip(&self.places);
        placed.filter_map(move |(named, &place)| (place == (row, column)).then_some(named))
    }

    /// Draws the grid and returns its bottom edge.
    pub(super) fn draw(&self, canvas: &mut Canvas, mut page: Column) -> f64 {
        canvas.paragraph(&self.bars.heading, &mut page, Font::HEADING);
        canvas.paragraph(&self.bars.axis, &mut page, Font::NOTE);
        if let Some(reference) = &self.bars.reference {
            dashed_key(canvas, &reference.label, &mut page);
        }
        let bold = Font {
            bold: true,
            ..Font::LABEL
        };
        let names = bold.widest(&self.rows).min(page.width() * 0.15);
        let cells = Column {
            left: page.left + names + GAP,
            ..page
        };
        let column = |index| cells.part(index, self.columns.len(), GAP);
        for (index, heading) in self.columns.iter().enumerate() {
            let heading = bold.fit(heading, column(index).width());
            canvas.text(
                &heading,
                (column(index).left, page.top + 16.0),
                Anchor::Left,
                bold,
            );
        }
        let (mut top, extent) = (page.top + 28.0, self.bars.extent());
        for (row, name) in self.rows.iter().enumerate() {
            let heights = (0..self.columns.len()).map(|index| {
                let bars = self.named_cell(row, index);
                let texts = bars.map(|(bar, name)| Texts::of(bar, name, column(index).width()));
                texts.map(|texts| texts.height()).sum()
            });
            let bottom = top + heights.fold(BAR_HEIGHT, f64::max) + 6.0;
            let stripe = [Colour::STRIPE, Colour::WHITE][row % 2];
            canvas.rectangle((page.left - 4.0, top), (page.right + 4.0, bottom), stripe);
            canvas.text(
                &bold.fit_name(name, names),
                (page.left, top + 19.0),
                Anchor::Left,
                bold,
            );
            for index in 0..self.columns.len() {
                let mut cell = Column {
                    top: top + 3.0,
                    ..column(index)
                };
                for (bar, name) in self.named_cell(row, index) {
                    let texts = Texts::of(bar, name, cell.width());
                    self.draw_bar(canvas, bar, &texts, cell, extent);
                    cell.top += texts.height();
                }
            }
            top = bottom;
        }
        top
    }

    /// The name, and below it the bar with its value at the left.
    fn draw_bar(&self, canvas: &mut Canvas, bar: &Bar, texts: &Texts, cell: Column, extent: f64) {
        let Texts { name, reason } = texts;
        for (index, line) in name.lines.iter().enumerate() {
            let y = cell.top + 8.0 + index as f64 * LINE_HEIGHT;
            canvas.text(line, (cell.left, y), Anchor::Left, name.font);
        }
        let y = cell.top + name.bar_height() - 10.0;
        for (index, line) in reason.iter().enumerate() {
            let y = y + index as f64 * LINE_HEIGHT;
            canvas.text(line, (cell.left, y), Anchor::Left, Font::DETAIL);
        }
        let Length::Measured { value, label, .. } = &bar.length else {
            return;
        };
        let left = cell.left + VALUE_WIDTH;
        let label = Font::LABEL.fit(label, VALUE_WIDTH - 4.0);
        canvas.text(&label, (cell.left, y), Anchor::Left, Font::LABEL);
        let x = |value: f64| left + (value / extent).min(1.0) * (cell.right - left);
        let end = x(value.median).max(left + 1.0);
        canvas.rectangle((left, y - 5.0), (end, y + 5.0), bar.colour);
        let pale = bar.colour.towards(Colour::WHITE, 0.65);
        canvas.rectangle((x(value.low), y - 2.0), (end, y + 2.0), pale);
        canvas.whisker((x(value.low), y), (x(value.high), y), value.is_interval);
        if value.high > extent {
            canvas.arrowhead((cell.right, y));
        }
        if let Some(reference) = &self.bars.reference {
            let x = x(reference.value).round();
            canvas.dashes((x, y - 7.0), (x, y + 9.0));
        }
    }
}

/// The words that decide how much of its cell a bar takes.
struct Texts {
    name: Name,
    /// Why there is no bar, line by line.
    reason: Vec<String>,
}

impl Texts {
    fn of(bar: &Bar, name: &str, width: f64) -> Self {
        let reason = match &bar.length {
            Length::Measured { .. } => Vec::new(),
            Length::Missing(reason) => reason_lines(reason, width),
        };
        let name = Name::new(bar.rank, name, width);
        Self { name, reason }
    }

    fn height(&self) -> f64 {
        self.name.bar_height() + self.reason.len().saturating_sub(1) as f64 * LINE_HEIGHT
    }
}

fn reason_lines(reason: &str, width: f64) -> Vec<String> {
    Font::DETAIL.wrap_within(reason, width, REASON_LINES)
}

/// A bar's rank and name, made to fit its cell.
struct Name {
    font: Font,
    lines: Vec<String>,
}

impl Name {
    fn new(rank: Option<u64>, name: &str, width: f64) -> Self {
        let name = rank.map_or(String::new(), |rank| format!("#{rank} ")) + name;
        let font = Font::DETAIL.shrunk_for(&name, width);
        let lines = font.halves(&name, width);
        let lines = lines.map_or_else(|| vec![font.fit_name(&name, width)], Vec::from);
        Self { font, lines }
    }

    fn bar_height(&self) -> f64 {
        BAR_HEIGHT + (self.lines.len() - 1) as f64 * LINE_HEIGHT
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_name_takes_a_second_line_and_loses_nothing() {
        let short = Name::new(Some(1), "ztensor", 150.0);
        assert_eq!(short.lines, ["#1 ztensor"]);
        assert_eq!(short.bar_height(), BAR_HEIGHT);
        let long = Name::new(Some(17), "upstream ztensor 2 (version 2), tuned", 150.0);
        assert_eq!(long.lines, ["#17 upstream ztensor 2", "(version 2), tuned"]);
        assert_eq!(long.bar_height(), BAR_HEIGHT + LINE_HEIGHT);
    }

    #[test]
    fn a_reason_wraps_and_is_cut_only_after_its_last_line() {
        let reason = "unsupported: the contender does not offer `full_load`";
        let lines = reason_lines(reason, 150.0);
        assert!(lines.len() > 1);
        assert_eq!(lines.join(" "), reason);
        let lines = reason_lines(&"failed: no space left ".repeat(40), 150.0);
        assert_eq!(lines.len(), REASON_LINES);
        assert!(lines[REASON_LINES - 1].ends_with('…'));
        assert!(lines.iter().all(|line| Font::DETAIL.width(line) <= 150.0));
    }
}
