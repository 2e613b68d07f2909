//! Taking read samples, by the method of `docs/harness/method.md`.
//!
//! A burst starts all its workers, sets the cache and primes memory once, times one worker after
//! the other, and only then lets them compute their digests. The samples so lie close together in
//! time, and share the speed that the host has just then. Other than warm ones, it has one cell.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;

use super::download::Download;
use super::figures::{Laps, measured};
use super::processes::Processes;
use super::verify::{verify, verify_parameters};
use super::workload::Order;
use super::workspace::Workspace;
use super::{Attempt, Outcome, Rig};
use crate::measure::conditioner::{Demand, Target};
use crate::model::{Cache, Mode, Sample, SampleError, Scenario, Task, join_notes};

/// A sample under way.
struct Load {
    target: Target,
    processes: Processes,
    /// What has to be fetched before they can load.
    download: Option<Download>,
    /// The overhead and the notes so far.
    sample: Sample,
}

impl Attempt<'_> {
    fn order<'a>(&'a self, workspace: &Workspace<'a>, task: Task) -> Order<'a> {
        Order {
            dataset: workspace.dataset,
            task: self.cell.loader.task(task),
            loader: &self.cell.loader,
            file: &workspace.dataset.files[self.cell.file],
            strategy: self.strategy,
        }
    }

    /// The memory that it will take while it is timed.
    fn bytes(&self, workspace: &Workspace, task: Task) -> u64 {
        let part = |rank| workspace.workload.part(self.order(workspace, task), rank);
        let delivered: u64 = (0..task.processes).map(|rank| part(rank).bytes).sum();
        let copies = u64::from(task.scenario != Some(Scenario::ZeroCopy)) * delivered;
        let page_cache = u64::from(task.cache != Some(Cache::Warm)) * delivered;
        self.allocation.unwrap_or(copies) + page_cache.min(workspace.dataset.bytes)
    }
}

impl Rig<'_> {
    /// `report` gets each attempt's index and outcome as soon as they are known.
    pub(super) fn read(
        &mut self,
        workspace: &mut Workspace,
        task: Task,
        attempts: &[Attempt],
        report: &mut dyn FnMut(usize, Outcome) -> Result<()>,
    ) -> Result<()> {
        let cache = task.cache.expect("a read has a cache state");
        let (mut laps, shared) = (Laps::start(), attempts.len() as u64);
        let targets = Vec::from_iter(attempts.iter().map(|it| self.precede(workspace, task, it)));
        let mut cache_ns = laps.lap();
        let loads = targets.into_iter().zip(attempts);
        let loads = loads.map(|(target, it)| self.start_load(workspace, task, it, target?));
        let mut loads = Vec::from_iter(loads);
        each(&mut loads, |load| load.processes.expect_ready());
        let startup_ns = laps.lap();
        each(&mut loads, |load| {
            self.conditioner.set_cache(&mut load.target, cache)
        });
        cache_ns += laps.lap();

        let bytes = Vec::from_iter(attempts.iter().map(|it| it.bytes(workspace, task)));
        // Other files give way to the priming, since they can be read again before their turn.
        let files = BTreeSet::from_iter(attempts.iter().map(|it| it.cell.file));
        let shares_a_file = files.len() < attempts.len();
        let files = files.iter().filter_map(|file| workspace.files.get(file));
        let has_to_stay = cache == Cache::Warm || !task.storage.is_local();
        let cached = u64::from(has_to_stay) * files.map(|it| it.listing.bytes()).sum::<u64>();
        let demand = |from: usize| Demand {
            bytes: bytes[from..].iter().sum(),
            cached,
            undisturbed: attempts[from].undisturbed,
            from_idle: cache == Cache::Idle,
        };
        let has_loads = loads.iter().any(Result::is_ok);
        let unrest = has_loads
            .then(|| self.conditioner.prepare_memory(demand(0)))
            .flatten();
        let prime_ns = laps.lap();
        if cache == Cache::Warm {
            each(&mut loads, |load| load.target.confirm_warm());
        }
        cache_ns += laps.lap();

        let mut holding = Vec::new();
        for (index, load) in loads.into_iter().enumerate() {
            laps.lap();
            let load = load.and_then(|mut load| {
                self.conditioner.before_timing(demand(index), shares_a_file);
                load.sample.note = unrest.unwrap_or_default().to_owned();
                load.sample.startup_ns = Some(startup_ns / shared);
                load.sample.cache_ns = Some(cache_ns / shared);
                load.sample.prime_ns = Some(prime_ns / shared + laps.lap());
                load.go().map(|()| load)
            });
            match load {
                Ok(load) if load.processes.is_holding() => holding.push((index, load)),
                // A worker that cannot hold has its digests, and is gone before the next is timed.
                load => report(
                    index,
                    load.and_then(|it| it.finish(workspace, task, &attempts[index])),
                )?,
            }
        }
        (holding.iter_mut()).try_for_each(|(_, load)| load.processes.release())?;
        for (index, load) in holding {
            report(index, load.finish(workspace, task, &attempts[index]))?;
        }
        Ok(())
    }

    /// Does what leaves the cache as `reload` or `saved` finds it, or the store as `remote` does.
    fn precede(
        &mut self,
        workspace: &mut Workspace,
        task: Task,
        attempt: &Attempt,
    ) -> Result<Target, SampleError> {
        let file = attempt.cell.file;
        if task.cache == Some(Cache::Remote) {
            workspace.upload(file)?;
            return Ok(Target::remote(&workspace.folder));
        }
        if task.cache == Some(Cache::Saved) {
            let writer = workspace.dataset.files[file].writer.iter();
            let mut strategies = writer
                .flat_map(|it| (it.entry.contender).strategies_for(None, task.cache, task.storage));
            let attempt = Attempt::untimed(attempt.cell, strategies.next());
            self.write(workspace, task, attempt)?;
        }
        let target = self
            .conditioner
            .target(workspace.location(file), task.storage)?;
        if task.cache != Some(Cache::Reload) {
            return Ok(target);
        }
        let mut first = self.start_load(workspace, task, attempt, target)?;
        first.processes.expect_ready()?;
        self.conditioner.set_cache(&mut first.target, Cache::Cold)?;
        first.go()?;
        Ok(first.target)
    }

    fn start_load(
        &mut self,
        workspace: &Workspace,
        task: Task,
        attempt: &Attempt,
        target: Target,
    ) -> Result<Load, SampleError> {
        let (order, mut download) = (attempt.order(workspace, task), None);
        // The disk's races read the same file, which another race may have uploaded.
        let remote = workspace.files[&attempt.cell.file].remote.as_ref();
        let (path, files): (PathBuf, Vec<PathBuf>) =
            match remote.filter(|_| task.cache == Some(Cache::Remote)) {
                None => (target.path.clone(), target.files()),
                Some(file) if attempt.cell.downloads => {
                    let copy = download
                        .insert(Download::prepare(file, workspace.folder.join("download"))?);
                    (copy.path()?, copy.files())
                }
                Some(file) => (file.url.clone(), file.urls()?),
            };
        let as_is = order.as_is().map(|_| files);
        let jobs = (0..task.processes)
            .map(|rank| workspace.workload.job(order, rank, &path, as_is.clone()));
        let mut jobs = Vec::from_iter(jobs);
        if let Some(mount) = &target.mount {
            (jobs.iter_mut()).try_for_each(|job| workspace.workload.redirect(job, mount))?;
        }
        Ok(Load {
            target,
            processes: self.starter.start(order.loader, jobs, workspace.limits)?,
            download,
            sample: Sample::default(),
        })
    }
}

