//! Choosing the rows that can be shown together.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::metric::{Metric, Timer, file_percent, gibibytes};
use crate::model::{
    Cache, DatasetKey, Distribution, Mode, Profile, Role, Row, Scenario, Standing, Status, Style,
    Task,
};

/// A dataset at any size.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Family {
    /// The most real sorts first, since it makes the headline.
    realism: Reverse<u8>,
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
        Self::of_dataset(&row.dataset)
    }

    pub fn of_dataset(dataset: &DatasetKey) -> Self {
        Self {
            realism: Reverse(dataset.distribution.realism()),
            distribution: dataset.distribution,
            model: dataset.model.clone(),
            style: dataset.style,
            dtype: dataset.dtype.clone(),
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
            Distribution::Training => "a training checkpoint",
            Distribution::Model => match self.model.split_once('/') {
                // A repository without its owner, whom `describe` names.
                Some((_, name)) if !name.is_empty() && !name.contains('/') => name,
                _ => &self.model,
            },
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
    let data = match rows.iter().find_map(known) {
        Some((size, 1)) => format!("{} in one tensor, {values}", gibibytes(size)),
        Some((size, count)) => format!("{} in {count} tensors, {values}", gibibytes(size)),
        None => rows[0].dataset.label(),
    };
    let data = match &rows[0].dataset.model {
        model if model.contains('/') && *model != data => format!("{model}: {data}"),
        _ => data,
    };
    match rows.iter().all(|row| row.contender.as_is) {
        true => format!("{data}, from its own files as they are"),
        false => data,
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
        ok.map(|row| &row.contender).collect::<BTreeSet<_>>().len()
    };
    let choose = |(family, rows): (Family, Vec<&'a Row>)| {
        let sizes = group(&rows, Dataset::of).into_values();
        Some((family, sizes.max_by_key(measured)?))
    };
    let families = group(rows, Family::of).into_iter();
    families.filter_map(choose).collect()
}

/// `rows` by their storage, their number of processes and then from cold to warm, each state under
/// its heading.
pub fn by_state<'a>(rows: &[&'a Row]) -> Vec<(String, Vec<&'a Row>)> {
    let groups = group(rows, |row| {
        (
            row.task.cast,
            row.task.storage,
            row.task.processes,
            row.task.cache,
        )
    })
    .into_values();
    groups.map(|rows| (state(rows[0].task), rows)).collect()
}

/// The conditions of `task` as a heading, such as `Cold cache, 2 processes`.
pub fn state(task: Task) -> String {
    let cache = (task.cache).map_or("Cache state not recorded", |it| cache_words(it)[0]);
    let parts = [
        Some(cache.to_owned()),
        task.cast.map(|dtype| format!("cast to {dtype}")),
        (task.processes > 1).then(|| format!("{} processes", task.processes)),
        (!task.storage.is_local()).then(|| task.storage.label()),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(", ")
}

/// The rows on the first storage among `rows`, for a figure that has room for only one.
pub fn on_one_storage<'a>(rows: &[&'a Row]) -> Vec<&'a Row> {
    let mut storages = group(rows, |row| (is_remote(row), row.task.storage)).into_values();
    storages.next().unwrap_or_default()
}

/// A cache state as a heading, and within a sentence.
pub fn cache_words(cache: Cache) -> [&'static str; 2] {
    match cache {
        Cache::Cold => ["Cold cache", "when cold"],
        Cache::Idle => ["From idle", "from idle"],
        Cache::Warm => ["Warm cache", "when warm"],
        Cache::Reload => ["On a restart", "on a restart"],
        Cache::Saved => ["Just saved", "after a save"],
        Cache::Remote => ["From a store", "from a store"],
    }
}

/// Whether a contender lost its rank by being quicker than the ceiling.
pub fn beats_raw(profile: &Profile, standing: &Standing) -> bool {
    profile.is_ranked() && standing.rank.is_none() && standing.of_raw.is_some()
}

/// Every row but those of the control, which only says whether its race can be trusted.
pub fn contenders(rows: &[Row]) -> Vec<&Row> {
    let is_contender = |row: &&Row| row.profile.role != Role::Control;
    rows.iter().filter(is_contender).collect()
}

pub fn is_ceiling(row: &Row) -> bool {
    row.profile.role == Role::Ceiling
}

