//! Choosing the rows that can be shown together.

use std::collections::{BTreeMap, BTreeSet};

use super::metric::{Metric, gibibytes};
use crate::model::Row;
use crate::model::{Cache, Distribution, Scenario, Status, Style};

/// A dataset at any size.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Family {
    /// Real shapes sort first, since they make the headline.
    is_synthetic: bool,
    pub distribution: Distribution,
    model: String,
    pub style: Style,
    dtype: String,
}

/// A dataset at one size.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Dataset {
    pub family: Family,
    size: (Option<u64>, Option<u64>),
}

impl Family {
    pub fn of(row: &Row) -> Self {
        Self {
            is_synthetic: !matches!(
                row.dataset.distribution,
                Distribution::Llama1b | Distribution::Model
            ),
            distribution: row.dataset.distribution,
            model: row.dataset.model.clone(),
            style: row.dataset.style,
            dtype: row.dataset.dtype.clone(),
        }
    }

    /// What a title calls it.
    pub fn subject(&self) -> &str {
        match self.distribution {
            Distribution::Mixed => "mixed-size tensors",
            Distribution::Large => "large tensors",
            Distribution::Small => "many small tensors",
            Distribution::Llama1b => "Llama 3.2 1B",
            Distribution::Single => "a single tensor",
            Distribution::Samples => "training samples",
            Distribution::Model => &self.model,
        }
    }

    /// Such as `structured f32 values`.
    pub fn values(&self) -> String {
        match self.dtype.as_str() {
            "" | "mixed" => format!("{} values", self.style),
            dtype => format!("{} {dtype} values", self.style),
        }
    }

    /// Its part of a file name, which holds none of the user's text.
    pub fn slug(&self) -> String {
        match self.style {
            Style::Random | Style::Real => self.distribution.to_string(),
            style => format!("{}-{style}", self.distribution),
        }
    }
}

impl Dataset {
    pub fn of(row: &Row) -> Self {
        Self {
            family: Family::of(row),
            size: (row.dataset.size_mb, row.dataset.elements),
        }
    }
}

/// Such as `512 MiB in 148 tensors, random f32 values`, for rows of one dataset.
pub fn describe(rows: &[&Row]) -> String {
    let values = Family::of(rows[0]).values();
    let known = |row: &&Row| row.data_size_gb.zip(row.tensor_count);
    match rows.iter().find_map(known) {
        Some((size, 1)) => format!("{} in one tensor, {values}", gibibytes(size)),
        Some((size, count)) => format!("{} in {count} tensors, {values}", gibibytes(size)),
        None => rows[0].dataset.label(),
    }
}

/// `rows` split by `key`, in the order of the keys. No group is empty.
pub fn group<'a, K: Ord>(rows: &[&'a Row], key: impl Fn(&Row) -> K) -> BTreeMap<K, Vec<&'a Row>> {
    let mut groups: BTreeMap<K, Vec<&Row>> = BTreeMap::new();
    for row in rows {
        groups.entry(key(row)).or_default().push(row);
    }
    groups
}

pub fn filter<'a>(rows: &[&'a Row], keep: impl Fn(&Row) -> bool) -> Vec<&'a Row> {
    rows.iter().copied().filter(|row| keep(row)).collect()
}

/// For each family, its rows at the size where most contenders were measured, the largest of
/// equals. The choice never looks at a figure.
pub fn one_size_each<'a>(rows: &[&'a Row]) -> Vec<(Family, Vec<&'a Row>)> {
    let measured = |rows: &Vec<&Row>| {
        let ok = rows.iter().filter(|row| row.status == Status::Ok);
        ok.map(|row| label(row)).collect::<BTreeSet<_>>().len()
    };
    let choose = |(family, rows): (Family, Vec<&'a Row>)| {
        let sizes = group(&rows, Dataset::of).into_values();
        Some((family, sizes.max_by_key(measured)?))
    };
    let families = group(rows, Family::of).into_iter();
    families.filter_map(choose).collect()
}

/// Cold before warm, each under its heading.
pub fn by_cache<'a>(rows: &[&'a Row]) -> Vec<(&'static str, Vec<&'a Row>)> {
    let heading = |cache| match cache {
        Some(Cache::Cold) => "Cold cache",
        Some(Cache::Warm) => "Warm cache",
        Some(Cache::Reload) => "On a restart",
        Some(Cache::Saved) => "Just saved",
        None => "Cache state not recorded",
    };
    let groups = group(rows, |row| row.task.cache).into_iter();
    groups.map(|(cache, rows)| (heading(cache), rows)).collect()
}

/// One row for each write, whose figures stand on all the rows that read its file.
///
/// Where there are none, a row that went wrong stands in, unless only its way of reading is
/// unsupported.
pub fn writes<'a>(rows: &[&'a Row]) -> Vec<&'a Row> {
    let own = filter(rows, |row| row.profile.file_of.is_empty());
    let choose = |rows: Vec<&'a Row>| {
        let timed = rows.iter().find(|row| Metric::WRITE_TIME.of(row).is_some());
        if timed.is_some() || rows.iter().any(|row| row.status == Status::Ok) {
            return timed.copied();
        }
        let explains =
            |row: &&Row| row.status != Status::Unsupported || row.scenario() == Scenario::FullLoad;
        rows.into_iter().find(explains)
    };
    let groups = group(&own, |row| row.key().write()).into_values();
    groups.filter_map(choose).collect()
}

/// The contender with its settings.
pub fn label(row: &Row) -> String {
    row.contender.label()
}

/// Why a row has no figure.
pub fn excuse(row: &Row) -> String {
    match (row.status, row.note.as_str()) {
        (Status::Ok, _) => "not measured".to_owned(),
        (status, "") => status.to_string(),
        (status, note) => format!("{status}: {note}"),
    }
}
