//! The table of all cells. `table.js` sorts and filters it.

use super::each;
use crate::model::Row;
use crate::render::draw::Spread;
use crate::render::metric::{Metric, is_view, with_range};
use crate::render::select::label;
use crate::text::html;

enum Content {
    Text(fn(&Row) -> String),
    Figure(fn(&Row) -> Option<Spread>),
}

const COLUMNS: [(&str, Content); 19] = [
    ("Contender", Content::Text(label)),
    ("Dataset", Content::Text(|row| row.dataset.label())),
    ("Task", Content::Text(|row| row.task.label())),
    ("Gives", Content::Text(delivery)),
    ("Status", Content::Text(|row| row.status.to_string())),
    ("Read ms", Content::Figure(|row| Metric::READ_TIME.of(row))),
    (
        "Read CPU ms",
        Content::Figure(|row| milliseconds(row.read_cpu_seconds)),
    ),
    (
        "Read GiB/s",
        Content::Figure(|row| Metric::READ_RATE.of(row)),
    ),
    (
        "Write GiB/s",
        Content::Figure(|row| Metric::WRITE_RATE.of(row)),
    ),
    (
        "Durable GiB/s",
        Content::Figure(|row| Metric::DURABLE_RATE.of(row)),
    ),
    (
        "Write CPU ms",
        Content::Figure(|row| milliseconds(row.write_cpu_seconds)),
    ),
    ("File MiB", Content::Figure(|row| Metric::FILE_SIZE.of(row))),
    (
        "From storage MiB",
        Content::Figure(|row| Metric::DISK_READ.of(row)),
    ),
    (
        "Peak memory MiB",
        Content::Figure(|row| Metric::PEAK_MEMORY.of(row)),
    ),
    (
        "Samples/s",
        Content::Figure(|row| Metric::SAMPLE_RATE.of(row)),
    ),
    (
        "Latency p50 ms",
        Content::Figure(|row| milliseconds(row.latency_p50_seconds)),
    ),
    (
        "Latency p95 ms",
        Content::Figure(|row| milliseconds(row.latency_p95_seconds)),
    ),
    ("Library", Content::Text(|row| row.profile.library.clone())),
    ("Note", Content::Text(|row| row.note.clone())),
];

pub fn table(rows: &[Row]) -> String {
    let is_used = |(_, content): &&(&str, Content)| match content {
        Content::Text(text) => rows.iter().any(|row| !text(row).is_empty()),
        Content::Figure(figure) => rows.iter().any(|row| figure(row).is_some()),
    };
    let columns: Vec<_> = COLUMNS.iter().filter(is_used).collect();
    let head = each(&columns, |(name, content)| {
        let class = match content {
            Content::Text(_) => "",
            Content::Figure(_) => " class=\"figure\"",
        };
        format!("<th scope=\"col\"{class}><button type=\"button\">{name}</button></th>")
    });
    let body = each(rows, |row| {
        let cells: String = columns.iter().map(|(_, it)| cell(row, it)).collect();
        format!("<tr class=\"{}\">{cells}</tr>", row.status)
    });
    format!(
        "<p>Medians, with the range of the samples in brackets. Select a heading to sort by it.</p>\n\
         <p><label>Filter <input id=\"filter\" type=\"search\" placeholder=\"such as: warm gguf\">\
         </label> <output id=\"shown\"></output></p>\n\
         <div class=\"scroll\" tabindex=\"0\"><table><thead><tr>{head}</tr></thead>\n\
         <tbody>{body}</tbody></table></div>"
    )
}

fn cell(row: &Row, content: &Content) -> String {
    match content {
        Content::Text(text) => format!("<td>{}</td>", html(&text(row))),
        Content::Figure(figure) => figure(row).map_or("<td></td>".to_owned(), |value| {
            format!(
                "<td data-value=\"{}\">{}</td>",
                value.median,
                with_range(value)
            )
        }),
    }
}

fn delivery(row: &Row) -> String {
    let kind = if is_view(row) { "view" } else { "owned" };
    (Metric::READ_TIME.of(row)).map_or_else(String::new, |_| kind.to_owned())
}

fn milliseconds(seconds: Option<f64>) -> Option<Spread> {
    Some(Spread::exact(seconds? * 1e3))
}
