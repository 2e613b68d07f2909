//! A dataset on the disk under test: its workload, and the state of each of its files.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use super::kept::Kept;
use super::workload::Workload;
use crate::client::Limits;
use crate::measure::bucket::{Prefix, RemoteFile};
use crate::measure::conditioner::Location;
use crate::measure::listing::{Listing, remove_folder};
use crate::model::{Cache, MIB, SampleError, Task};
use crate::plan::DatasetPlan;
use crate::stats::Policy;
use crate::text::slug;

/// Where a file lies on the disk and in memory moves all its samples by a few percent, so a long
/// race gets new files. A gate renews them after so many rounds, whatever that costs.
const GATE_ROUNDS_PER_FILE: usize = 5;
/// Other races wait for so many rounds, and until reading has taken this many times as long as
/// writing.
const ROUNDS_PER_FILE: usize = 12;
const READING_PER_WRITING: f64 = 3.0;
/// A very long race may keep a file for up to this share of its rounds so far.
const SHARE_PER_FILE: f64 = 1.0 / 16.0;

pub(super) struct Workspace<'a> {
    pub dataset: &'a DatasetPlan,
    pub workload: Workload,
    pub limits: Limits,
    /// Holds the spool, the manifests, and a folder for each written file.
    pub folder: PathBuf,
    pub kept: Option<Kept>,
    /// Where written files are uploaded to, if a store is under test.
    pub prefix: Option<&'a Prefix>,
    /// By index into the dataset's files: those that exist now.
    pub files: HashMap<usize, FileState>,
}

#[derive(Debug, Default)]
pub(super) struct FileState {
    /// The model's own path, on the disk.
    pub path: PathBuf,
    pub listing: Rc<Listing>,
    /// The user's URL, or its copy in the store once there is one.
    pub remote: Option<RemoteFile>,
    /// Whether an earlier run wrote it.
    pub is_reused: bool,
    /// What it took to write, and what has been spent on reading it since.
    pub write_seconds: f64,
    pub read_seconds: f64,
    /// How many rounds of each race it has served.
    pub rounds: HashMap<Task, usize>,
}

impl<'a> Workspace<'a> {
    pub fn new(
        dataset: &'a DatasetPlan,
        workload: Workload,
        folder: PathBuf,
        timeout: Option<Duration>,
    ) -> Self {
        // This lets the slowest compressor finish on one core.
        let time = timeout.unwrap_or(Duration::from_secs(120 + dataset.bytes / MIB / 2));
        let mut limits = Limits::of_time(time);
        limits.bytes += workload.longest_reply();
        let own = dataset.files.iter().position(|file| file.writer.is_none());
        let own = own.zip(dataset.checkpoint.as_ref()).map(|(index, it)| {
            let state = FileState {
                path: it.path.clone(),
                listing: Listing::of_files(it.files.clone()).into(),
                remote: ztensor::is_url(&it.path).then(|| RemoteFile {
                    url: it.path.clone(),
                    names: it.files.iter().map(|(name, _)| name.clone()).collect(),
                }),
                ..FileState::default()
            };
            (index, state)
        });
        Self {
            dataset,
            workload,
            limits,
            folder,
            kept: None,
            prefix: None,
            files: own.into_iter().collect(),
        }
    }

    pub fn folder_of(&self, file: usize) -> PathBuf {
        self.folder
            .join("files")
            .join(&self.dataset.files[file].name)
    }

    /// The path of the written `file` if it lies in `folder`.
    pub fn path_in(&self, folder: &Path, file: usize) -> PathBuf {
        let writer = self.dataset.files[file].writer.as_ref();
        let extension = writer.map_or("", |it| &it.entry.contender.extension);
        folder.join("data").with_extension(slug(extension))
    }

