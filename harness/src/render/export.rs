//! Times in the JSON that benchmark trackers read.

use serde_json::{Map, Value, json};

use super::draw::Spread;
use super::metric::Metric;
use super::select::writes;
use crate::analysis::Run;
use crate::model::Row;
use crate::text;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Tracker {
    /// Bencher Metric Format
    Bencher,
    /// github-action-benchmark, as its tool `customSmallerIsBetter`
    Github,
}

/// Every read and write of `run` that has a time, in nanoseconds.
pub fn export(run: &Run, tracker: Tracker) -> Value {
    let rows: Vec<&Row> = run.rows.iter().collect();
    let reads = rows
        .iter()
        .map(|&row| (row, row.task.label(), Metric::READ_TIME));
    let writes = writes(&rows).into_iter().flat_map(|row| {
        [
            ("write", Metric::WRITE_TIME),
            ("durable write", Metric::DURABLE_TIME),
        ]
        .map(|(task, metric)| (row, task.to_owned(), metric))
    });
    let timed = reads.chain(writes).filter_map(|(row, task, metric)| {
        let key = row.key();
        let name = format!("{}, {task}, {}", key.dataset.label(), key.contender.label());
        let nanoseconds = metric.of(row)?.map(|ms| (ms * 1e6).round());
        Some((text::visible(&name).into_owned(), nanoseconds, row))
    });
    match tracker {
        Tracker::Bencher => timed.map(bencher).collect::<Map<_, _>>().into(),
        Tracker::Github => timed.map(github).collect(),
    }
}

fn bencher((name, time, _): (String, Spread, &Row)) -> (String, Value) {
    let latency = json!({"value": time.median, "lower_value": time.low, "upper_value": time.high});
    (name, json!({ "latency": latency }))
}

fn github((name, time, row): (String, Spread, &Row)) -> Value {
    let runs = row.runs.map(|runs| format!("median of {runs}"));
    let library =
        Some(text::visible(&row.profile.library).into_owned()).filter(|it| !it.is_empty());
    json!({
        "name": name,
        "unit": "ns",
        "value": time.median,
        "range": format!("{} to {}", time.low, time.high),
        "extra": library.into_iter().chain(runs).collect::<Vec<_>>().join(", "),
    })
}
