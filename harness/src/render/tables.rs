//! Charts and findings as Markdown, for the README and the docs.

use super::draw::{Chart, Heat, Panel, Tile};
use super::provenance::{BRACKETS, footer, legend};
use super::sentences;
use crate::analysis::metric::{Operation, gibibytes};
use crate::analysis::select::{contenders, describe, filter, label};
use crate::analysis::{Run, formats, headline, races, rule_of};
use crate::model::Row;
use crate::text::{Table, figure, list, markdown};

/// The figures of `chart`: a table for each row of panels, with a caption if it needs one.
pub fn of_chart(chart: &Chart) -> Vec<(String, Table)> {
    let table = |panels: &Vec<Panel>| match &panels[..] {
        [Panel::Heat(heat)] => of_heat(heat),
        _ => of_panels(panels),
    };
    chart.rows.iter().map(table).collect()
}

fn of_heat(heat: &Heat) -> (String, Table) {
    let mut table = Table::new(
        [heat.row_kind.to_owned()]
            .into_iter()
            .chain(heat.columns.clone()),
    );
    for (name, tiles) in &heat.rows {
        table.row([name.clone()].into_iter().chain(tiles.iter().map(of_tile)));
    }
    (format!("{}, {}.", heat.heading, heat.unit), table)
}

fn of_tile(tile: &Option<Tile>) -> String {
    tile.as_ref().map_or(String::new(), |it| {
        format!("{}, {}", it.value, it.detail)
            .trim_end_matches(", ")
            .to_owned()
    })
}

/// A row for each contender, in the order of the first panel.
fn of_panels(panels: &[Panel]) -> (String, Table) {
    let (mut caption, mut pivot) = (String::new(), Pivot::default());
    for panel in panels {
        match panel {
            Panel::Heat(heat) => {
                for (index, column) in heat.columns.iter().enumerate() {
                    pivot
                        .columns
                        .push(format!("{}: {column}, {}", heat.heading, heat.unit));
                    for (name, tiles) in &heat.rows {
                        pivot.set(name, "", of_tile(&tiles[index]));
                    }
                }
            }
            Panel::Bars(bars) => {
                pivot
                    .columns
                    .push(format!("{}, {}", bars.heading, bars.unit));
                for bar in &bars.bars {
                    pivot.set(&bar.name, &bar.detail, bar.value.to_string());
                }
                if let Some(line) = &bars.reference {
                    let name = line.label.rsplit_once(", ").map_or(&*line.label, |it| it.0);
                    pivot.set(name, "", figure(line.value));
                }
                if !bars.note.is_empty() {
                    caption.clone_from(&bars.note);
                    pivot.columns.push("Place, verdict".to_owned());
                    for bar in &bars.bars {
                        let rank = bar.rank.map_or(String::new(), |rank| format!("#{rank}, "));
                        let cell = rank + &bar.verdict;
                        pivot.set(
                            &bar.name,
                            &bar.detail,
                            cell.trim_end_matches(", ").to_owned(),
                        );
                    }
                }
            }
            Panel::Lines(lines) => {
                caption = format!("{}. {}.", lines.heading, lines.axes);
                for (step, (_, label)) in lines.steps.iter().enumerate() {
                    pivot.columns.push(label.clone());
                    for series in &lines.series {
                        let cell = series.values[step].map_or(String::new(), |it| it.to_string());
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
                    pivot.set(&point.name, &point.library, point.y.to_string());
                }
            }
        }
    }
    let names = ["Library and format", "Contender"]
        .map(String::from)
        .into_iter();
    let mut table = Table::new(names.chain(pivot.columns));
    pivot.rows.into_iter().for_each(|row| table.row(row));
    (caption, table)
}

/// The tables of `chart`, with its subtitle above them and its footer below.
pub fn chart_markdown(chart: &Chart) -> String {
    let above = [std::slice::from_ref(&chart.subtitle), &chart.warnings].concat();
    let below = [&[legend(&chart.rows, BRACKETS)], &chart.footer[..]].concat();
    captioned(&above.join(" "), &of_chart(chart), &below)
}

/// What the races on the headline dataset of `run` have found.
pub fn choices_markdown(run: &Run) -> Option<String> {
    let (races, rule) = (races(&run.rows), rule_of(run.info.as_ref()));
    let told = headline(&races, usize::MAX);
    let dataset = told.first()?.dataset;
    let rows = filter(&contenders(&run.rows), |row| row.dataset == *dataset);
    let mut table = Table::new(["Race", "Finding"]);
    for race in told {
        table.row([sentences::title(race), sentences::finding(race, rule)?]);
    }
    if let Some(smallest) = smallest_files(&rows) {
        table.row(["File size".to_owned(), smallest]);
    }
    Some(captioned(
        &format!("{}.", describe(&rows)),
        &[(String::new(), table)],
        &footer(run, &rows, &[Operation::Read, Operation::Write]),
    ))
}

/// Who wrote the smallest file among `rows`, which are of one dataset.
pub fn smallest_files(rows: &[&Row]) -> Option<String> {
    let smallest = formats::smallest_files(rows);
    let size = gibibytes(smallest.first()?.file_size_gb?);
    let names = Vec::from_iter(smallest.into_iter().map(label));
    Some(format!(
        "{} wrote the smallest file, of {size}.",
        list(&names)
    ))
}

fn captioned(above: &str, tables: &[(String, Table)], below: &[String]) -> String {
    let paragraph = |text: &str| markdown(text) + "\n";
    let mut blocks = vec![paragraph(above)];
    for (caption, table) in tables {
        blocks.extend((!caption.is_empty()).then(|| paragraph(caption)));
        blocks.push(table.to_markdown());
    }
    blocks.push(paragraph(below.join(" ").trim()));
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
        let known = self
            .rows
            .iter()
            .position(|row| row[0] == name && row[1] == library);
        let index = known.unwrap_or_else(|| {
            self.rows.push(vec![name.to_owned(), library.to_owned()]);
            self.rows.len() - 1
        });
        self.rows[index].resize(self.columns.len() + 1, String::new());
        self.rows[index].push(cell);
    }
}
