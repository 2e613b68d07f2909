//! What is the format's doing, and what the loader's.

use super::Source;
use super::panels::{ceiling, side_by_side};
use super::titles::condition;
use crate::analysis::formats::{self, LoaderKind, best_loaders, separable_loads};
use crate::analysis::metric::{Metric, Operation};
use crate::analysis::release;
use crate::analysis::select::{
    Family, by_state, describe, filter, group, is_ceiling, one_size_each,
};
use crate::model::Row;
use crate::render::draw::{Chart, Heat, Panel, Tile};
use crate::render::palette::format_name;
use crate::render::sentences::times;

/// For runs of releases whose owned loads did not check it.
const NPZ_CHECKS: &str = " The .npz libraries always check CRC-32, and ztensor does not here.";

pub fn matrix(source: &Source) -> Vec<Chart> {
    let chart = |(family, rows): (Family, Vec<&Row>)| {
        let npz = filter(&rows, |row| row.profile.format() == "npz");
        let kinds = group(&npz, LoaderKind::of);
        let skipped_checks = |row: &&Row| {
            let version = row.profile.library.rsplit(' ').next().unwrap_or_default();
            release::order(version) <= release::order("0.2.0")
        };
        let ours = kinds.get(&LoaderKind::Ours).filter(|_| kinds.len() > 1);
        let is_uneven = ours.is_some_and(|rows| rows.iter().any(skipped_checks));
        let first = by_state(&rows).remove(0).1;
        let job = format!(
            "loading {}{}",
            family.subject(),
            condition(first[0], Operation::Read)
        );
        let words = [
            finding(&heat(source, "", &first), &job),
            format!(
                "{}. Each cell is the quickest loader of its kind on that format, by the median.{}",
                describe(&rows),
                if is_uneven { NPZ_CHECKS } else { "" },
            ),
        ];
        let states = by_state(&rows).into_iter();
        let panels = states.map(|(heading, rows)| vec![Panel::Heat(heat(source, &heading, &rows))]);
        source.chart(
            "cross-format",
            &rows,
            &[Operation::Read],
            words,
            panels.collect(),
        )
    };
    let datasets = one_size_each(&separable_loads(&source.rows));
    datasets.into_iter().map(chart).collect()
}

/// Sets the spread within a format against that between formats.
fn finding(heat: &Heat, job: &str) -> String {
    let formats = heat.rows.iter().map(|(_, tiles)| {
        let behind = || tiles.iter().flatten().map(|it| it.behind);
        (
            behind().fold(f64::MAX, f64::min),
            behind().fold(1.0, f64::max),
        )
    });
    let within = formats
        .clone()
        .map(|(best, worst)| worst / best)
        .fold(1.0, f64::max);
    let close = formats.filter(|(best, _)| *best <= 1.1).count();
    let between = match heat.rows.len() {
        ..2 => String::new(),
        all => format!(
            ". With their best loaders, {close} of {all} formats are within 10% of the quickest"
        ),
    };
    format!(
        "Loaders of one format differ by up to {} at {job}{between}",
        times(within)
    )
}

fn heat(source: &Source, heading: &str, rows: &[&Row]) -> Heat {
    let metric = Metric::READ_TIME;
    let loads = filter(rows, |row| !is_ceiling(row) && metric.of(row).is_some());
    let kinds = Vec::from_iter(group(&loads, LoaderKind::of).into_keys());
    let best = metric.sorted(&loads).first().copied();
    let tile = |row: &Row| {
        let value = metric.of(row)?;
        Some(Tile {
            value,
            label: metric.unit.show(value.median),
            detail: source.names.short(row),
            behind: metric.speedup(best?, row)?,
        })
    };
    let formats = formats::matrix(&loads).into_iter().map(|(format, cells)| {
        let tiles = kinds.iter().map(|kind| tile(cells.get(kind)?[0]));
        (format_name(&format).to_owned(), tiles.collect())
    });
    let mut formats: Vec<(String, Vec<Option<Tile>>)> = formats.collect();
    formats.sort_by_key(|(_, tiles)| {
        tiles
            .iter()
            .flatten()
            .map(|it| (it.behind * 1e6) as u64)
            .min()
    });
    let floor = ceiling(rows, metric).map(|it| format!(". {}", it.label));
    Heat {
        heading: heading.to_owned() + &floor.unwrap_or_default(),
        row_kind: "Format",
        unit: metric.unit.symbol(),
        key: "times as long as the quickest",
        columns: kinds.iter().map(|&it| kind_name(it).to_owned()).collect(),
        rows: formats,
    }
}

fn kind_name(kind: LoaderKind) -> &'static str {
    match kind {
        LoaderKind::Native => "Rust libraries",
        LoaderKind::Tuned => "Rust libraries, tuned",
        LoaderKind::Python => "Python libraries",
        LoaderKind::Ours => "ztensor in Rust",
        LoaderKind::OursFromPython => "ztensor in Python",
    }
}

pub fn best_loader(source: &Source) -> Vec<Chart> {
    let chart = |(family, rows): (Family, Vec<&Row>)| {
        let best = best_loaders(&rows);
        let formats = filter(&best, |row| !is_ceiling(row));
        let has_several = group(&formats, |row| row.profile.format().to_owned()).len() > 1;
        let words = [
            source.range(
                &best,
                Metric::READ_TIME,
                &format!(
                    "with each format's best loader, loading {}",
                    family.subject()
                ),
            ),
            format!(
                "{}. Each format stands with the loader that had the lowest median, which need not \
                 have been shown to be faster than the format's other loaders.",
                describe(&rows)
            ),
        ];
        let panels = vec![side_by_side(source.rankings(&best, Metric::READ_TIME))];
        has_several.then(|| source.chart("best-loader", &best, &[Operation::Read], words, panels))
    };
    let datasets = one_size_each(&separable_loads(&source.rows));
    datasets.into_iter().filter_map(chart).collect()
}
