//! Turning rows into the panels that several questions share.

use std::collections::BTreeMap;

use crate::model::Status;
use crate::model::{Role, Row};
use crate::render::draw::{Bar, Bars, Length, Lines, Panel, Reference, Series, Spread};
use crate::render::metric::{Metric, with_range};
use crate::render::palette::colour;
use crate::render::select::{by_cache, excuse, group, label};

pub fn bar(row: &Row, metric: Metric) -> Bar {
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
        name: label(row),
        detail: row.profile.library.clone(),
        colour: colour(row),
        length,
        starts_group: false,
    }
}

/// A bar for each row, best first, with the ceiling as a line.
pub fn ranking(heading: &str, rows: &[&Row], metric: Metric) -> Bars {
    let ranked = metric.rank(rows).into_iter();
    Bars {
        heading: heading.to_owned(),
        axis: axis(metric),
        unit: metric.unit.symbol(),
        bars: ranked.map(|row| bar(row, metric)).collect(),
        reference: ceiling(rows, metric),
        ..Bars::default()
    }
}

/// A ranking for each cache state.
pub fn cold_and_warm(rows: &[&Row], metric: Metric) -> Vec<Bars> {
    let panel = |(heading, rows): (&str, Vec<&Row>)| ranking(heading, &rows, metric);
    by_cache(rows).into_iter().map(panel).collect()
}

pub fn ceiling(rows: &[&Row], metric: Metric) -> Option<Reference> {
    let raw = rows.iter().find(|row| row.profile.role == Role::Ceiling)?;
    Some(ceiling_line(metric.of(raw)?, metric))
}

pub fn ceiling_line(spread: Spread, metric: Metric) -> Reference {
    let value = spread.median;
    // A bare line would let a contender seem to beat a ceiling that had only stalled.
    let figure = if spread.is_unsteady() {
        format!("unsteady: {} {}", with_range(spread), metric.unit.symbol())
    } else {
        metric.unit.show(value)
    };
    let label = format!("{}, {figure}", metric.raw_is);
    Reference { value, label }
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

pub fn has_figure(rows: &[&Row], metric: Metric) -> bool {
    rows.iter().any(|row| metric.of(row).is_some())
}

/// What the horizontal axis of a grid of lines follows.
pub struct Steps {
    pub name: &'static str,
    /// A row's place, which is drawn on a logarithmic scale.
    pub of: fn(&Row) -> Option<u64>,
    pub label: fn(u64) -> String,
}

/// A small panel for each contender, or `None` if no contender has a line to draw.
pub fn trend(heading: &str, rows: &[&Row], metric: Metric, steps: &Steps) -> Option<Vec<Panel>> {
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
        Series {
            name: label(rows[0]),
            detail: (rows.iter().map(|row| row.profile.library.clone()).max()).unwrap_or_default(),
            colour: colour(rows[0]),
            values: places.iter().map(value).collect(),
            note: notes.collect::<Vec<_>>().join("; "),
        }
    };
    // By format, then by chunk size as a number.
    let contenders = group(rows, |row| {
        (
            row.contender.name.clone(),
            row.contender.chunk_kb,
            label(row),
        )
    });
    let mut all: Vec<Series> = contenders.into_values().map(series).collect();
    let points = |series: &Series| series.values.iter().flatten().count();
    if all.iter().all(|series| points(series) < 2) {
        return None;
    }
    // A contender that was tried at one step has no trend; the bar charts show it.
    all.retain(|series| points(series) > 1 || !series.note.is_empty());
    all.sort_by_key(|series| series.name != "raw");

    let ceiling = all.iter().find(|series| series.name == "raw");
    let labels = places.iter().map(|&at| (steps.label)(at));
    let reference = ceiling.map(|series| Series {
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
        series: all,
        reference,
    })])
}

/// What to add to the name of a line that shows no range, if it is unsteady at some of its steps.
pub fn unsteady_at<'a>(steps: impl Iterator<Item = (String, &'a Option<Spread>)>) -> String {
    let unsteady = steps.filter(|(_, value)| value.is_some_and(Spread::is_unsteady));
    let labels: Vec<String> = unsteady.map(|(label, _)| label).collect();
    if labels.is_empty() {
        return String::new();
    }
    let labels = labels.join(", ");
    format!(". Unsteady at {labels}: its samples differ more than twofold")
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