    pub fn location(&self, file: usize) -> Location<'_> {
        let it = &self.files[&file];
        match it.is_reused || self.dataset.files[file].writer.is_none() {
            true => Location::ReadOnly(&it.path, &it.listing),
            false => Location::Written(&it.path, &it.listing),
        }
    }

    /// Whether `file` has to be written before a cell that has `taken` so many rounds reads it.
    pub fn is_due(&self, file: usize, task: Task, taken: usize, policy: Policy) -> bool {
        let Some(it) = self.files.get(&file) else {
            return true;
        };
        let rounds = it.rounds.get(&task).copied().unwrap_or(0);
        let is_cheap = it.read_seconds >= it.write_seconds * READING_PER_WRITING;
        matches!(self.location(file), Location::Written(..))
            && task.cache != Some(Cache::Remote)
            && rounds as f64 >= taken as f64 * SHARE_PER_FILE
            && match policy {
                Policy::Rounds(_) => false,
                Policy::Gate { .. } => rounds >= GATE_ROUNDS_PER_FILE,
                Policy::Verdicts { .. } => rounds >= ROUNDS_PER_FILE && is_cheap,
            }
    }

    /// Notes that `files` have served a round of `task`, whose samples took so many `seconds` each.
    pub fn count_round(&mut self, files: &BTreeSet<usize>, task: Task, seconds: f64) {
        for (_, state) in self.files.iter_mut().filter(|it| files.contains(it.0)) {
            *state.rounds.entry(task).or_default() += 1;
            state.read_seconds += seconds;
        }
    }

    fn file(&mut self, file: usize) -> &mut FileState {
        let state = self.files.get_mut(&file);
        state.expect("a file is written before it is read")
    }

    /// Takes `file` from those that an earlier run kept. Tells whether it is there.
    pub fn reuse(&mut self, file: usize) -> Result<bool, SampleError> {
        let kept = self.kept.as_ref();
        let Some(folder) = kept.and_then(|kept| kept.find(&self.dataset.files[file].name)) else {
            return Ok(false);
        };
        let state = FileState {
            path: self.path_in(&folder, file),
            listing: Listing::scan(&folder)?.into(),
            is_reused: true,
            ..FileState::default()
        };
        self.files.insert(file, state);
        Ok(true)
    }

    /// Copies the written `file` to the store, unless it is there.
    pub fn upload(&mut self, file: usize) -> Result<(), SampleError> {
        let (name, prefix) = (self.name_in_store(file), self.prefix);
        let state = self.file(file);
        if let (None, Some(prefix), Some(folder)) = (&state.remote, prefix, state.path.parent()) {
            state.remote = Some(prefix.upload(&name, folder, &state.listing, &state.path)?);
        }
        Ok(())
    }

    fn name_in_store(&self, file: usize) -> String {
        let dataset = self.folder.file_name().unwrap_or_default();
        format!("{}/{file}", dataset.display())
    }

    /// Deletes `files`, which are about to be written in random order. Deleted one by one, each
    /// would get its own blocks back, and one place on a disk can be a fifth slower than another.
    pub fn free_places(&mut self, files: impl IntoIterator<Item = usize>) {
        for file in files {
            // A failure shows again when the file is written.
            self.put_away(file, false).ok();
        }
    }

    /// Deletes the written `file`, or moves it to the kept ones.
    pub fn put_away(&mut self, file: usize, keep: bool) -> Result<(), SampleError> {
        let plan = &self.dataset.files[file];
        let is_uploaded =
            plan.writer.is_some() && self.files.get(&file).is_some_and(|it| it.remote.is_some());
        if let Some(prefix) = self.prefix.filter(|_| is_uploaded) {
            prefix.remove(&self.name_in_store(file));
        }
        if plan.writer.is_none() || self.files.remove(&file).is_none_or(|it| it.is_reused) {
            return Ok(());
        }
        match self.kept.as_ref().filter(|_| keep) {
            Some(kept) => kept.keep(&self.folder_of(file), &plan.name),
            None => Ok(remove_folder(&self.folder_of(file))?),
        }
    }
}
