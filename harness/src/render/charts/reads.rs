//! Rankings of reads on one dataset.

use super::Source;
use super::panels::{cold_and_warm, has_figure, ranking, same_scale, side_by_side};
use crate::model::{Cache, Scenario};
use crate::model::{Role, Row};
use crate::render::draw::{Chart, Panel, Reference};
use crate::render::metric::{Metric, gibibytes, is_owned_load, is_view};
use crate::render::select::{Dataset, Family, by_cache, describe, filter, label, one_size_each};

pub fn load(source: &Source) -> Vec<Chart> {
    let chart = |(family, rows): (Family, Vec<&Row>)| {
        let words = [
            format!("How long does it take to load {}?", family.subject()),
            format!(
                "{}. From opening the file until the caller owns every tensor.",
                describe(&rows)
            ),
        ];
        let panels = side_by_side(cold_and_warm(&rows, Metric::READ_TIME));
        source.chart("load", &rows, words, vec![panels])
    };
    let loads = filter(&source.rows, is_owned_load);
    one_size_each(&loads).into_iter().map(chart).collect()
}

pub fn zero_copy(source: &Source) -> Vec<Chart> {
    let views = filter(&source.rows, |row| {
        is_view(row) && matches!(row.scenario(), Scenario::ZeroCopy | Scenario::FullLoad)
    });
    let chart = |(family, mut rows): (Family, Vec<&Row>)| {
        rows.sort_by_key(|row| (label(row), row.task.cache));
        rows.dedup_by_key(|row| (label(row), row.task.cache));
        let has_view = |row: &Row| {
            let same = |view: &&Row| label(view).replace("_zerocopy", "") == label(row);
            row.profile.role == Role::Ceiling || rows.iter().any(same)
        };
        let dataset = Dataset::of(rows[0]);
        let copies = filter(&source.rows, |row| {
            is_owned_load(row) && Dataset::of(row) == dataset && has_view(row)
        });
        let title = if copies.is_empty() {
            format!(
                "How long does it take to view {} in place?",
                family.subject()
            )
        } else {
            format!("What does a view save over a copy of {}?", family.subject())
        };
        rows.extend(copies);
        let words = [title, views_subtitle(&rows)];
        source.chart("zero-copy", &rows, words, views_beside_copies(&rows))
    };
    one_size_each(&views).into_iter().map(chart).collect()
}

pub fn fastest(source: &Source) -> Vec<Chart> {
    let chart = |(family, mut rows): (Family, Vec<&Row>)| {
        // Where raw's quickest way is a view, the copies take their ceiling from its full load.
        let lacks_ceiling = |load: &Row| {
            let copies = filter(&rows, |row| {
                row.task.cache == load.task.cache && !is_view(row)
            });
            !copies.is_empty() && copies.iter().all(|row| row.profile.role != Role::Ceiling)
        };
        let ceilings = filter(&source.rows, |row| {
            let same_data = Dataset::of(row) == Dataset::of(rows[0]);
            row.profile.role == Role::Ceiling
                && is_owned_load(row)
                && same_data
                && lacks_ceiling(row)
        });
        rows.extend(ceilings);
        let title = format!(
            "How fast is each library's quickest way to read {}?",
            family.subject()
        );
        let words = [title, views_subtitle(&rows)];
        source.chart("fastest", &rows, words, views_beside_copies(&rows))
    };
    let rows = filter(&source.rows, |row| row.scenario() == Scenario::Fastest);
    one_size_each(&rows).into_iter().map(chart).collect()
}

fn views_subtitle(rows: &[&Row]) -> String {
    format!(
        "{}. Every page is touched inside the timer. Views and copies are ranked apart.",
        describe(rows)
    )
}

fn views_beside_copies(rows: &[&Row]) -> Vec<Vec<Panel>> {
    let pair = |(cache, rows): (&str, Vec<&Row>)| {
        let panels = [("views", true), ("owned copies", false)].map(|(kind, view)| {
            let rows = filter(&rows, |row| is_view(row) == view);
            ranking(&format!("{cache}: {kind}"), &rows, Metric::READ_TIME)
        });
        same_scale(panels.into_iter().filter(|p| !p.bars.is_empty()).collect())
    };
    by_cache(rows).into_iter().map(pair).collect()
}

pub fn selective(source: &Source) -> Vec<Chart> {
    let chart = |(family, rows): (Family, Vec<&Row>)| {
        let selected = rows.iter().find_map(|row| row.selected_gb);
        let amount = selected.map_or("a tenth".to_owned(), gibibytes);
        let words = [
            format!(
                "What does it cost to load a few tensors out of {}?",
                family.subject()
            ),
            format!(
                "{}. Every contender loads the same ones: {amount}.",
                describe(&rows)
            ),
        ];
        let mut panels = vec![side_by_side(cold_and_warm(&rows, Metric::READ_TIME))];
        let cold = filter(&rows, |row| row.task.cache == Some(Cache::Cold));
        if has_figure(&cold, Metric::DISK_READ) {
            let mut bytes = ranking("Read from storage, cold", &cold, Metric::DISK_READ);
            bytes.reference = selected.map(|size| data_line("The tensors asked for", size));
            panels.push(side_by_side(vec![bytes]));
        }
        source.chart("selective", &rows, words, panels)
    };
    let rows = filter(&source.rows, |row| {
        row.scenario() == Scenario::Selective && !is_view(row)
    });
    one_size_each(&rows).into_iter().map(chart).collect()
}

pub fn memory(source: &Source) -> Vec<Chart> {
    let chart = |(family, rows): (Family, Vec<&Row>)| {
        let words = [
            format!("How much memory does it take to load {}?", family.subject()),
            format!(
                "{}. The whole process counts, with any interpreter and mapped pages of the file.",
                describe(&rows)
            ),
        ];
        let size = rows.iter().find_map(|row| row.data_size_gb);
        let mut panels = cold_and_warm(&rows, Metric::PEAK_MEMORY);
        for panel in &mut panels {
            panel.reference = size.map(|size| data_line("The tensors themselves", size));
        }
        source.chart("memory", &rows, words, vec![same_scale(panels)])
    };
    let mut datasets = one_size_each(&filter(&source.rows, is_owned_load));
    datasets.retain(|(_, rows)| has_figure(rows, Metric::PEAK_MEMORY));
    // Memory follows the shapes, and hardly the values.
    datasets.dedup_by_key(|(family, _)| family.subject().to_owned());
    datasets.into_iter().map(chart).collect()
}

fn data_line(what: &str, size_gb: f64) -> Reference {
    Reference {
        value: size_gb * 1024.0,
        label: format!("{what}, {}", gibibytes(size_gb)),
    }
}
