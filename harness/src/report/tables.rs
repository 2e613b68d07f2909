//! Charts and advice as Markdown, for the README and the docs.

use super::choices::{RULE, advise};
use super::draw::{Chart, Length, Panel, Spread};
use super::metric::with_range;
use super::provenance::footer;
use crate::results::StoredRun;
use crate::text::{Table, markdown};

/// The figures of `chart`: a row for each contender, in the order of its first panel.
pub fn of_chart(chart: &Chart) -> Table {
    let mut pivot = Pivot::default();
    for panel in chart.rows.iter().flatten() {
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
                for (step, (_, label)) in lines.steps.iter().enumerate() {
                    (pivot.columns).push(format!("{}, {} at {label}", lines.heading, lines.unit));
                    for series in &lines.series {
                        let cell = series.values[step].map(with_range).unwrap_or_default();
                        pivot.set(&series.name, &series.detail, cell);
                    }
                }
            }
            Panel::Scatter(scatter) => {
                for (axis, unit) in scatter.units.into_iter().enumerate() {
                    pivot.columns.push(format!("{}, {unit}", scatter.heading));
                    for point in &scatter.points {
                        let value = [Spread::exact(point.x), point.y][axis];
                        pivot.set(&point.name, &point.library, with_range(value));
                    }
                }
            }
        }
    }
    let names = ["Contender", "Library"].map(String::from).into_iter();
    let mut table = Table::new(names.chain(pivot.columns));
    pivot.rows.into_iter().for_each(|row| table.row(row));
    table
}

/// One table under a heading for each grid of lines in `chart`, narrow enough for a terminal.
pub fn of_each_panel(chart: &Chart) -> String {
    let mut text = String::new();
    for panel in chart.rows.iter().flatten() {
        let Panel::Lines(lines) = panel else { continue };
        let steps = lines.steps.iter().map(|(_, label)| label.as_str());
        let mut table = Table::new(["Contender"].into_iter().chain(steps));
        for series in &lines.series {
            let values = series.values.iter();
            let cells = values.map(|value| value.map(with_range).unwrap_or_default());
            table.row([series.name.clone()].into_iter().chain(cells));
        }
        text += &format!("{}, {}\n{table}\n", lines.heading, lines.unit);
    }
    text
}

/// [`of_chart`] with the chart's subtitle above it and its footer below.
pub fn chart_markdown(chart: &Chart) -> String {
    captioned(&chart.subtitle, &of_chart(chart), &chart.footer)
}

/// Which contender to choose for the headline dataset of `run`.
pub fn choices_markdown(run: &StoredRun) -> Option<String> {
    let advice = advise(run).into_iter().next()?;
    let mut table = Table::new(["Goal", "Best", "Median", "Next"]);
    for choice in advice.choices {
        let verdict = choice.verdict();
        table.row([choice.goal, verdict, choice.figure, choice.next]);
    }
    let caption = format!("For {}: {}. {RULE}", advice.subject, advice.data);
    let rows: Vec<_> = run.rows.iter().collect();
    Some(captioned(&caption, &table, &footer(run, &rows)))
}

fn captioned(above: &str, table: &Table, below: &[String]) -> String {
    let (above, below) = (markdown(above), markdown(&below.join(" ")));
    format!("{above}\n\n{}\n{below}\n", table.to_markdown())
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
