//! A whole start-up, in its three parts.

use super::Source;
use super::panels::same_scale;
use crate::analysis::metric::{Metric, Operation, startup_parts};
use crate::analysis::select::{Family, by_state, describe, filter, group, one_size_each};
use crate::model::{Row, Scenario};
use crate::render::draw::Chart;

const TIME: Metric = Metric::READ_TIME;

pub fn startup(source: &Source) -> Vec<Chart> {
    let chart = |(family, rows): (Family, Vec<&Row>)| {
        // The storage decides whether the read matters, so the title tells of two.
        let mut storages = Vec::from_iter(group(&rows, |row| row.task.storage).into_values());
        storages.drain(1..storages.len().max(2) - 1);
        let findings = storages
            .iter()
            .map(|it| source.winner(it, TIME, "starting"));
        let words = [
            Vec::from_iter(findings).join(". "),
            format!(
                "Starting {}. {}. From a new Python interpreter to the end of the first forward pass, during \
                 which a mapped model is still read.",
                family.subject(),
                describe(&rows)
            ),
        ];
        let panels = by_state(&rows).into_iter().map(|(heading, rows)| {
            let parts = ["imports", "load", "first pass"];
            source.stacks(&heading, &rows, TIME, startup_parts, &parts)
        });
        let panels = vec![same_scale(panels.collect())];
        source.chart("startup", &rows, &[Operation::Read], words, panels)
    };
    let rows = filter(&source.rows, |row| row.scenario() == Scenario::Startup);
    one_size_each(&rows).into_iter().map(chart).collect()
}
