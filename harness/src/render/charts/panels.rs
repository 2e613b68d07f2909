//! Turning rows into the panels that several questions share.

use std::collections::{BTreeMap, BTreeSet};

use super::Source;
use crate::analysis::Spread;
use crate::analysis::metric::Metric;
use crate::analysis::select::{beats_raw, by_state, filter, group, is_ceiling};
use crate::model::{Row, Status, Verdict};
use crate::render::draw::{Bar, Bars, Lines, Panel, Reference, Series};
use crate::render::names;
use crate::render::sentences::speed;

impl<'a> Source<'a> {
    fn bar(&self, row: &Row, metric: Metric) -> Option<Bar> {
        let value = metric.of(row)?;
        Some(Bar {
            name: self.names.of(row),
            detail: names::with_version(row),
            colour: self.colour(row),
            value,
            label: metric.unit.show(value.median),
            aside: (metric.detail)(row),
            parts: Vec::new(),
            rank: metric.judged.and_then(|it| self.rank(row, it)),
            verdict: self.verdict(row, metric).unwrap_or_default(),
        })
    }

    /// The row that `row` is compared with, whether or not it is shown.
    pub(super) fn baseline(&self, row: &Row, metric: Metric) -> Option<&'a Row> {
        let operation = metric.judged?;
        let race = |row: &Row| {
            let key = operation.key(row);
            (key.task.class(row.mode), key.dataset, key.task)
        };
        let label = &operation.standing(row).baseline;
        self.run.rows.iter().find(|it| {
            operation.is_baseline(it) && it.contender.label() == *label && race(it) == race(row)
        })
    }

    /// Such as `6.2 times faster`. The words are the verdict, and the figure is the ratio of the
    /// medians, so that it agrees with the bars. Without an interval there is nothing to say.
    pub(super) fn verdict(&self, row: &Row, metric: Metric) -> Option<String> {
        let standing = metric.judged?.standing(row);
        if standing.trusted == Some(false) {
            return Some("not trusted".to_owned());
        } else if beats_raw(&row.profile, standing) {
            return Some("not ranked".to_owned());
        }
        let speedup = metric.speedup(row, self.baseline(row, metric)?)?;
        Some(match standing.speedup_low.and(standing.verdict)? {
            Verdict::Faster if speedup > 1.01 => speed(speedup),
            Verdict::Slower if speedup < 0.99 => speed(speedup),
            Verdict::Same => "about the same".to_owned(),
            Verdict::Undecided => "not told apart".to_owned(),
            verdict => format!("{verdict} within rounds"),
        })
    }

    /// A bar for each row that has the figure, in the order of their medians, with `raw` as a line.
    pub(super) fn ranking(&self, heading: &str, rows: &[&Row], metric: Metric) -> Bars {
        let drawn = drawn(rows, metric);
        let mut bars = Vec::from_iter(drawn.iter().filter_map(|row| self.bar(row, metric)));
        let has_verdicts = bars.iter().any(|bar| !bar.verdict.is_empty());
        let mut baselines = BTreeSet::new();
        for (bar, row) in bars.iter_mut().zip(drawn).filter(|_| has_verdicts) {
            baselines.extend(self.baseline(row, metric).map(|it| self.names.of(it)));
            if bar.verdict.is_empty() && metric.judged.is_some_and(|it| it.is_baseline(row)) {
                bar.verdict = "baseline".to_owned();
            }
        }
        let over = match baselines.len() {
            0 | 1 => baselines.pop_first(),
            _ => Some("each row's own baseline".to_owned()),
        };
        Bars {
            heading: heading.to_owned(),
            axis: axis(metric),
            unit: metric.unit.symbol(),
            note: over.map_or(String::new(), |it| format!("Compared with {it}.")),
            bars,
            reference: ceiling(rows, metric),
            ..Bars::default()
        }
    }

    /// A ranking whose bars are stacks of `parts`. The last of `names` is for what they leave over.
    pub(super) fn stacks<const N: usize>(
        &self,
        heading: &str,
        rows: &[&Row],
        metric: Metric,
        parts: fn(&Row) -> Option<[f64; N]>,
        names: &[&str],
    ) -> Bars {
        let mut panel = self.ranking(heading, rows, metric);
        for (bar, row) in panel.bars.iter_mut().zip(drawn(rows, metric)) {
            bar.parts = parts(row).map(Vec::from).unwrap_or_default();
        }
        panel.parts = names.iter().map(|&it| it.to_owned()).collect();
        panel
    }

    /// A ranking for each cache state and number of processes.
    pub(super) fn rankings(&self, rows: &[&Row], metric: Metric) -> Vec<Bars> {
        let panel = |(heading, rows): (String, Vec<&Row>)| self.ranking(&heading, &rows, metric);
        by_state(rows).into_iter().map(panel).collect()
    }
}

/// The rows that get a bar, best first. `raw` is a line, unless it is alone.
pub fn drawn<'a>(rows: &[&'a Row], metric: Metric) -> Vec<&'a Row> {
    let measured = metric.sorted(&filter(rows, |row| metric.of(row).is_some()));
    match measured.iter().all(|row| is_ceiling(row)) {
        true => measured,
        false => filter(&measured, |row| !is_ceiling(row)),
    }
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
    let filled = panels.into_iter().filter(|it| !it.bars.is_empty());
    filled.map(Panel::Bars).collect()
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
            colour: source.colour(rows[0]),
            changes: Vec::new(),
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
    if all.len() > 1 {
        all.retain(|(is_ceiling, _)| !is_ceiling);
    }
    let place = |&at: &u64| ((at.max(1) as f64).log2(), (steps.label)(at));
    Some(vec![Panel::Lines(Lines {
        heading: heading.to_owned(),
        axes: format!("{}. Across: {}", axis(metric), steps.name),
        steps: places.iter().map(place).collect(),
        series: all.into_iter().map(|(_, series)| series).collect(),
        reference,
        own_scales: false,
    })])
}

/// What to add to the name of a line that shows no whiskers, if it is unsteady at some of its steps.
fn unsteady_at<'a>(steps: impl Iterator<Item = (String, &'a Option<Spread>)>) -> String {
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

/// The rows of `steps`' last place, which a title tells of.
pub fn at_last_step<'a>(rows: &[&'a Row], steps: &Steps, metric: Metric) -> (u64, Vec<&'a Row>) {
    let measured = filter(rows, |row| metric.of(row).is_some());
    let (place, rows) = group(&measured, steps.of).pop_last().unwrap_or_default();
    (place.unwrap_or_default(), rows)
}

/// How many contenders among `rows` have a time and could be chosen.
pub fn loaders(rows: &[&Row]) -> usize {
    let ranked = filter(rows, |row| {
        row.profile.is_ranked() && row.status == Status::Ok
    });
    group(&ranked, |row| row.contender.clone()).len()
}
