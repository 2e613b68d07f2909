//! Rankings of writes on one dataset.

use super::Source;
use super::panels::same_scale;
use crate::analysis::metric::{Metric, Operation};
use crate::analysis::select::{Family, describe, one_size_each, writes};
use crate::model::Row;
use crate::render::draw::Chart;

/// The two ends of a write.
pub const ENDS: [(&str, Metric); 2] = [
    ("Until the call returns", Metric::WRITE_RATE),
    ("Until the data is on disk", Metric::DURABLE_RATE),
];

pub fn write(source: &Source) -> Vec<Chart> {
    let chart = |(family, rows): (Family, Vec<&Row>)| {
        let measured = ENDS.into_iter().filter(|(_, end)| end.is_in(&rows));
        let panels: Vec<_> = measured
            .map(|(name, end)| source.ranking(name, &rows, end))
            .collect();
        let words = [
            format!("How fast can each format save {}?", family.subject()),
            format!(
                "{}. Throughput counts the tensors' bytes, before any compression. Verdicts are about the time until the data is on disk.",
                describe(&rows)
            ),
        ];
        (!panels.is_empty()).then(|| {
            source.chart(
                "write",
                &rows,
                &[Operation::Write],
                words,
                vec![same_scale(panels)],
            )
        })
    };
    let datasets = one_size_each(&writes(&source.rows));
    datasets.into_iter().filter_map(chart).collect()
}
