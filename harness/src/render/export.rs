//! Times in the JSON that benchmark trackers read.

use serde_json::{Map, Value, json};

use super::sentences::DISTRUSTED;
use crate::analysis::metric::Timer;
use crate::analysis::select::{contenders, label, writes};
use crate::analysis::{Run, Spread};
use crate::model::Row;
use crate::text;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Tracker {
    /// Bencher Metric Format, version 0
    Bencher,
    /// Bencher Metric Format, version 1, which new Bencher projects require
    BencherV1,
    /// github-action-benchmark, as its tool `customSmallerIsBetter`
    Github,
}

/// One time of a row, in nanoseconds and with the range of its samples.
struct Timed<'a> {
    name: String,
    time: Spread,
    row: &'a Row,
    timer: Timer,
}

/// Every read and write of `run` that has a time.
pub fn export(run: &Run, tracker: Tracker) -> Value {
    let rows = contenders(&run.rows);
    let reads = rows.iter().map(|&row| (row, row.task.label(), Timer::Read));
    let writes = writes(&rows).into_iter().flat_map(|row| {
        [("", Timer::Write), ("durable ", Timer::Durable)]
            .map(|(kind, timer)| (row, format!("{kind}{}", row.task.write().label()), timer))
    });
    let timed = reads.chain(writes).filter_map(|(row, task, timer)| {
        let name = format!("{}, {task}, {}", row.dataset.label(), label(row));
        Some(Timed {
            name: text::visible(&name).into_owned(),
            time: timer.range(row)?.map(|seconds| (seconds * 1e9).round()),
            row,
            timer,
        })
    });
    match tracker {
        Tracker::Bencher => timed.map(bencher).collect::<Map<_, _>>().into(),
        Tracker::BencherV1 => {
            let entries = timed.map(bencher);
            Map::from_iter(entries.map(|(name, it)| (name, json!([{ "measures": it }])))).into()
        }
        Tracker::Github => timed.map(github).collect(),
    }
}

fn bencher(Timed { name, time, .. }: Timed) -> (String, Value) {
    let latency = json!({"value": time.median, "lower_value": time.low, "upper_value": time.high});
    (name, json!({ "latency": latency }))
}

fn github(
    Timed {
        name,
        time,
        row,
        timer,
    }: Timed,
) -> Value {
    let operation = timer.operation();
    let extra = [
        Some(text::visible(&row.profile.library).into_owned()).filter(|it| !it.is_empty()),
        operation
            .rounds(row)
            .map(|runs| format!("median of {runs}")),
        operation.is_distrusted(row).then(|| DISTRUSTED.to_owned()),
    ];
    json!({
        "name": name,
        "unit": "ns",
        "value": time.median,
        "range": format!("{} to {}", time.low, time.high),
        "extra": Vec::from_iter(extra.into_iter().flatten()).join(", "),
    })
}
