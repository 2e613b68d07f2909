//! A whole chart: title, rows of panels, footer.

use super::bars::Margins;
use super::canvas::{Canvas, Colour, Column};
use super::font::Font;
use super::{Bar, Bars, Heat, Lines, Scatter};
use crate::analysis::Spread;

/// The width of chart files, and of the report's charts on a desktop.
pub const WIDE: f64 = 1000.0;
/// The width of the report's charts on a phone, where panels stand below each other.
pub const NARROW: f64 = 410.0;
/// Panels with no more bars than this between them each get the whole width.
const FEW_BARS: usize = 26;

#[derive(Debug, Clone)]
pub struct Chart {
    /// The name of its files, without an extension.
    pub name: String,
    /// What it has found.
    pub title: String,
    pub subtitle: String,
    /// What a reader must know before believing it.
    pub warnings: Vec<String>,
    /// Panels that belong together.
    pub rows: Vec<Vec<Panel>>,
    /// Whether they stand side by side even where they are short.
    pub in_columns: bool,
    /// What the colours and the whiskers mean, which a table of its figures leaves out.
    pub key: String,
    pub footer: Vec<String>,
}

#[derive(Debug, Clone)]
pub enum Panel {
    Bars(Bars),
    Heat(Heat),
    Lines(Lines),
    Scatter(Scatter),
}

impl Panel {
    pub fn heading_mut(&mut self) -> &mut String {
        match self {
            Self::Bars(it) => &mut it.heading,
            Self::Heat(it) => &mut it.heading,
            Self::Lines(it) => &mut it.heading,
            Self::Scatter(it) => &mut it.heading,
        }
    }

    pub fn bars(&self) -> &[Bar] {
        match self {
            Self::Bars(it) => &it.bars,
            Self::Heat(_) | Self::Lines(_) | Self::Scatter(_) => &[],
        }
    }

    /// Every value that it draws.
    pub fn values(&self) -> Vec<Spread> {
        match self {
            Self::Lines(it) => {
                let series = it.series.iter();
                series
                    .flat_map(|it| it.values.iter().flatten())
                    .copied()
                    .collect()
            }
            Self::Scatter(it) => it.points.iter().map(|point| point.y).collect(),
            Self::Bars(it) => it.bars.iter().map(|bar| bar.value).collect(),
            Self::Heat(it) => {
                let tiles = it.rows.iter().flat_map(|row| row.1.iter().flatten());
                tiles.map(|tile| tile.value).collect()
            }
        }
    }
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
        for warning in &self.warnings {
            page.top += 4.0;
            canvas.paragraph(warning, &mut page, Font::WARNING);
        }

        // All bars get the same margins, so that equal scales have equal lengths.
        let margins = Margins::of(self.rows.iter().flatten().flat_map(Panel::bars));
        for row in self
            .rows
            .iter()
            .flat_map(|row| row.chunks(self.across(row, width)))
        {
            page.top += 18.0;
            let bottoms = row.iter().enumerate().map(|(index, panel)| {
                let column = page.part(index, row.len(), 36.0);
                match panel {
                    Panel::Bars(bars) => bars.draw(&mut canvas, column, margins),
                    Panel::Heat(heat) => heat.draw(&mut canvas, column),
                    Panel::Lines(lines) => lines.draw(&mut canvas, column),
                    Panel::Scatter(scatter) => scatter.draw(&mut canvas, column),
                }
            });
            page.top = bottoms.fold(0.0, f64::max);
        }

        let rule = page.top + 12.0;
        canvas.line((page.left, rule), (page.right, rule), 1.0, Colour::FAINT);
        page.top = rule + 8.0;
        canvas.paragraph(&self.key, &mut page, Font::DETAIL);
        for line in &self.footer {
            canvas.paragraph(line, &mut page, Font::DETAIL);
        }
        canvas.size = (width, (page.top + margin).ceil());
        canvas
    }

    /// How many panels of `row` stand side by side.
    fn across(&self, row: &[Panel], width: f64) -> usize {
        let bars: usize = row.iter().map(|panel| panel.bars().len()).sum();
        let are_short = (1..=FEW_BARS).contains(&bars) && !self.in_columns;
        let are_wide = matches!(row.first(), Some(Panel::Heat(_) | Panel::Lines(_)));
        if width < WIDE || are_short || are_wide {
            1
        } else {
            2
        }
    }
}
