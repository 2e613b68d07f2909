//! Takes the samples of a round, each in fresh worker processes.

mod bursts;
mod download;
mod figures;
mod kept;
mod processes;
mod read;
mod verify;
mod workload;
mod workspace;
mod write;

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use anyhow::Result;

use self::kept::Kept;
use self::processes::Starter;
use self::workload::Workload;
use self::workspace::Workspace;
use self::write::blame_full_disk;
use super::conditioner::Conditioner;
use super::listing::remove_folder;
use super::log::Log;
use super::scheduler::{Round, Sampler};
use super::{Options, Scratch, policy};
use crate::client::check_interrupt;
use crate::model::{Cache, CellKey, Sample, SampleError, Status, Storage, Task};
use crate::plan::{Capacity, Cell, Plan};
use crate::text::slug;

pub use kept::KEPT_FOLDER;

/// Some systems reclaim idle cache now and then, which spoils one sample and not its cell.
const TRIES: u32 = 5;

pub(super) struct WorkerSampler<'a> {
    plan: &'a Plan,
    scratch: &'a Scratch,
    options: Options<'a>,
    rig: Rig<'a>,
    /// By index in the plan: the datasets that are open.
    workspaces: HashMap<usize, Workspace<'a>>,
}

/// What takes a sample: the workers, and what sets their conditions.
struct Rig<'a> {
    starter: Starter,
    conditioner: Conditioner<'a>,
}

/// One sample to take, with what its cell's earlier samples say of it.
#[derive(Clone, Copy)]
struct Attempt<'a> {
    cell: &'a Cell,
    strategy: Option<&'a str>,
    /// The memory that it took last time.
    allocation: Option<u64>,
    /// The time that it needs undisturbed, if it is to wait for that.
    undisturbed: Option<Duration>,
    is_timed: bool,
}

type Outcome = Result<Sample, SampleError>;

impl<'a> WorkerSampler<'a> {
    pub fn new(plan: &'a Plan, scratch: &'a Scratch, options: Options<'a>) -> Self {
        Self {
            plan,
            scratch,
            options,
            rig: Rig {
                starter: Starter::default(),
                conditioner: Conditioner::new(scratch),
            },
            workspaces: HashMap::new(),
        }
    }

    /// The parts that a round of `dataset` works with.
    fn begin_round(&mut self, dataset: usize) -> Result<(&mut Rig<'a>, &mut Workspace<'a>)> {
        check_interrupt()?;
        self.rig.conditioner.begin_round();
        let workspace = self.workspaces.get_mut(&dataset);
        Ok((&mut self.rig, workspace.expect("its dataset is open")))
    }
}

