//! The data-loader workload: random row ranges from several workers.

use super::Source;
use super::panels::{Steps, bar, ceiling_line, cold_and_warm, same_scale, side_by_side, trend};
use crate::model::Row;
use crate::model::Scenario;
use crate::render::draw::{Bar, Bars, Chart, Length};
use crate::render::metric::{Metric, Unit, workers};
use crate::render::select::{by_cache, describe, filter, group, label, one_size_each};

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
        let contenders = group(&rows, |row| (label(row), row.task.cache)).into_values();
        let best: Vec<&Row> = contenders
            .map(|rows| Metric::SAMPLE_RATE.rank(&rows)[0])
            .collect();
        let words = [
            "How fast can a data loader run, cold and warm?".to_owned(),
            format!(
                "{data}. Each contender at its best number of workers; p95 is the latency of one read."
            ),
        ];
        let panels = same_scale(cold_and_warm(&best, Metric::SAMPLE_RATE));
        charts.push(source.chart("loader", &best, words, vec![panels]));

        let panels: Vec<_> = (by_cache(&rows).into_iter())
            .filter_map(|(heading, rows)| trend(heading, &rows, Metric::SAMPLE_RATE, &WORKERS))
            .collect();
        if !panels.is_empty() {
            let title = "How does a data loader scale with its workers?".to_owned();
            charts.push(source.chart("loader-workers", &rows, [title, format!("{data}.")], panels));
        }

        let counts = group(&rows, |row| row.task.workers);
        let fewest = counts.values().next().expect("a dataset has rows");
        if fewest.iter().any(|row| stages(row).is_some()) {
            let words = [
                "Where does a data loader spend its time?".to_owned(),
                format!(
                    "{data}; {}. The range is that of the whole bar.",
                    workers(fewest[0])
                ),
            ];
            let panels = side_by_side(by_cache(fewest).into_iter().map(stacks).collect());
            charts.push(source.chart("loader-stages", fewest, words, vec![panels]));
        }
    }
    charts
}

/// Read, transform and collate, in milliseconds.
fn stages(row: &Row) -> Option<[f64; 3]> {
    let seconds = [
        row.stage_read_seconds?,
        row.stage_transform_seconds?,
        row.stage_collate_seconds?,
    ];
    Some(seconds.map(|stage| stage * 1e3))
}

fn stacks((heading, rows): (&str, Vec<&Row>)) -> Bars {
    let stack = |row: &&Row| {
        let mut bar = bar(row, Metric::READ_TIME);
        if let Some((time, parts)) = Metric::READ_TIME.of(row).zip(stages(row)) {
            let threads = row.task.workers.unwrap_or(1) as f64;
            let total = time.map(|ms| ms * threads);
            // Each part is a median of its own, so together they can exceed the median total.
            let shrink = (total.median / parts.iter().sum::<f64>()).min(1.0);
            bar.length = Length::Measured {
                value: total,
                label: Unit::Milliseconds.show(total.median),
                detail: format!("read {}", Unit::Milliseconds.show(parts[0])),
                parts: parts.map(|part| part * shrink).to_vec(),
            };
        } else if bar.value().is_some() {
            bar.length = Length::Missing("stages not recorded".to_owned());
        }
        bar
    };
    let total = |bar: &Bar| bar.value().map_or(f64::INFINITY, |value| value.median);
    let mut bars: Vec<Bar> = rows.iter().map(stack).collect();
    bars.sort_by(|a, b| total(a).total_cmp(&total(b)));
    let ceiling = bars.iter().find(|bar| bar.name == "raw");
    Bars {
        heading: heading.to_owned(),
        axis: "Time in ms, summed over workers; less is better".to_owned(),
        unit: Unit::Milliseconds.symbol(),
        reference: (ceiling.and_then(Bar::value))
            .map(|total| ceiling_line(total, Metric::READ_TIME)),
        parts: ["read", "transform", "collate", "opening, idle"]
            .map(String::from)
            .to_vec(),
        bars,
        reach: 0.0,
    }
}
