//! Throughput against the size of the dataset.

use super::Source;
use super::panels::{Steps, at_last_step, trend};
use super::writes::ENDS;
use crate::analysis::metric::{Metric, Operation};
use crate::analysis::select::{
    Family, by_state, filter, group, is_owned_load, on_one_storage, writes,
};
use crate::model::Row;
use crate::render::draw::Chart;

const SIZES: Steps = Steps {
    name: "size in MiB",
    of: |row| row.dataset.size_mb,
    label: |size| size.to_string(),
};

pub fn read_by_size(source: &Source) -> Vec<Chart> {
    let chart = |(family, rows): (Family, Vec<&Row>)| {
        let panels: Vec<_> = (by_state(&rows).into_iter())
            .filter_map(|(heading, rows)| trend(source, &heading, &rows, Metric::READ_RATE, &SIZES))
            .collect();
        let (size, largest) = at_last_step(&rows, &SIZES, Metric::READ_RATE);
        let job = format!("loading {size} MiB of {}", family.subject());
        let words = [
            source.range(&largest, Metric::READ_RATE, &job),
            format!(
                "Loading every tensor into memory that the caller owns; {}.",
                family.values()
            ),
        ];
        (!panels.is_empty())
            .then(|| source.chart("load-by-size", &rows, &[Operation::Read], words, panels))
    };
    let families = group(&filter(&source.rows, is_owned_load), Family::of);
    families.into_iter().filter_map(chart).collect()
}

pub fn write_by_size(source: &Source) -> Vec<Chart> {
    let chart = |(family, rows): (Family, Vec<&Row>)| {
        let panels: Vec<_> = (ENDS.into_iter())
            .filter_map(|(heading, end)| trend(source, heading, &rows, end, &SIZES))
            .collect();
        let (size, largest) = at_last_step(&rows, &SIZES, Metric::DURABLE_RATE);
        let job = format!("saving {size} MiB of {} to disk", family.subject());
        let words = [
            source.range(&largest, Metric::DURABLE_RATE, &job),
            format!(
                "Throughput counts the tensors' bytes, before any compression; {}.",
                family.values()
            ),
        ];
        (!panels.is_empty())
            .then(|| source.chart("write-by-size", &rows, &[Operation::Write], words, panels))
    };
    let families = group(&on_one_storage(&writes(&source.rows)), Family::of);
    families.into_iter().filter_map(chart).collect()
}
