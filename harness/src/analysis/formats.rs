//! Telling what a format costs from what its loader costs.

use std::collections::{BTreeMap, BTreeSet};

use super::metric::Metric;
use super::select::{best_of_each, filter, group, is_ceiling, is_single_load};
use crate::model::{Role, Row};

/// Most libraries read one format only, so loaders are set against each other by their kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LoaderKind {
    Native,
    Tuned,
    Python,
    Ours,
    OursFromPython,
}

impl LoaderKind {
    pub fn of(row: &Row) -> Self {
        match (row.profile.role, row.contender.backend.is_some()) {
            (Role::Ours, false) => Self::Ours,
            (Role::Ours, true) => Self::OursFromPython,
            (_, true) => Self::Python,
            (Role::Tuned, false) => Self::Tuned,
            (_, false) => Self::Native,
        }
    }
}

/// The owned loads into main memory, on the datasets where some format met several loaders.
/// Without one, format and loader cannot be told apart.
pub fn separable_loads<'a>(rows: &[&'a Row]) -> Vec<&'a Row> {
    let loads = filter(rows, |row| is_single_load(row) && row.contender.is_on_cpu());
    let has_several = |rows: &Vec<&Row>| {
        let loaders = rows.iter().map(|row| &row.profile.loader);
        !is_ceiling(rows[0]) && BTreeSet::from_iter(loaders).len() > 1
    };
    let datasets = group(&loads, |row| row.dataset.clone()).into_values();
    let separable = datasets.filter(|rows| group(rows, format).values().any(has_several));
    separable.flatten().collect()
}

/// The loads of one race by format and kind of loader, each with the lowest median first.
pub fn matrix<'a>(rows: &[&'a Row]) -> BTreeMap<String, BTreeMap<LoaderKind, Vec<&'a Row>>> {
    let loads = Metric::READ_TIME.sorted(&filter(rows, |row| !is_ceiling(row)));
    let formats = group(&loads, format).into_iter();
    formats
        .map(|(format, rows)| (format, group(&rows, LoaderKind::of)))
        .collect()
}

/// For each format and state, the load with the lowest median.
pub fn best_loaders<'a>(rows: &[&'a Row]) -> Vec<&'a Row> {
    best_of_each(rows, Metric::READ_TIME, |row| (format(row), row.task))
}

/// The contenders whose own files are the smallest. Sizes repeat exactly, so this needs no verdict.
pub fn smallest_files<'a>(rows: &[&'a Row]) -> Vec<&'a Row> {
    let written = filter(rows, |row| {
        row.wrote_its_file() && row.profile.is_ranked() && Metric::FILE_SIZE.of(row).is_some()
    });
    let files = best_of_each(&written, Metric::FILE_SIZE, |row| row.contender.clone());
    let sizes = files.iter().filter_map(|row| row.file_size_gb);
    let least = sizes.reduce(f64::min).filter(|_| files.len() > 1);
    filter(&files, |row| row.file_size_gb == least)
}

fn format(row: &Row) -> String {
    row.profile.format().to_owned()
}
