//! The data-loader workload: random row ranges from several workers.

use super::Source;
use super::panels::{Steps, at_last_step, drawn, same_scale, side_by_side, trend};
use crate::analysis::metric::{Metric, Operation, stages, workers};
use crate::analysis::select::{best_of_each, by_state, describe, filter, group, one_size_each};
use crate::model::{Row, Scenario, Task};
use crate::render::draw::Chart;

const READS: &[Operation] = &[Operation::Read];
const WORKERS: Steps = Steps {
    name: "workers",
    of: |row| row.task.workers.map(|count| count as u64),
    label: |count| count.to_string(),
};

pub fn loader(source: &Source) -> Vec<Chart> {
    let blocks = filter(&source.rows, |row| row.scenario() == Scenario::Blocks);
    let mut charts = Vec::new();
    for (family, rows) in one_size_each(&blocks) {
        let data = format!(
            "Random row ranges of {}: {}",
            family.subject(),
            describe(&rows)
        );
        let best = best_of_each(&rows, Metric::SAMPLE_RATE, |row| {
            (
                row.contender.clone(),
                Task {
                    workers: None,
                    ..row.task
                },
            )
        });
        // Only cells with the same number of workers have raced each other.
        let counts = group(&rows, |row| row.task.workers);
        let mut rate = Metric::SAMPLE_RATE;
        rate.judged = rate.judged.filter(|_| counts.len() == 1);
        let words = [
            source.winner(&best, rate, "feeding a data loader"),
            format!(
                "{data}. Each contender at its best number of workers; p95 is the latency of one read."
            ),
        ];
        let panels = same_scale(source.rankings(&best, rate));
        charts.push(source.chart("loader", &best, READS, words, vec![panels]));

        let panels: Vec<_> = (by_state(&rows).into_iter())
            .filter_map(|(heading, rows)| {
                trend(source, &heading, &rows, Metric::SAMPLE_RATE, &WORKERS)
            })
            .collect();
        if !panels.is_empty() {
            let (count, most) = at_last_step(&rows, &WORKERS, rate);
            let title = source.range(&most, rate, &format!("a data loader with {count} workers"));
            charts.push(source.chart(
                "loader-workers",
                &rows,
                READS,
                [title, format!("{data}.")],
                panels,
            ));
        }

        let fewest = counts.values().next().expect("a dataset has rows");
        if fewest.iter().any(|row| stages(row).is_some()) {
            let words = [
                share_of_reading(fewest),
                format!(
                    "{data}; {}. The whisker is that of the whole bar.",
                    workers(fewest[0])
                ),
            ];
            let panels = by_state(fewest).into_iter().map(|(heading, rows)| {
                let parts = ["read", "transform", "collate", "opening, idle"];
                source.stacks(&heading, &rows, Metric::THREAD_TIME, stages, &parts)
            });
            let panels = side_by_side(panels.collect());
            charts.push(source.chart("loader-stages", fewest, READS, words, vec![panels]));
        }
    }
    charts
}

fn share_of_reading(rows: &[&Row]) -> String {
    let percent = |row: &Row| Some(100.0 * stages(row)?[0] / Metric::THREAD_TIME.of(row)?.median);
    let shares = || {
        drawn(rows, Metric::THREAD_TIME)
            .into_iter()
            .filter_map(percent)
    };
    let (least, most) = (shares().fold(100.0, f64::min), shares().fold(0.0, f64::max));
    format!("Reading takes {least:.0}% to {most:.0}% of a data loader's time")
}
