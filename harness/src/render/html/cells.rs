//! The table of all cells. `table.js` sorts and filters it.

use maud::{Markup, html};

use crate::analysis::Spread;
use crate::analysis::metric::Operation::{self, Read, Write};
use crate::analysis::metric::{Metric, speedup};
use crate::analysis::select::{is_view, label};
use crate::model::{Row, Status};
use crate::render::charts::Source;
use crate::text::visible;

enum Content {
    Text(fn(&Row) -> String),
    Figure(fn(&Row) -> Option<Spread>),
    Measure(Metric),
    Rank(Operation),
    Rounds(Operation),
    Disk,
}

use Content::{Disk, Figure, Measure, Rank, Rounds, Text};

#[rustfmt::skip]
const COLUMNS: &[(&str, Content)] = &[
    ("Contender", Text(label)),
    ("Disk", Disk),
    ("Dataset", Text(|row| row.dataset.label())),
    ("Task", Text(|row| row.task.label())),
    ("Read ms", Measure(Metric::READ_TIME)),
    ("Rank", Rank(Read)),
    ("Verdict", Text(|row| match row.status { Status::Ok => verdict(row, Read), other => other.to_string() })),
    ("Speed-up", Figure(|row| speedup(&row.standing))),
    ("Baseline", Text(|row| row.standing.baseline.clone())),
    ("Rounds", Rounds(Read)),
    ("Gives", Text(delivery)),
    ("Status", Text(|row| row.status.to_string())),
    ("Read CPU ms", Figure(|row| milliseconds(row.read_cpu_seconds))),
    ("Read GiB/s", Measure(Metric::READ_RATE)),
    ("Write GiB/s", Measure(Metric::WRITE_RATE)),
    ("Durable GiB/s", Measure(Metric::DURABLE_RATE)),
    ("Stall ms", Measure(Metric::STALL_TIME)),
    ("Write rank", Rank(Write)),
    ("Write verdict", Text(|row| verdict(row, Write))),
    ("Write speed-up", Figure(|row| speedup(&row.write_standing))),
    ("Write baseline", Text(|row| row.write_standing.baseline.clone())),
    ("Write rounds", Rounds(Write)),
    ("Write CPU ms", Figure(|row| milliseconds(row.write_cpu_seconds))),
    ("File MiB", Measure(Metric::FILE_SIZE)),
    ("From storage MiB", Measure(Metric::DISK_READ)),
    ("Private memory MiB", Measure(Metric::PRIVATE_MEMORY)),
    ("Peak memory MiB", Measure(Metric::PEAK_MEMORY)),
    ("Samples/s", Measure(Metric::SAMPLE_RATE)),
    ("Latency p50 ms", Figure(|row| milliseconds(row.latency_p50_seconds))),
    ("Latency p95 ms", Figure(|row| milliseconds(row.latency_p95_seconds))),
    ("File", Text(|row| row.profile.file.clone())),
    ("Loader", Text(|row| row.profile.loader.clone())),
    ("Library", Text(|row| row.profile.library.clone())),
    ("Note", Text(|row| row.note.clone())),
    ("Call", Text(|row| row.call.clone())),
];

impl Content {
    /// What a cell shows, and the figure by which it is sorted.
    fn of(&self, source: &Source, row: &Row) -> (String, Option<f64>) {
        let figure = |value: Option<Spread>| value.map(|it| (it.to_string(), Some(it.median)));
        let count = |value: Option<u64>| value.map(|it| (it.to_string(), Some(it as f64)));
        let content = match self {
            Text(text) => Some((text(row), None)),
            Disk => Some((source.heading.clone(), None)),
            Figure(value) => figure(value(row)),
            Measure(metric) => figure(metric.of(row)),
            Rank(operation) => count(source.rank(row, *operation)),
            Rounds(operation) => count(operation.rounds(row)),
        };
        content.unwrap_or_default()
    }
}

pub fn table(sources: &[Source]) -> Markup {
    let rows = sources
        .iter()
        .flat_map(|source| source.cells().map(move |row| (source, row)));
    let rows = Vec::from_iter(rows);
    let is_used = |(_, content): &&(&str, Content)| {
        rows.iter()
            .any(|(source, row)| !content.of(source, row).0.is_empty())
    };
    let columns = Vec::from_iter(COLUMNS.iter().filter(is_used));
    html! {
        p {
            "Figures are medians. Round brackets hold a 95% interval, and square brackets the range \
             of the samples where there is none. Select a heading to sort by it."
        }
        p {
            label { "Filter " input id="filter" type="search" placeholder="such as: warm gguf"; }
            " " output id="shown" {}
        }
        div.scroll tabindex="0" {
            table {
                thead { tr {
                    @for (name, content) in &columns {
                        th.figure[!matches!(content, Text(_) | Disk)] scope="col" {
                            button type="button" { (name) }
                        }
                    }
                } }
                tbody {
                    @for (source, row) in &rows {
                        tr.(row.status.name()).distrusted[Read.is_distrusted(row)] {
                            @for (_, content) in &columns {
                                @let (text, value) = content.of(source, row);
                                td data-value=[value] { (visible(&text)) }
                            }
                        }
                        "\n"
                    }
                }
            }
        }
    }
}

fn verdict(row: &Row, operation: Operation) -> String {
    let standing = operation.standing(row);
    let baseline = if standing.is_baseline() {
        "baseline"
    } else {
        ""
    };
    let verdict = standing.verdict.map_or(baseline, |it| it.name());
    match operation.is_distrusted(row) {
        true => format!("{verdict}, but the race cannot be trusted"),
        false => verdict.to_owned(),
    }
}

fn delivery(row: &Row) -> String {
    let kind = if is_view(row) { "view" } else { "owned" };
    (Metric::READ_TIME.of(row)).map_or_else(String::new, |_| kind.to_owned())
}

fn milliseconds(seconds: Option<f64>) -> Option<Spread> {
    Some(Spread::exact(seconds? * 1e3))
}