impl Sampler for WorkerSampler<'_> {
    fn capacity(&self) -> Capacity {
        Capacity::under(self.scratch.path(), self.options.disk_limit)
    }

    fn open(
        &mut self,
        index: usize,
        files: &BTreeSet<usize>,
        log: &mut Log,
    ) -> Result<Option<BTreeSet<usize>>> {
        check_interrupt()?;
        let (dataset, options) = (&self.plan.datasets[index], self.options);
        let folder = self.scratch.path().join(index.to_string());
        let workload = Workload::prepare(dataset, &self.plan.settings, &folder);
        check_interrupt()?;
        let workload = match workload {
            Ok(workload) => workload,
            Err(error) => {
                let error = blame_full_disk(SampleError::Failed(format!("{error:#}")), &folder);
                // On a full disk, there has to be room for the rows that say so.
                remove_folder(&folder).ok();
                (dataset.reads()).try_for_each(|(race, it)| log.end(dataset, race, it, &error))?;
                return Ok(None);
            }
        };
        let label = dataset.key.label();
        let name = format!("{}-{:08x}", slug(&label), workload.fingerprint);
        let mut workspace = Workspace::new(dataset, workload, folder, options.timeout);
        workspace.prefix = self.scratch.prefix.as_ref();
        if (options.keep || options.reuse) && dataset.needs_spool() {
            let waiting =
                || (log.observer).say(format!("waiting for another run that uses {name}"));
            workspace.kept = Kept::open(self.scratch.parent(), &name, options.keep, waiting)?;
        }
        for &file in files.iter().filter(|_| options.reuse) {
            let plan = &dataset.files[file];
            if plan.writer.is_some() && !workspace.reuse(file)? {
                let name = &plan.name;
                (log.observer).say(format!(
                    "nothing is kept for {name} on {label}; writing it now"
                ));
            }
        }
        let present = workspace.files.keys().copied().collect();
        self.workspaces.insert(index, workspace);
        Ok(Some(present))
    }

    fn switch_race(&mut self) {
        self.rig.conditioner.reset();
    }

    fn provide_files(&mut self, round: &Round, log: &mut Log) -> Result<()> {
        let (race, policy) = (round.race, policy(self.plan));
        if race.task.is_write() {
            return Ok(());
        }
        let (rig, workspace) = self.begin_round(round.dataset)?;
        let dataset = workspace.dataset;
        let mut due: Vec<&Cell> = Vec::new();
        for cell in round.turns.iter().map(|turn| &race.cells[turn.cell]) {
            let key = dataset.key_of(race, cell);
            let rounds = log.history(&key).times.rounds();
            if log.is_live(&key)
                && workspace.is_due(cell.file, race.task, rounds, policy)
                && due.iter().all(|it| it.file != cell.file)
            {
                due.push(cell);
            }
        }
        workspace.free_places(due.iter().map(|cell| cell.file));
        for cell in due {
            let writer = dataset.files[cell.file].writer.iter();
            let mut writes = writer.map(|writer| CellKey {
                dataset: dataset.key.clone(),
                task: Task::WRITE,
                contender: writer.key.clone(),
            });
            let strategy = writes.find_map(|key| log.history(&key).strategy.clone());
            let attempt = Attempt::untimed(cell, strategy.as_deref());
            rig.take(workspace, Task::WRITE, &[attempt], |_, outcome, _| {
                outcome.map_or_else(
                    |error| log.end_users_of(dataset, cell.file, Storage::Local, &error),
                    |_| Ok(()),
                )
            })?;
        }
        Ok(())
    }

    fn take(&mut self, round: &Round, log: &mut Log) -> Result<Vec<Option<u64>>> {
        let (rig, workspace) = self.begin_round(round.dataset)?;
        let (began, dataset, race, task) = (
            Instant::now(),
            workspace.dataset,
            round.race,
            round.race.task,
        );
        let history = |cell: usize| log.history(&dataset.key_of(race, &race.cells[cell]));
        let waits = Conditioner::can_spare(round.open.iter().map(|&cell| history(cell).quickest));
        let attempts = Vec::from_iter(round.turns.iter().map(|turn| Attempt {
            cell: &race.cells[turn.cell],
            strategy: turn.strategy.as_deref(),
            allocation: history(turn.cell).allocation,
            undisturbed: history(turn.cell).quickest.filter(|_| waits),
            is_timed: true,
        }));
        let files = BTreeSet::from_iter(attempts.iter().map(|it| it.cell.file));
        if task.is_write() && !round.is_trial {
            workspace.free_places(files.iter().copied());
        }

        let mut times = vec![None; attempts.len()];
        let bursts = bursts::split(round, &attempts, workspace, rig.conditioner.spare_memory(0));
        for (number, mut turns) in (0..).zip(bursts) {
            turns.retain(|&turn| log.is_live(&dataset.key_of(race, attempts[turn].cell)));
            let burst = Vec::from_iter(turns.iter().map(|&turn| attempts[turn]));
            rig.take(workspace, task, &burst, |index, outcome, retries| {
                let Attempt { cell, strategy, .. } = burst[index];
                let figures = match outcome {
                    Ok(figures) => figures,
                    // A strategy that cannot run here only leaves its trial.
                    Err(error) if round.is_trial && error.status() != Some(Status::Failed) => {
                        log.row_of(&error)?
                    }
                    // A bucket's refusal is no fault, and leaves the loads to be measured.
                    Err(error @ SampleError::Unsupported(_)) if !task.storage.is_local() => {
                        return log.end(dataset, race, cell, &error);
                    }
                    Err(error) if task.is_write() => {
                        return log.end_users_of(dataset, cell.file, task.storage, &error);
                    }
                    Err(error) => return log.end(dataset, race, cell, &error),
                };
                times[turns[index]] = figures.durable_ns.or(figures.total_ns);
                let sample = Sample {
                    round: round.number,
                    burst: number * u32::from(task.cache == Some(Cache::Warm)),
                    trial: round.is_trial,
                    retries,
                    strategy: strategy.unwrap_or_default().to_owned(),
                    ..figures
                };
                log.add(dataset, race, cell, sample)
            })?;
        }
        if !round.is_trial {
            let each = began.elapsed().as_secs_f64() / attempts.len().max(1) as f64;
            workspace.count_round(&files, task, each);
        }
        Ok(times)
    }

    fn put_away(&mut self, dataset: usize, file: usize) -> Result<()> {
        let workspace = self.workspaces.get_mut(&dataset);
        Ok((workspace.expect("its dataset is open")).put_away(file, self.options.keep)?)
    }

    fn close(&mut self, dataset: usize) -> Result<()> {
        self.rig.conditioner.reset();
        let files = self.plan.datasets[dataset].files.len();
        (0..files).try_for_each(|file| self.put_away(dataset, file))?;
        let workspace = self.workspaces.remove(&dataset);
        Ok(workspace.map_or(Ok(()), |it| remove_folder(&it.folder))?)
    }
}

impl Rig<'_> {
    /// Takes a burst, and each sample that is spoilt again by itself. `report` gets the index, the
    /// outcome and the number of retries of each as soon as they are known.
    fn take(
        &mut self,
        workspace: &mut Workspace,
        task: Task,
        burst: &[Attempt],
        mut report: impl FnMut(usize, Outcome, u32) -> Result<()>,
    ) -> Result<()> {
        let mut queue = vec![(Vec::from_iter(0..burst.len()), 0)];
        while let Some((indices, retries)) = queue.pop() {
            let attempts = Vec::from_iter(indices.iter().map(|&index| burst[index]));
            let mut conclude = |place: usize, outcome| match outcome {
                Err(SampleError::Spoilt(_)) if retries + 1 < TRIES => {
                    queue.push((vec![indices[place]], retries + 1));
                    Ok(())
                }
                outcome => report(indices[place], outcome, retries),
            };
            match attempts[..] {
                [] => {}
                [attempt] if task.is_write() => conclude(0, self.write(workspace, task, attempt))?,
                _ => self.read(workspace, task, &attempts, &mut conclude)?,
            }
        }
        Ok(())
    }
}

impl<'a> Attempt<'a> {
    /// For work that is not timed.
    fn untimed(cell: &'a Cell, strategy: Option<&'a str>) -> Self {
        Self {
            cell,
            strategy,
            allocation: None,
            undisturbed: None,
            is_timed: false,
        }
    }
}
