//! Rankings of writes on one dataset.

use super::Source;
use super::panels::same_scale;
use crate::analysis::metric::{Metric, Operation};
use crate::analysis::select::{Family, describe, filter, group, one_size_each, writes};
use crate::model::{Row, Scenario, Storage};
use crate::render::draw::Chart;

/// The two ends of a write.
pub const ENDS: [(&str, Metric); 2] = [
    ("Until the call returns", Metric::WRITE_RATE),
    ("Until the data is on disk", Metric::DURABLE_RATE),
];

pub fn write(source: &Source) -> Vec<Chart> {
    let chart = |(family, rows): (Family, Vec<&Row>)| {
        let on_storage = |(storage, rows): (Storage, Vec<&Row>)| {
            let measured = ENDS.into_iter().filter(|(_, end)| end.is_in(&rows));
            let panel = |(name, end): (&str, Metric)| match storage.is_local() {
                true => source.ranking(name, &rows, end),
                false => source.ranking(&format!("{name}, {}", storage.label()), &rows, end),
            };
            Some(same_scale(measured.map(panel).collect())).filter(|it| !it.is_empty())
        };
        let storages = group(&rows, |row| row.task.storage).into_iter();
        let panels = Vec::from_iter(storages.filter_map(on_storage));
        let job = format!("saving {} to disk", family.subject());
        let words = [
            match Metric::DURABLE_RATE.is_in(&rows) {
                true => source.winner(&rows, Metric::DURABLE_RATE, &job),
                false => format!(
                    "No save of {} was timed until it was on disk",
                    family.subject()
                ),
            },
            format!(
                "{}. Throughput counts the tensors' bytes, before any compression. Verdicts are about the time until the data is on disk.",
                describe(&rows)
            ),
        ];
        (!panels.is_empty())
            .then(|| source.chart("write", &rows, &[Operation::Write], words, panels))
    };
    // A training state's saves stand in its own chart.
    let rows = filter(&source.rows, |row| row.scenario() != Scenario::Checkpoint);
    let datasets = one_size_each(&writes(&rows));
    datasets.into_iter().filter_map(chart).collect()
}