impl Load {
    fn go(&mut self) -> Result<(), SampleError> {
        self.target.watch(|| {
            self.download.iter_mut().try_for_each(Download::run)?;
            self.processes.go()
        })
    }

    /// Collects the digests, ends the processes, and checks the bytes and the cache state.
    fn finish(self, workspace: &Workspace, task: Task, attempt: &Attempt) -> Outcome {
        let mut laps = Laps::start();
        let measurements = self.processes.collect()?;
        let (order, workload) = (attempt.order(workspace, task), &workspace.workload);
        let parts = Vec::from_iter((0..task.processes).map(|rank| workload.part(order, rank)));
        for (part, measurement) in parts.iter().zip(&measurements) {
            let verified = match task.scenario {
                Some(Scenario::Startup) => verify_parameters(&part.digests, &measurement.tensors),
                _ => verify(&part.digests, &measurement.tensors, &workload.real_types),
            };
            verified.map_err(|wrong| {
                let name = &order.loader.key.name;
                SampleError::Failed(match order.as_is() {
                    Some(_) => format!("{name} disagrees with ztensor's reader: {wrong}"),
                    None => wrong,
                })
            })?;
        }
        let mut sample = measured(&measurements)?;
        if let Some(download) = self.download {
            download.add_to(&mut sample);
        }
        sample.mode = Some(match (sample.mode, order.task.scenario) {
            (Some(mode), _) => mode,
            (None, Some(Scenario::ZeroCopy)) => Mode::View,
            (None, Some(Scenario::Fastest)) => {
                let reason = "the worker gave no `mode` for `fastest`";
                return Err(SampleError::Failed(reason.into()));
            }
            (None, _) => Mode::Owned,
        });

        let state = &workspace.files[&attempt.cell.file];
        let file_bytes = state.listing.bytes();
        let compression = (file_bytes as f64 / workspace.dataset.bytes.max(1) as f64).min(1.0);
        let needed = (parts[0].distinct_bytes as f64 * compression) as u64;
        self.target.prove(task.cache, needed, &mut sample)?;
        let reused = (state.is_reused).then_some("read a file that an earlier run kept");
        let notes = [
            Some(&*sample.note),
            Some(&*self.sample.note),
            workload.note(task),
            reused,
        ];
        Ok(Sample {
            note: join_notes(notes),
            file_bytes: Some(file_bytes),
            selected_bytes: Some(parts.iter().map(|part| part.bytes).sum()),
            startup_ns: self.sample.startup_ns,
            cache_ns: self.sample.cache_ns,
            prime_ns: self.sample.prime_ns,
            verify_ns: Some(laps.lap()),
            ..sample
        })
    }
}

/// Does `step` for each load that is still in the burst. An error takes it out.
fn each(
    loads: &mut [Result<Load, SampleError>],
    mut step: impl FnMut(&mut Load) -> Result<(), SampleError>,
) {
    for load in loads {
        if let Ok(Err(error)) = load.as_mut().map(&mut step) {
            *load = Err(error);
        }
    }
}
