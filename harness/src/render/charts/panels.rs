//! Turning rows into the panels that several questions share.

use std::collections::{BTreeMap, BTreeSet};

use super::Source;
use crate::analysis::Spread;
use crate::analysis::metric::{Metric, Operation, speedup};
use crate::analysis::select::{by_state, excuse, group, is_ceiling};
use crate::model::{Row, Status};
use crate::render::draw::{Bar, Bars, Length, Lines, Panel, Reference, Series};
use crate::render::names;
use crate::render::palette::colour;
use crate::text;

impl Source<'_> {
    pub(super) fn bar(&self, row: &Row, metric: Metric) -> Bar {
        let length = match metric.of(row) {
            Some(value) => Length::Measured {
                value,
                label: metric.unit.show(value.median),
                detail: (metric.detail)(row),
                parts: Vec::new(),
            },
            None => Length::Missing(excuse(row)),
        };
        Bar {
            name: self.names.of(row),
            detail: names::with_version(row),
            colour: colour(row),
            length,
            rank: metric.judged.and_then(|it| self.rank(row, it)),
            verdict: metric
                .judged
                .and_then(|it| verdict(row, it))
                .unwrap_or_default(),
            starts_group: false,
        }
    }

    /// A bar for each row, in the order of their medians, with the ceiling as a line.
    pub(super) fn ranking(&self, heading: &str, rows: &[&Row], metric: Metric) -> Bars {
        let sorted = metric.sorted(rows);
        let mut bars = Vec::from_iter(sorted.iter().map(|row| self.bar(row, metric)));
        let judged = metric
            .judged
            .filter(|_| bars.iter().any(|bar| !bar.verdict.is_empty()));
        let note = judged.and_then(|it| self.name_baselines(&mut bars, &sorted, it));
        Bars {
            heading: heading.to_owned(),
            axis: axis(metric),
            unit: metric.unit.symbol(),
            note: note.unwrap_or_default(),
            bars,
            reference: ceiling(rows, metric),
            ..Bars::default()
        }
    }

    /// Marks the baselines among `bars`, which are those of `rows`, and says what they are.
    fn name_baselines(
        &self,
        bars: &mut [Bar],
        rows: &[&Row],
        operation: Operation,
    ) -> Option<String> {
        for (bar, row) in bars.iter_mut().zip(rows) {
            if operation.is_baseline(row) && bar.verdict.is_empty() {
                bar.verdict = "baseline".to_owned();
            }
        }
        let baselines = rows.iter().map(|row| &operation.standing(row).baseline);
        let baselines = BTreeSet::from_iter(baselines.filter(|it| !it.is_empty()));
        let over = match baselines.len() {
            0 => return None,
            1 => {
                let label = *baselines.first()?;
                let shown = rows.iter().find(|row| operation.is_baseline(row));
                shown.map_or_else(|| label.clone(), |row| self.names.of(row))
            }
            _ => "each contender's own baseline".to_owned(),
        };
        Some(format!("Speed-ups (×) and verdicts are against {over}"))
    }

    /// A ranking for each cache state and number of processes.
    pub(super) fn rankings(&self, rows: &[&Row], metric: Metric) -> Vec<Bars> {
        let panel = |(heading, rows): (String, Vec<&Row>)| self.ranking(&heading, &rows, metric);
        by_state(rows).into_iter().map(panel).collect()
    }
}

/// Such as `6.21×, faster`. Without an interval there is nothing to say.
fn verdict(row: &Row, operation: Operation) -> Option<String> {
    if operation.is_distrusted(row) {
        return Some("not trusted".to_owned());
    }
    let standing = operation.standing(row);
    let speedup = speedup(standing).filter(|it| it.is_interval)?;
    let (speedup, verdict) = (speedup.median, standing.verdict?);
    Some(match speedup {
        0.01..0.1 => format!("{speedup:.3}×, {verdict}"),
        0.1..1.0 => format!("{speedup:.2}×, {verdict}"),
        _ => format!("{}×, {verdict}", text::figure(speedup)),
    })
}

pub fn ceiling(rows: &[&Row], metric: Metric) -> Option<Reference> {
    let spread = metric.of(rows.iter().find(|row| is_ceiling(row))?)?;
    let value = spread.median;
    // A bare line would let a contender seem to beat a ceiling that had only stalled.
    let figure = if spread.is_unsteady() {
        format!("unsteady: {spread} {}", metric.unit.symbol())
    } else {
        metric.unit.show(value)
    };
    let label = format!("{}, {figure}", metric.raw_is);
    Some(Reference { value, label })
}

