//! Charts and advice as Markdown, for the README and the docs.

use super::choices::{RULE, advise};
use super::draw::{Bar, Bars, Chart, Length, Panel};
use super::metric::with_range;
use super::provenance::footer;
use crate::analysis::Run;
use crate::text::{Table, figure, markdown};

/// The figures of `chart`: a table for each row of panels, with a caption if it needs one.
pub fn of_chart(chart: &Chart) -> Vec<(String, Table)> {
    chart.rows.iter().map(|panels| of_panels(panels)).collect()
}

/// A row for each contender, in the order of the first panel.
fn of_panels(panels: &[Panel]) -> (String, Table) {
    let (mut caption, mut pivot) = (String::new(), Pivot::default());
    for panel in panels {
        match panel {
            Panel::Bars(bars) => {
                pivot
                    .columns
                    .push(format!("{}, {}", bars.heading, bars.unit));
                for bar in &bars.bars {
                    let cell = match &bar.length {
                        Length::Measured { value, .. } => with_range(*value),
                        Length::Missing(why) => why.split(':').next().unwrap_or(why).to_owned(),
                    };
                    pivot.set(&bar.name, &bar.detail, cell);
                }
            }
            Panel::Lines(lines) => {
                caption = format!("{}. {}.", lines.heading, lines.axes);
                for (step, (_, label)) in lines.steps.iter().enumerate() {
                    pivot.columns.push(label.clone());
                    for series in &lines.series {
                        let cell = series.values[step].map(with_range).unwrap_or_default();
                        pivot.set(&series.name, &series.detail, cell);
                    }
                }
            }
            Panel::Scatter(scatter) => {
                // Panels side by side share their horizontal axis.
                if pivot.columns.is_empty() {
                    caption = scatter.notes.join("; ");
                    pivot.columns.push(scatter.x_axis.clone());
                    for point in &scatter.points {
                        pivot.set(&point.name, &point.library, figure(point.x));
                    }
                }
                pivot
                    .columns
                    .push(format!("{}, {}", scatter.heading, scatter.unit));
                for point in &scatter.points {
                    pivot.set(&point.name, &point.library, with_range(point.y));
                }
            }
        }
    }
    let names = ["Contender", "Library"].map(String::from).into_iter();
    let mut table = Table::new(names.chain(pivot.columns));
    pivot.rows.into_iter().for_each(|row| table.row(row));
    (caption, table)
}

/// The tables of `chart`, with its subtitle above them and its footer below.
pub fn chart_markdown(chart: &Chart) -> String {
    captioned(&chart.subtitle, &of_chart(chart), &chart.footer)
}

/// `chart` as a short table: `raw`, plain `ztensor`, and each panel's best from other projects.
pub fn leaders_markdown(chart: &Chart) -> String {
    const RIVALS: usize = 2;
    let mut short = chart.clone();
    let mut panels: Vec<&mut Bars> = (short.rows.iter_mut().flatten())
        .filter_map(|panel| match panel {
            Panel::Bars(bars) => Some(bars),
            _ => None,
        })
        .collect();
    let is_rival = |bar: &&Bar| bar.name != "raw" && !bar.detail.starts_with("ztensor ");
    let rivals = (panels.iter()).flat_map(|panel| panel.bars.iter().filter(is_rival).take(RIVALS));
    let mut shown: Vec<String> = rivals.map(|bar| bar.name.clone()).collect();
    shown.extend(["raw", "ztensor"].map(String::from));
    for panel in &mut panels {
        panel.bars.retain(|bar| shown.contains(&bar.name));
    }
    chart_markdown(&short)
}

/// Which contender to choose for the headline dataset of `run`.
pub fn choices_markdown(run: &Run) -> Option<String> {
    let advice = advise(run).into_iter().next()?;
    let mut table = Table::new(["Goal", "Best", "Median", "Next"]);
    for choice in advice.choices {
        let verdict = choice.verdict();
        table.row([choice.goal, verdict, choice.figure, choice.next]);
    }
    let caption = format!("For {}: {}. {RULE}", advice.subject, advice.data);
    let rows: Vec<_> = run.rows.iter().collect();
    Some(captioned(
        &caption,
        &[(String::new(), table)],
        &footer(run, &rows),
    ))
}

fn captioned(above: &str, tables: &[(String, Table)], below: &[String]) -> String {
    let paragraph = |text: &str| markdown(text) + "\n";
    let mut blocks = vec![paragraph(above)];
    for (caption, table) in tables {
        blocks.extend((!caption.is_empty()).then(|| paragraph(caption)));
        blocks.push(table.to_markdown());
    }
    blocks.push(paragraph(&below.join(" ")));
    blocks.join("\n")
}

#[derive(Default)]
struct Pivot {
    columns: Vec<String>,
    /// A name, a library, and then a cell for each column.
    rows: Vec<Vec<String>>,
}

impl Pivot {
    /// Sets the cell of `name` in the latest column.
    fn set(&mut self, name: &str, library: &str, cell: String) {
        let known = self.rows.iter().position(|row| row[0] == name);
        let index = known.unwrap_or_else(|| {
            self.rows.push(vec![name.to_owned(), library.to_owned()]);
            self.rows.len() - 1
        });
        self.rows[index].resize(self.columns.len() + 1, String::new());
        self.rows[index].push(cell);
    }
}
