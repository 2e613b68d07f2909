//! A training checkpoint: the stall of its save, the time until it is on disk, and its load.

use super::Source;
use super::panels::side_by_side;
use crate::analysis::metric::{Metric, Operation};
use crate::analysis::select::{Family, describe, filter, group, one_size_each, writes};
use crate::model::{Row, Scenario};
use crate::render::draw::Chart;

const SAVE: [(&str, Metric); 2] = [
    ("How long a save holds up the loop", Metric::STALL_TIME),
    ("Until the save is on disk", Metric::DURABLE_TIME),
];

pub fn checkpoint(source: &Source) -> Vec<Chart> {
    let chart = |(family, rows): (Family, Vec<&Row>)| {
        let saves = writes(&rows);
        let mut panels = Vec::new();
        for (storage, saves) in group(&saves, |row| row.task.storage) {
            let panel = |(name, metric): (&str, Metric)| match storage.is_local() {
                true => source.ranking(name, &saves, metric),
                false => source.ranking(&format!("{name}, {}", storage.label()), &saves, metric),
            };
            panels.push(side_by_side(SAVE.map(panel).into()));
        }
        let mut loads = source.rankings(&rows, Metric::READ_TIME);
        for it in &mut loads {
            it.heading = format!("The load that resumes, {}", it.heading.to_lowercase());
        }
        panels.push(side_by_side(loads));
        panels.retain(|it| !it.is_empty());

        // The title then names the conditions of the save, and not the cache state of a load.
        let mut stall = Metric::STALL_TIME;
        stall.judged = Some(Operation::Write);
        let title = match stall.is_in(&saves) {
            true => source.range(&saves, stall, "the stall of a training save"),
            false => {
                let job = format!("loading {}", family.subject());
                source.winner(&rows, Metric::READ_TIME, &job)
            }
        };
        let subtitle = format!(
            "{}. A model with the state of AdamW. The stall is that of a process which has saved \
             before, and gets no verdict.",
            describe(&rows)
        );
        let operations = [Operation::Write, Operation::Read];
        source.chart("checkpoint", &rows, &operations, [title, subtitle], panels)
    };
    let rows = filter(&source.rows, |row| row.scenario() == Scenario::Checkpoint);
    one_size_each(&rows).into_iter().map(chart).collect()
}
