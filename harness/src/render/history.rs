//! The headline cells across runs. Each is a share of `raw` in its own run, which takes out much
//! of the difference between machines.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::charts::panels::unsteady_at;
use super::draw::{Chart, Lines, Panel, Series, Spread};
use super::metric::{Metric, is_owned_load};
use super::palette::{KEY, colour};
use super::provenance::{caveats, machine};
use super::select::{Dataset, describe, excuse, filter, group, label, writes};
use crate::analysis::Run;
use crate::model::Cache;
use crate::model::{Role, Row};

/// The charts of `runs`, which are named and oldest first. There are none unless a run loaded a
/// dataset with `raw` and another contender.
pub fn charts(runs: &[(String, Run)]) -> Vec<Chart> {
    let loads: Vec<_> = runs.iter().map(|(_, run)| comparable_loads(run)).collect();
    let datasets = loads.iter().flat_map(BTreeMap::keys);
    let count = |dataset: &Dataset| loads.iter().filter(|run| run.contains_key(dataset)).count();
    // The dataset with the longest history; of equals, the headline family at its largest.
    let Some(dataset) = datasets.max_by_key(|&it| (count(it), Reverse(&it.family), it)) else {
        return Vec::new();
    };
    let (runs, rows): (Vec<_>, Vec<&Vec<&Row>>) = (runs.iter().zip(&loads))
        .filter_map(|(run, loads)| Some((run, loads.get(dataset)?)))
        .unzip();

    let names: Vec<&str> = runs.iter().map(|(name, _)| name.as_str()).collect();
    let in_state = |cache| -> Vec<_> {
        let rows = rows.iter();
        rows.map(|rows| filter(rows, |row| row.task.cache == Some(cache)))
            .collect()
    };
    let written: Vec<_> = rows.iter().map(|rows| writes(rows)).collect();
    let questions = [
        (
            "load-cold",
            "Cold load",
            in_state(Cache::Cold),
            Metric::READ_TIME,
        ),
        (
            "load-warm",
            "Warm load",
            in_state(Cache::Warm),
            Metric::READ_TIME,
        ),
        ("write", "Durable write", written, Metric::DURABLE_TIME),
    ];

    let mut footer = vec![
        "Medians, with the range of each contender's samples. Library versions are the latest \
         run's. Stored runs cannot confirm a change; \
         ztbench regress can."
            .to_owned(),
    ];
    for (name, run) in &runs {
        let Some(info) = &run.info else { continue };
        let about: Vec<String> = (info.machines.iter().map(machine).chain(caveats(run))).collect();
        let (day, count) = (&info.date, info.runs);
        footer.push(format!(
            "{name}: {day:.10}, {count} timed runs. {}",
            about.join(" ")
        ));
    }
    let subtitle = format!("For {}: {}.", dataset.family.subject(), describe(rows[0]));
    let chart = |(name, task, rows, time): (&str, &str, Vec<_>, _)| {
        Some(Chart {
            name: format!("history-{name}"),
            title: format!(
                "How close to the ceiling is a {}, run by run?",
                task.to_lowercase()
            ),
            subtitle: subtitle.clone(),
            rows: vec![vec![grid(task, &names, &rows, time)?]],
            key: KEY,
            footer: footer.clone(),
        })
    };
    questions.into_iter().filter_map(chart).collect()
}

fn comparable_loads(run: &Run) -> BTreeMap<Dataset, Vec<&Row>> {
    let rows: Vec<&Row> = run.rows.iter().filter(|row| is_owned_load(row)).collect();
    let mut datasets = group(&rows, Dataset::of);
    datasets.retain(|_, rows| {
        let measured = rows
            .iter()
            .filter(|row| Metric::READ_TIME.of(row).is_some());
        let kinds: BTreeSet<bool> = measured
            .map(|row| row.profile.role == Role::Ceiling)
            .collect();
        kinds.len() == 2
    });
    datasets
}

fn grid(heading: &str, names: &[&str], runs: &[Vec<&Row>], time: Metric) -> Option<Panel> {
    let mut series: BTreeMap<String, Series> = BTreeMap::new();
    let raw =
        |rows: &Vec<&Row>| time.of(rows.iter().find(|row| row.profile.role == Role::Ceiling)?);
    let ceilings: Vec<_> = runs.iter().map(raw).collect();
    for (step, rows) in runs.iter().enumerate() {
        let Some(ceiling) = ceilings[step] else {
            continue;
        };
        for row in rows.iter().filter(|row| row.profile.role != Role::Ceiling) {
            let line = series.entry(label(row)).or_insert_with(|| Series {
                name: label(row),
                detail: String::new(),
                colour: colour(row),
                values: vec![None; runs.len()],
                note: String::new(),
            });
            line.detail.clone_from(&row.profile.library);
            line.values[step] = time.of(row).map(|it| it.map(|ms| ceiling.median / ms));
            if line.values[step].is_none() {
                line.note = format!("{}: {}", names[step], excuse(row));
            }
        }
    }
    let doubt = unsteady_at(names.iter().map(|&name| name.to_owned()).zip(&ceilings));
    let reference = Series {
        name: format!("Ceiling: raw bytes, no format, in the same run{doubt}"),
        values: vec![Some(Spread::exact(1.0)); runs.len()],
        ..series.values().next()?.clone()
    };
    let steps = names.iter().enumerate();
    Some(Panel::Lines(Lines {
        heading: heading.to_owned(),
        axes: "Speed as a share of raw; more is better. Across: runs, oldest first".to_owned(),

        steps: steps
            .map(|(step, &name)| (step as f64, name.to_owned()))
            .collect(),
        series: series.into_values().collect(),
        reference: Some(reference),
    }))
}