pub fn side_by_side(panels: Vec<Bars>) -> Vec<Panel> {
    panels.into_iter().map(Panel::Bars).collect()
}

/// Side by side on one scale, for panels whose lengths are meant to be compared.
pub fn same_scale(mut panels: Vec<Bars>) -> Vec<Panel> {
    let reach = panels.iter().map(Bars::extent).fold(0.0, f64::max);
    for panel in &mut panels {
        panel.reach = reach;
    }
    side_by_side(panels)
}

/// What the horizontal axis of a grid of lines follows.
pub struct Steps {
    pub name: &'static str,
    /// A row's place, which is drawn on a logarithmic scale.
    pub of: fn(&Row) -> Option<u64>,
    pub label: fn(u64) -> String,
}

/// A small panel for each contender, or `None` if no contender has a line to draw.
pub fn trend(
    source: &Source,
    heading: &str,
    rows: &[&Row],
    metric: Metric,
    steps: &Steps,
) -> Option<Vec<Panel>> {
    let places: Vec<u64> = group(rows, steps.of).into_keys().flatten().collect();
    let series = |rows: Vec<&Row>| {
        let at: BTreeMap<_, _> = rows.iter().map(|&row| ((steps.of)(row), row)).collect();
        let value = |place: &u64| metric.of(at.get(&Some(*place))?);
        let wrong = group(&rows, |row| row.status);
        let notes = wrong.iter().filter(|(status, _)| **status != Status::Ok);
        let notes = notes.map(|(status, rows)| {
            let places = group(rows, steps.of).into_keys().flatten();
            let places: Vec<String> = places.map(steps.label).collect();
            format!("{status} at {}", places.join(", "))
        });
        let series = Series {
            name: source.names.of(rows[0]),
            detail: (rows.iter().map(|row| names::with_version(row)).max()).unwrap_or_default(),
            colour: colour(rows[0]),
            values: places.iter().map(value).collect(),
            note: notes.collect::<Vec<_>>().join("; "),
        };
        (is_ceiling(rows[0]), series)
    };
    let contenders = group(rows, |row| (!is_ceiling(row), row.contender.clone()));
    let is_absent =
        |rows: &Vec<&Row>| matches!(rows[..], [only] if only.status == Status::Unsupported);
    let contenders = contenders.into_values().filter(|rows| !is_absent(rows));
    let mut all: Vec<(bool, Series)> = contenders.map(series).collect();
    let points = |series: &Series| series.values.iter().flatten().count();
    if all.iter().all(|(_, series)| points(series) < 2) {
        return None;
    }
    // A contender that was tried at one step has no trend; the bar charts show it.
    all.retain(|(_, series)| points(series) > 1 || !series.note.is_empty());

    let ceiling = all.iter().find(|(is_ceiling, _)| *is_ceiling);
    let labels = places.iter().map(|&at| (steps.label)(at));
    let reference = ceiling.map(|(_, series)| Series {
        name: format!(
            "{}{}",
            metric.raw_is,
            unsteady_at(labels.zip(&series.values))
        ),
        ..series.clone()
    });
    let place = |&at: &u64| ((at.max(1) as f64).log2(), (steps.label)(at));
    Some(vec![Panel::Lines(Lines {
        heading: heading.to_owned(),
        axes: format!("{}. Across: {}", axis(metric), steps.name),
        steps: places.iter().map(place).collect(),
        series: all.into_iter().map(|(_, series)| series).collect(),
        reference,
    })])
}

/// What to add to the name of a line that shows no whiskers, if it is unsteady at some of its steps.
pub fn unsteady_at<'a>(steps: impl Iterator<Item = (String, &'a Option<Spread>)>) -> String {
    let unsteady = steps.filter(|(_, value)| value.is_some_and(Spread::is_unsteady));
    let labels: Vec<String> = unsteady.map(|(label, _)| label).collect();
    if labels.is_empty() {
        return String::new();
    }
    let labels = labels.join(", ");
    format!(". Unsteady at {labels}: its bounds differ more than twofold")
}

pub fn axis(metric: Metric) -> String {
    let better = if metric.unit.lower_is_better() {
        "less"
    } else {
        "more"
    };
    let (name, unit) = (metric.name, metric.unit.symbol());
    format!("{name} in {unit}; {better} is better")
}
