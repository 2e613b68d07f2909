//! What has been recorded of each cell. The samples are a run's only state, which is why it can
//! resume after any of them.

use std::collections::HashMap;
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::Result;

use super::progress::Observer;
use super::{Options, Record};
use crate::model::{
    CellKey, DatasetKey, Mode, Sample, SampleError, Scenario, Status, Storage, Task,
};
use crate::mount::without_mount_points;
use crate::plan::{Cell, DatasetPlan, Plan, Race};
use crate::remote::without_secrets;
use crate::stats::Times;

pub(super) struct Log<'a> {
    plan: &'a Plan,
    machine: &'a str,
    record: Record<'a>,
    pub observer: &'a mut dyn Observer,
    /// Results get published, and these folders tell of the user and mean nothing afterwards.
    hidden: Vec<String>,
    cells: HashMap<CellKey, History>,
    last_rounds: HashMap<(DatasetKey, Task), u32>,
}

/// One cell's latest attempt.
#[derive(Debug, Default)]
pub(super) struct History {
    pub attempt: u32,
    pub times: Times,
    pub warmups: u32,
    pub last_round: Option<u32>,
    /// Anything but `Ok` ends the cell.
    pub status: Status,
    /// The strategy of the samples so far, which the rest have to share.
    pub strategy: Option<String>,
    pub mode: Option<Mode>,
    /// The memory that its last sample took for itself.
    pub allocation: Option<u64>,
    /// The time of its quickest sample, among warm-ups and trials too.
    pub quickest: Option<Duration>,
}

impl<'a> Log<'a> {
    pub fn new(
        plan: &'a Plan,
        earlier: &[Sample],
        options: Options<'a>,
        record: &'a mut (dyn FnMut(Sample) -> Result<()> + '_),
        observer: &'a mut dyn Observer,
    ) -> Self {
        let mut log = Self {
            plan,
            machine: options.machine,
            record,
            observer,
            hidden: Vec::new(),
            cells: HashMap::new(),
            last_rounds: HashMap::new(),
        };
        let models = plan.datasets.iter().filter_map(|it| it.checkpoint.as_ref());
        log.hide(models.filter_map(|it| it.path.parent().filter(|it| it.parent().is_some())));
        earlier.iter().for_each(|sample| log.count(sample));
        for history in log.cells.values_mut() {
            if options.retry_failed && history.status == Status::Failed {
                *history = History::of_attempt(history.attempt + 1);
            }
        }
        log
    }

    /// Keeps `folders` out of the rows' notes.
    pub fn hide<'p>(&mut self, folders: impl Iterator<Item = &'p Path>) {
        (self.hidden).extend(folders.map(|it| format!("{}/", ztensor::display_name(it))));
        // The scratch folder may lie inside a model's.
        self.hidden.sort_by_key(|it| std::cmp::Reverse(it.len()));
    }

    pub fn history(&self, cell: &CellKey) -> &History {
        static NEW: LazyLock<History> = LazyLock::new(History::default);
        self.cells.get(cell).unwrap_or(&NEW)
    }

    pub fn is_live(&self, cell: &CellKey) -> bool {
        self.history(cell).status == Status::Ok
    }

    pub fn last_round(&self, dataset: &DatasetKey, task: Task) -> Option<u32> {
        self.last_rounds.get(&(dataset.clone(), task)).copied()
    }

    pub fn set_strategy(&mut self, cell: &CellKey, name: String) {
        self.cells.entry(cell.clone()).or_default().strategy = Some(name);
    }

    /// Records a sample of `cell`, and adds what the plan says about it.
    pub fn add(
        &mut self,
        dataset: &DatasetPlan,
        race: &Race,
        cell: &Cell,
        sample: Sample,
    ) -> Result<()> {
        let (key, settings) = (dataset.key_of(race, cell), &self.plan.settings);
        let history = self.history(&key);
        let has_blocks =
            race.task.scenario == Some(Scenario::Blocks) && sample.status == Status::Ok;
        let sample = Sample {
            attempt: history.attempt,
            warmup: sample.trial || history.warmups < settings.warmup,
            block_reads: has_blocks.then_some((settings.reads * race.task.processes) as u64),
            cell: key,
            profile: cell.profile.clone(),
            baseline: cell.baseline.clone(),
            tensor_count: Some(dataset.tensor_count),
            data_bytes: Some(dataset.bytes),
            machine: self.machine.to_owned(),
            ..sample
        };
        self.count(&sample);
        (self.record)(sample)
    }

    /// The row that tells of `error`. An interruption ends the run instead.
    pub fn row_of(&self, error: &SampleError) -> Result<Sample> {
        let note = without_mount_points(&without_secrets(&error.to_string()));
        Ok(Sample {
            status: error.status().ok_or(SampleError::Interrupted)?,
            note: (self.hidden.iter()).fold(note, |note, folder| note.replace(folder, "")),
            ..Sample::default()
        })
    }

    /// Ends `cell` with a row that says why, unless it has ended.
    pub fn end(
        &mut self,
        dataset: &DatasetPlan,
        race: &Race,
        cell: &Cell,
        error: &SampleError,
    ) -> Result<()> {
        let (key, mut sample) = (dataset.key_of(race, cell), self.row_of(error)?);
        if !self.is_live(&key) {
            return Ok(());
        }
        if sample.status == Status::Failed {
            let (data, contender) = (dataset.key.label(), cell.contender.label());
            (self.observer).say(format!("failed: {contender} on {data}: {}", sample.note));
        }
        sample.round = self.history(&key).last_round.map_or(0, |last| last + 1);
        self.add(dataset, race, cell, sample)
    }

    /// After a write of `file` to `storage`: ends the cells that would write or read it. What cannot
    /// be written through a mount can still be written to the disk for the others.
    pub fn end_users_of(
        &mut self,
        dataset: &DatasetPlan,
        file: usize,
        storage: Storage,
        error: &SampleError,
    ) -> Result<()> {
        let is_affected = |race: &&Race| storage.is_local() || race.task.storage == storage;
        for race in dataset.races.iter().filter(is_affected) {
            for cell in race.cells.iter().filter(|cell| cell.file == file) {
                self.end(dataset, race, cell, error)?;
            }
        }
        Ok(())
    }

    fn count(&mut self, sample: &Sample) {
        let history = self.cells.entry(sample.cell.clone()).or_default();
        if sample.attempt > history.attempt {
            *history = History::of_attempt(sample.attempt);
        }
        let allocation = sample.private_memory_bytes.or(sample.peak_memory_bytes);
        let time = sample.durable_ns.or(sample.total_ns);
        let times = time.map(Duration::from_nanos).into_iter();
        history.quickest = times.chain(history.quickest).min();
        if sample.trial {
            history.allocation = history.allocation.max(allocation);
            return;
        }
        history.status = history.status.max(sample.status);
        if sample.status != Status::Ok {
            return;
        }
        history.warmups += u32::from(sample.warmup);
        if let Some(time) = sample.counted_ns() {
            history.times.add(sample.round, sample.burst, time as f64);
        }
        history.last_round = history.last_round.max(Some(sample.round));
        history.strategy = Some(sample.strategy.clone()).filter(|name| !name.is_empty());
        (history.mode, history.allocation) = (history.mode.max(sample.mode), allocation);
        let race = (sample.cell.dataset.clone(), sample.cell.task);
        let last = self.last_rounds.entry(race).or_default();
        *last = sample.round.max(*last);
    }
}

impl History {
    fn of_attempt(attempt: u32) -> Self {
        Self {
            attempt,
            ..Self::default()
        }
    }
}
