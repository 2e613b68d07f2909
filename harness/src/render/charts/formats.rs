//! What is the format's doing, and what the loader's.

use super::Source;
use super::panels::side_by_side;
use crate::analysis::formats::{self, LoaderKind, best_loaders, separable_loads};
use crate::analysis::metric::{Metric, Operation};
use crate::analysis::select::{
    Family, by_state, describe, filter, group, is_ceiling, one_size_each,
};
use crate::model::Row;
use crate::render::draw::{Bar, Bars, Chart, Grid, Panel};
use crate::render::palette::format_name;

const NPZ_CHECKS: &str = " The .npz libraries always check CRC-32, and ztensor does not here.";

pub fn matrix(source: &Source) -> Vec<Chart> {
    let chart = |(family, rows): (Family, Vec<&Row>)| {
        let npz = filter(&rows, |row| row.profile.format() == "npz");
        let kinds = group(&npz, LoaderKind::of);
        let is_uneven = kinds.len() > 1 && kinds.contains_key(&LoaderKind::Ours);
        let words = [
            format!(
                "Is it the format or the loader that makes {} load fast?",
                family.subject()
            ),
            format!(
                "{}. Each row is a format, and each column a kind of loader. The files of a row hold \
                 the same tensors, but may come from different writers.{}",
                describe(&rows),
                if is_uneven { NPZ_CHECKS } else { "" },
            ),
        ];
        let states = by_state(&rows).into_iter();
        let panels = states.map(|(heading, rows)| vec![Panel::Grid(grid(source, &heading, &rows))]);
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

fn grid(source: &Source, heading: &str, rows: &[&Row]) -> Grid {
    let loads = filter(rows, |row| !is_ceiling(row));
    let kinds = Vec::from_iter(group(&loads, LoaderKind::of).into_keys());
    let mut grid = Grid {
        bars: Bars {
            bars: Vec::new(),
            ..source.ranking(heading, rows, Metric::READ_TIME)
        },
        columns: kinds
            .iter()
            .map(|&kind| kind_name(kind).to_owned())
            .collect(),
        ..Grid::default()
    };
    for (index, (format, cells)) in formats::matrix(rows).into_iter().enumerate() {
        grid.rows.push(format_name(&format).to_owned());
        let mut starts_group = index > 0;
        for (column, kind) in kinds.iter().enumerate() {
            for row in cells.get(kind).into_iter().flatten() {
                grid.places.push((index, column));
                grid.short_names.push(source.names.short(row));
                grid.bars.bars.push(Bar {
                    starts_group: std::mem::take(&mut starts_group),
                    ..source.bar(row, Metric::READ_TIME)
                });
            }
        }
    }
    grid
}

fn kind_name(kind: LoaderKind) -> &'static str {
    match kind {
        LoaderKind::Native => "Native libraries",
        LoaderKind::Tuned => "Native libraries, tuned",
        LoaderKind::Python => "Python libraries",
        LoaderKind::Ours => "Ours",
        LoaderKind::OursFromPython => "Ours, from Python",
    }
}

pub fn best_loader(source: &Source) -> Vec<Chart> {
    let chart = |(family, rows): (Family, Vec<&Row>)| {
        let best = best_loaders(&rows);
        let formats = filter(&best, |row| !is_ceiling(row));
        let has_several = group(&formats, |row| row.profile.format().to_owned()).len() > 1;
        let words = [
            format!(
                "How fast does each format load {} with its best loader?",
                family.subject()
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
