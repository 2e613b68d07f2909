//! From flags or a scenario file to the races to run.
//!
//! ```text
//! Sweep (groups of axes) + Roster (what the workers offer) → Plan (datasets, files and races)
//! ```

mod advise;
mod axes;
mod built_in;
mod estimate;
mod expand;
mod file;
mod gate;
mod group;
mod own;
mod own_races;
mod races;
mod rehearsal;
mod roster;
mod settings;
mod shard;
mod sweep;
#[cfg(test)]
mod tests;
mod values;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use anyhow::Result;

use crate::dataset::{Checkpoint, Dataset, DatasetSpec};
use crate::model::{
    CellKey, ContenderKey, DatasetKey, Profile, SampleError, Scenario, Subject, Task,
};
use crate::user_cache::fingerprint;

pub use advise::Language;
pub use built_in::{CONTROL, SETS, SWEEPS};
pub use estimate::Capacity;
pub use expand::UnreadableModel;
pub use gate::{BASE_SUFFIX, Release};
pub use group::Group;
pub use own::{Checkout, LoaderFlags, interpreter};
pub use roster::{Entry, Roster, Workers};
pub use settings::{Sampling, Settings};
pub use shard::Shard;
pub use sweep::Sweep;
pub use values::{Amount, Count};

/// The most read cells that one plan may have.
pub const MOST_CELLS: usize = 100_000;
/// Ranking compares every pair of a race.
pub const MOST_CELLS_IN_A_RACE: usize = 1000;

/// Everything that a run will measure, checked.
#[derive(Clone, Debug)]
pub struct Plan {
    pub name: String,
    pub settings: Settings,
    pub datasets: Vec<DatasetPlan>,
    /// Contenders that get no row, by reason.
    pub left_out: BTreeMap<String, BTreeSet<String>>,
    /// A digest of the settings and cells, taken before sharding.
    pub digest: String,
    pub shard: Option<Shard>,
    /// Set if it is a regression gate, in which each cell races only its own baseline.
    pub is_gate: bool,
    /// The releases that race each other, oldest first.
    pub subjects: Vec<Subject>,
}

/// One dataset, which is generated once for all its races.
#[derive(Clone, Debug)]
pub struct DatasetPlan {
    pub spec: DatasetSpec,
    pub key: DatasetKey,
    pub bytes: u64,
    pub tensor_count: u64,
    /// What `blocks` delivers, if a cell runs it.
    pub block_bytes: u64,
    /// What the user should know about it.
    pub notes: Vec<String>,
    /// The types that it has beyond the plain ones.
    pub real_types: BTreeSet<String>,
    pub checkpoint: Option<Checkpoint>,
    /// The URL of the store that its written files are read from.
    pub store: Option<PathBuf>,
    /// The baselines that groups name for their races.
    baselines: BTreeMap<Task, String>,
    pub files: Vec<FilePlan>,
    /// Those of the writes come first.
    pub races: Vec<Race>,
    in_place: OnceLock<Dataset>,
}

/// A dataset in one format, which all cells that read it share.
#[derive(Clone, Debug)]
pub struct FilePlan {
    /// The name of its folder, which differs between all files of a dataset.
    pub name: String,
    /// `None` for the user's own file.
    pub writer: Option<Loader>,
    /// The dataset's real types that it keeps. The others are written as `u8`.
    pub real_types: BTreeSet<String>,
}

/// A worker's contender, with the settings that it is asked for.
#[derive(Clone, Debug)]
pub struct Loader {
    pub entry: Arc<Entry>,
    pub key: ContenderKey,
    /// Under `fastest`, the scenario that it is held to.
    pub asked_for: Option<Scenario>,
}

impl Loader {
    pub fn new(entry: Arc<Entry>, key: ContenderKey) -> Self {
        Self {
            entry,
            key,
            asked_for: None,
        }
    }

    /// What its worker is asked to do in a race of `task`.
    pub fn task(&self, task: Task) -> Task {
        let scenario = match self.asked_for.or(task.scenario) {
            // To the ceiling a training state is only bytes.
            Some(Scenario::Checkpoint)
                if self.entry.profile.role == crate::model::Role::Ceiling =>
            {
                Some(Scenario::FullLoad)
            }
            scenario => scenario,
        };
        Task { scenario, ..task }
    }
}

