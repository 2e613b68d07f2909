//! A whole chart: title, rows of panels, footer.

use super::canvas::{Canvas, Colour, Column};
use super::font::Font;
use super::{Bars, Lines, Scatter};

/// The width of chart files, and of the report's charts on a desktop.
pub const WIDE: f64 = 1000.0;
/// The width of the report's charts on a phone, where panels stand below each other.
pub const NARROW: f64 = 410.0;

#[derive(Debug, Clone)]
pub struct Chart {
    /// The name of its files, without an extension.
    pub name: String,
    /// The question that it answers.
    pub title: String,
    pub subtitle: String,
    /// Panels that stand side by side where there is room.
    pub rows: Vec<Vec<Panel>>,
    /// What the colours mean.
    pub key: &'static str,
    pub footer: Vec<String>,
}

#[derive(Debug, Clone)]
pub enum Panel {
    Bars(Bars),
    Lines(Lines),
    Scatter(Scatter),
}

impl Chart {
    /// Places everything within `width` pixels, and takes the height that this needs.
    pub fn lay_out(&self, width: f64) -> Canvas {
        let margin = if width < WIDE { 10.0 } else { 24.0 };
        let mut canvas = Canvas::default();
        let mut page = Column {
            left: margin,
            right: width - margin,
            top: margin,
        };
        canvas.paragraph(&self.title, &mut page, Font::TITLE);
        canvas.paragraph(&self.subtitle, &mut page, Font::SUBTITLE);

        let margins = self.bar_margins();
        let side_by_side = if width < WIDE { 1 } else { 2 };
        for row in self.rows.iter().flat_map(|row| row.chunks(side_by_side)) {
            page.top += 18.0;
            let bottoms = row.iter().enumerate().map(|(index, panel)| {
                let column = page.part(index, row.len(), 36.0);
                match panel {
                    Panel::Bars(bars) => bars.draw(&mut canvas, column, margins),
                    Panel::Lines(lines) => lines.draw(&mut canvas, column),
                    Panel::Scatter(scatter) => scatter.draw(&mut canvas, column),
                }
            });
            page.top = bottoms.fold(0.0, f64::max);
        }

        let rule = page.top + 12.0;
        canvas.line((page.left, rule), (page.right, rule), 1.0, Colour::FAINT);
        page.top = rule + 8.0;
        canvas.paragraph(self.key, &mut page, Font::DETAIL);
        for line in &self.footer {
            canvas.paragraph(line, &mut page, Font::DETAIL);
        }
        canvas.size = (width, (page.top + margin).ceil());
        canvas
    }

    /// All bars get the same margins, so that equal scales have equal lengths.
    fn bar_margins(&self) -> (f64, f64) {
        let panels = self.rows.iter().flatten();
        panels.fold((0.0, 0.0), |(left, right), panel| match panel {
            Panel::Bars(bars) => {
                let (names, values) = bars.margins();
                (names.max(left), values.max(right))
            }
            _ => (left, right),
        })
    }
}