/// The language that the row's library is called from. Another's worker does not say.
pub fn language(row: &Row) -> &'static str {
    let is_built_in =
        row.profile.role != Role::Rival || row.contender.listing_order().0 < usize::MAX;
    match row.contender.backend.is_some() || row.profile.loader.starts_with("Python") {
        true => "Python",
        false if is_built_in || row.call.contains("::") => "Rust",
        false => "Other",
    }
}

/// Whether the row's file lay at a URL.
pub fn is_remote(row: &Row) -> bool {
    row.task.cache == Some(Cache::Remote)
}

/// Whether the row delivered views of the file.
pub fn is_view(row: &Row) -> bool {
    row.scenario() == Scenario::ZeroCopy || row.mode == Some(Mode::View)
}

/// Whether the row loaded every tensor into memory of its own, as it is stored.
pub fn is_owned_load(row: &Row) -> bool {
    row.scenario() == Scenario::FullLoad && !is_view(row) && row.task.cast.is_none()
}

/// Whether it is an owned load by one process alone.
pub fn is_single_load(row: &Row) -> bool {
    is_owned_load(row) && row.task.processes == 1
}

/// The rows of the contenders that compress: their files have an encoding, and at least once came
/// out smaller than the data.
pub fn compressing<'a>(rows: &[&'a Row]) -> Vec<&'a Row> {
    let encoded = filter(rows, |row| has_encoding(row) && !row.contender.as_is);
    let has_shrunk = |row: &&&Row| file_percent(row).is_some_and(|percent| percent < 100.0);
    let files = encoded.iter().filter(has_shrunk);
    let files = BTreeSet::from_iter(files.map(|row| &row.profile.file));
    filter(&encoded, |row| files.contains(&row.profile.file))
}

pub fn has_encoding(row: &Row) -> bool {
    row.profile.file != row.profile.format()
}

/// The owned loads among `rows` that can stand beside `views`: those of the same dataset, file and
/// kind of library.
pub fn copies_beside<'a>(views: &[&Row], rows: &[&'a Row]) -> Vec<&'a Row> {
    let facts = |row: &Row| {
        let (it, task) = (
            &row.profile,
            Task {
                scenario: None,
                ..row.task
            },
        );
        (
            row.dataset.clone(),
            task,
            it.file.clone(),
            it.role,
            row.contender.backend,
        )
    };
    let viewed = BTreeSet::from_iter(views.iter().map(|row| facts(row)));
    let states = BTreeSet::from_iter(viewed.iter().map(|it| (&it.0, it.1)));
    filter(rows, |row| {
        let it = facts(row);
        let is_their_ceiling = is_ceiling(row) && states.contains(&(&it.0, it.1));
        is_owned_load(row) && (is_their_ceiling || viewed.contains(&it))
    })
}

/// The views of whole datasets, once for each contender and state.
pub fn views<'a>(rows: &[&'a Row]) -> Vec<&'a Row> {
    let views = filter(rows, |row| {
        is_view(row) && matches!(row.scenario(), Scenario::ZeroCopy | Scenario::FullLoad)
    });
    let cells = group(&views, |row| {
        let mut key = row.key();
        key.task.scenario = None;
        key
    });
    let choose = |rows: Vec<&'a Row>| rows.into_iter().max_by_key(|row| row.scenario());
    cells.into_values().filter_map(choose).collect()
}

/// The row with the best median of each `key`.
pub fn best_of_each<'a, K: Ord>(
    rows: &[&'a Row],
    metric: Metric,
    key: impl Fn(&Row) -> K,
) -> Vec<&'a Row> {
    let groups = group(rows, key).into_values();
    groups.map(|rows| metric.sorted(&rows)[0]).collect()
}

/// One row for each write, whose figures stand on all the rows that read its file.
///
/// Where there are none, a row that went wrong stands in, unless only its way of reading is
/// unsupported.
pub fn writes<'a>(rows: &[&'a Row]) -> Vec<&'a Row> {
    let own = filter(rows, Row::wrote_its_file);
    let choose = |rows: Vec<&'a Row>| {
        let timed = rows.iter().find(|row| Timer::Write.seconds(row).is_some());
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

/// The contender with all that tells it from another.
pub fn label(row: &Row) -> String {
    let as_is = if row.contender.as_is { " as is" } else { "" };
    format!("{}{as_is}", row.contender.label())
}

/// Why a row has no figure.
pub fn excuse(row: &Row) -> String {
    match (row.status, row.note.as_str()) {
        (Status::Ok, _) => "not measured".to_owned(),
        (status, "") => status.to_string(),
        (status, note) => format!("{status}: {note}"),
    }
}