/// The cells that share a dataset and a task.
#[derive(Clone, Debug)]
pub struct Race {
    pub task: Task,
    pub cells: Vec<Cell>,
}

#[derive(Clone, Debug)]
pub struct Cell {
    /// As the results name it. A control, or a cell of the base build, has a name of its own.
    pub contender: ContenderKey,
    pub profile: Profile,
    pub loader: Loader,
    /// An index into [`DatasetPlan::files`].
    pub file: usize,
    /// The label of the contender that it is compared with.
    pub baseline: String,
    /// Whether it asks for figures of its file's write.
    pub times_write: bool,
    /// Whether its file lies at a URL that its loader does not take, and so is downloaded first.
    pub downloads: bool,
    /// Why it cannot run, where its worker's description tells.
    pub obstacle: Option<SampleError>,
}

impl DatasetPlan {
    /// Whether it is written and read as the nested state of a training loop.
    pub fn is_training(&self) -> bool {
        self.key.distribution == crate::model::Distribution::Training
    }

    pub fn key_of(&self, race: &Race, cell: &Cell) -> CellKey {
        CellKey {
            dataset: self.key.clone(),
            task: race.task,
            contender: cell.contender.clone(),
        }
    }

    fn baseline(&self, task: Task) -> Option<&str> {
        self.baselines.get(&task).map(String::as_str)
    }

    /// The cells that get a row, each with its race.
    pub fn reads(&self) -> impl Iterator<Item = (&Race, &Cell)> {
        let races = self.races.iter().filter(|race| !race.task.is_write());
        races.flat_map(|race| race.cells.iter().map(move |cell| (race, cell)))
    }

    /// Whether any file of it has to be written.
    pub fn needs_spool(&self) -> bool {
        self.files.iter().any(|file| file.writer.is_some())
    }

    /// A checkpoint with its right answers, which takes one read of it.
    pub fn in_place(&self) -> Result<&Dataset> {
        if let Some(dataset) = self.in_place.get() {
            return Ok(dataset);
        }
        let dataset = self.spec.read_in_place()?;
        Ok(self.in_place.get_or_init(|| dataset))
    }
}

impl Plan {
    pub fn reads(&self) -> impl Iterator<Item = (&DatasetPlan, &Race, &Cell)> {
        let of = |it| DatasetPlan::reads(it).map(move |(race, cell)| (it, race, cell));
        self.datasets.iter().flat_map(of)
    }

    /// Everyone who reads or writes, with the name that results give them.
    pub fn loaders(&self) -> impl Iterator<Item = (&String, &Loader)> {
        let readers = self
            .reads()
            .map(|(.., cell)| (&cell.contender.name, &cell.loader));
        let files = self.datasets.iter().flat_map(|dataset| &dataset.files);
        let writers = files.filter_map(|file| file.writer.as_ref());
        writers
            .map(|writer| (&writer.key.name, writer))
            .chain(readers)
    }

    /// The library and version of each contender that reads or writes.
    pub fn libraries(&self) -> BTreeMap<String, String> {
        let loaders = self.loaders();
        let libraries = loaders.map(|(name, it)| (name.clone(), it.entry.profile.library.clone()));
        libraries
            .filter(|(_, library)| !library.is_empty())
            .collect()
    }

    /// Digests of what the samples depend on besides the plan. This reads each checkpoint.
    pub fn inputs(&self) -> Result<BTreeMap<String, String>> {
        let mut inputs = BTreeMap::new();
        for dataset in self.datasets.iter().filter(|it| it.checkpoint.is_some()) {
            let name = format!("the weights of {}", dataset.key.model);
            inputs.insert(name, format!("{:08x}", dataset.in_place()?.fingerprint()));
        }
        for store in self.datasets.iter().filter_map(|it| it.store.as_ref()) {
            inputs.insert("the store".into(), fingerprint(store.to_str()));
        }
        for (_, Loader { entry, key, .. }) in self.loaders() {
            // Only the user's own commands have a folder, and it may move before a run is resumed.
            let Some(folder) = &entry.worker.folder else {
                continue;
            };
            let program = &entry.worker.program;
            let program = program.strip_prefix(folder).unwrap_or(program);
            let command = format!("{:?}", (program, &entry.worker.args, &entry.worker.env));
            let name = format!("the command or environment of {}", key.name);
            inputs.insert(name, fingerprint([&*command]));
        }
        Ok(inputs)
    }
}
