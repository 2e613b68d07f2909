//! Taking read samples, by the method of `docs/method.md`.
//!
//! A burst starts all its workers, sets the cache and primes memory once, times one worker after
//! the other, and only then lets them compute their digests. The samples so lie close together in
//! time, and share the speed that the host has just then. Other than warm ones, it has one cell.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::cache::{PROBE_BYTES, Witnesses};
use super::download::Download;
use super::figures::{Laps, measured};
use super::files::Stage;
use super::primer::Primer;
use super::team::Team;
use super::verify::verify;
use super::workload::Order;
use crate::client::{Launcher, Worker};
use crate::model::{Cache, Mode, Sample, SampleError, Scenario, Task, join_notes};
use crate::plan::Cell;
use crate::platform::{disk, processor_cache};
use crate::protocol::Job;

/// A virtual machine starts to hand freed memory back to its host after a second or two.
const PRIMING_LASTS: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Sampler {
    launcher: Launcher,
    /// By file system.
    witnesses: HashMap<Option<u64>, Witnesses>,
    /// The memory that was available when the round began.
    pub memory: Option<u64>,
    primer: Primer,
}

/// What a cell's earlier samples say of its next.
#[derive(Clone, Copy, Default)]
pub(super) struct Forecast {
    /// The memory that it took last time.
    pub allocation: Option<u64>,
    /// The time that it needs undisturbed, if it is to wait for that.
    pub gap: Option<Duration>,
}

/// One sample to take.
#[derive(Clone)]
pub(super) struct Turn<'a> {
    pub cell: &'a Cell,
    pub strategy: Option<String>,
    pub forecast: Forecast,
    /// For `saved`: the strategy of the file's writer.
    pub write_strategy: Option<String>,
}

/// Receives each turn's outcome, by its index, as soon as it is known.
pub(super) type Report<'a> = &'a mut dyn FnMut(usize, Result<Sample, SampleError>) -> Result<()>;

impl Turn<'_> {
    fn order<'a>(&'a self, stage: &Stage<'a>, task: Task) -> Order<'a> {
        Order {
            dataset: stage.dataset,
            task: self.cell.loader.task(task),
            loader: &self.cell.loader,
            file: &stage.dataset.files[self.cell.file],
            strategy: self.strategy.as_deref(),
        }
    }

    /// The memory that it will take while it is timed.
    fn demand(&self, stage: &Stage, task: Task) -> u64 {
        let parts =
            (0..task.processes).map(|rank| stage.workload.part(self.order(stage, task), rank));
        let delivered: u64 = parts.map(|part| part.bytes).sum();
        let copies = u64::from(task.scenario != Some(Scenario::ZeroCopy)) * delivered;
        let page_cache = u64::from(task.cache != Some(Cache::Warm)) * delivered;
        self.forecast.allocation.unwrap_or(copies) + page_cache.min(stage.dataset.bytes)
    }
}

impl Sampler {
    pub fn new() -> Self {
        Self {
            primer: Primer::new(),
            ..Self::default()
        }
    }

    pub fn read(
        &mut self,
        stage: &mut Stage,
        task: Task,
        turns: &[Turn],
        report: Report,
    ) -> Result<()> {
        let (mut laps, shared) = (Laps::start(), turns.len() as u64);
        let earlier = Vec::from_iter(turns.iter().map(|turn| self.leave_cache(stage, task, turn)));
        let mut cache_ns = laps.lap();
        let teams = earlier.into_iter().zip(turns);
        let teams =
            teams.map(|(earlier, turn)| earlier.and_then(|()| self.start_team(stage, task, turn)));
        let mut teams = Vec::from_iter(teams);
        each(&mut teams, |_, team| {
            team.workers.iter_mut().try_for_each(Worker::expect_ready)
        });
        let startup_ns = laps.lap();
        each(&mut teams, |index, team| {
            team.is_confirmed = set_cache(stage, task, turns[index].cell.file)?;
            Ok(())
        });
        cache_ns += laps.lap();

        let demands = Vec::from_iter(turns.iter().map(|turn| turn.demand(stage, task)));
        // Other files give way to the priming, since they can be read again before their turn.
        let files = BTreeSet::from_iter(turns.iter().map(|turn| turn.cell.file));
        let share_a_file = files.len() < turns.len();
        let files = files.iter().filter_map(|file| stage.files.get(file));
        let warm = files.filter(|file| file.is_warm);
        let cached = warm.map(|file| file.listing.bytes()).sum();
        self.prime(demands.iter().sum(), cached, turns[0].forecast);
        let (mut primed, prime_ns) = (Instant::now(), laps.lap());
        if task.cache == Some(Cache::Warm) {
            each(&mut teams, |index, team| {
                team.is_confirmed = stage
                    .file(turns[index].cell.file)
                    .listing
                    .confirm_resident()?;
                Ok(())
            });
        }
        cache_ns += laps.lap();

        let mut holding = Vec::new();
        for (index, team) in teams.into_iter().enumerate() {
            laps.lap();
            let forecast = turns[index].forecast;
            if self.primer.has_to_wait(forecast.gap) || primed.elapsed() > PRIMING_LASTS {
                self.prime(demands[index..].iter().sum(), cached, forecast);
                primed = Instant::now();
            }
            // A view takes a tenth less time just after another of the same file.
            if share_a_file {
                processor_cache::flush();
            }
            let team = team.and_then(|mut team| {
                team.sample.startup_ns = Some(startup_ns / shared);
                team.sample.cache_ns = Some(cache_ns / shared);
                team.sample.prime_ns = Some(prime_ns / shared + laps.lap());
                team.go().map(|()| team)
            });
            match team {
                Ok(team) if team.measurements.iter().any(Option::is_none) => {
                    holding.push((index, team))
                }
                // A worker that cannot hold has its digests, and is gone before the next is timed.
                team => report(
                    index,
                    team.and_then(|it| self.finish(stage, task, &turns[index], it)),
                )?,
            }
        }
        holding
            .iter_mut()
            .try_for_each(|(_, team)| team.release())?;
        for (index, team) in holding {
            report(index, self.finish(stage, task, &turns[index], team))?;
        }
        Ok(())
    }

    /// Does what leaves the cache as `reload` or `saved` finds it, or the store as `remote` does.
    fn leave_cache(
        &mut self,
        stage: &mut Stage,
        task: Task,
        turn: &Turn,
    ) -> Result<(), SampleError> {
        let file = turn.cell.file;
        if task.cache == Some(Cache::Remote) {
            return stage.upload(file);
        }
        self.witnesses(stage, file)?;
        match task.cache {
            Some(Cache::Saved) => {
                self.write(
                    stage,
                    file,
                    turn.write_strategy.as_deref(),
                    Forecast::default(),
                )?;
            }
            Some(Cache::Reload) => {
                let mut team = self.start_team(stage, task, turn)?;
                team.workers.iter_mut().try_for_each(Worker::expect_ready)?;
                stage.file(file).listing.make_cold()?;
                team.go()?;
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn start(
        &mut self,
        stage: &Stage,
        order: Order,
        job: Job,
    ) -> Result<Worker, SampleError> {
        let entry = &order.loader.entry;
        (self.launcher).start(&entry.worker, entry.contender.forks, job, stage.limits)
    }

    fn start_team(&mut self, stage: &Stage, task: Task, turn: &Turn) -> Result<Team, SampleError> {
        let (order, state) = (turn.order(stage, task), &stage.files[&turn.cell.file]);
        let mut download = None;
        let (path, files): (PathBuf, Vec<PathBuf>) = match &state.remote {
            None => {
                let files = state.listing.files.iter().map(|(path, _)| path.clone());
                (state.path.clone(), files.collect())
            }
            Some(file) if turn.cell.downloads => {
                let copy = download.insert(Download::prepare(file, stage.folder.join("download"))?);
                (copy.path()?, copy.files())
            }
            Some(file) => (file.url.clone(), file.urls()?),
        };
        let as_is = order.as_is().map(|_| files);
        let job = |rank| stage.workload.job(order, rank, &path, as_is.clone());
        let workers = (0..task.processes).map(|rank| self.start(stage, order, job(rank)));
        Ok(Team {
            workers: workers.collect::<Result<_, _>>()?,
            measurements: Vec::new(),
            download,
            is_confirmed: false,
            sample: Sample::default(),
        })
    }

    /// Primes for `bytes`, short of pushing `cached` bytes out of the page cache.
    pub(super) fn prime(&mut self, bytes: u64, cached: u64, forecast: Forecast) {
        let spare = self.memory.unwrap_or(0).saturating_sub(cached);
        self.primer.prime(bytes, spare / 4 * 3, forecast.gap);
    }

    /// Checks each file system once: on the user's own file, or else on one that is made for it.
    fn witnesses(&mut self, stage: &Stage, file: usize) -> Result<Witnesses, SampleError> {
        let files = &stage
            .files
            .get(&file)
            .map_or(&[][..], |it| &it.listing.files);
        let largest = files.iter().max_by_key(|(_, length)| length);
        let own = largest.filter(|_| stage.dataset.files[file].writer.is_none());
        let id = disk::file_system_id(own.map_or(&stage.folder, |(path, _)| path));
        if let Some(&known) = self.witnesses.get(&id) {
            return Ok(known);
        }
        let witnesses = match own {
            Some((path, _)) => Witnesses::of(path)?,
            None => {
                // Noise, so that a file system that compresses still has to fetch it all.
                let noise = (0..PROBE_BYTES).map(|_| rand::random::<u8>());
                let path = stage.folder.join("probe");
                fs::write(&path, Vec::from_iter(noise))?;
                Witnesses::of(&path)?
            }
        };
        self.witnesses.insert(id, witnesses);
        Ok(witnesses)
    }

    /// Collects the digests, ends the processes, and checks the bytes and the cache state.
    fn finish(
        &mut self,
        stage: &mut Stage,
        task: Task,
        turn: &Turn,
        mut team: Team,
    ) -> Result<Sample, SampleError> {
        let mut laps = Laps::start();
        let measurements = team.collect()?;
        let (order, workload) = (turn.order(stage, task), &stage.workload);
        let parts = Vec::from_iter((0..task.processes).map(|rank| workload.part(order, rank)));
        for (part, measurement) in parts.iter().zip(&measurements) {
            verify(&part.digests, &measurement.tensors, &workload.real_types).map_err(|wrong| {
                SampleError::Failed(match order.as_is() {
                    Some(_) => format!(
                        "{} disagrees with ztensor's reader: {wrong}",
                        order.loader.key.name
                    ),
                    None => wrong,
                })
            })?;
        }
        let mut sample = measured(&measurements)?;
        if let Some(download) = team.download.take() {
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

        let state = &stage.files[&turn.cell.file];
        let (file_bytes, fetched) = (state.listing.bytes(), sample.disk_read_bytes);
        let mut witnesses = || self.witnesses(stage, turn.cell.file);
        let caveat = match task.cache {
            Some(Cache::Cold) => {
                let compression = (file_bytes as f64 / stage.dataset.bytes.max(1) as f64).min(1.0);
                let needed = (parts[0].distinct_bytes as f64 * compression) as u64;
                witnesses()?.prove_cold(team.is_confirmed, fetched, needed)?
            }
            Some(Cache::Warm) => witnesses()?.prove_warm(team.is_confirmed, fetched, file_bytes)?,
            _ => None,
        };
        let reused = state
            .is_reused
            .then_some("read a file that an earlier run kept");
        let notes = [
            Some(&*sample.note),
            caveat.as_deref(),
            workload.note(task),
            reused,
        ];
        Ok(Sample {
            note: join_notes(notes),
            file_bytes: Some(file_bytes),
            selected_bytes: Some(parts.iter().map(|part| part.bytes).sum()),
            stolen_ns: team.sample.stolen_ns,
            startup_ns: team.sample.startup_ns,
            cache_ns: team.sample.cache_ns,
            prime_ns: team.sample.prime_ns,
            verify_ns: Some(laps.lap()),
            ..sample
        })
    }
}

/// Does `step` for each team that is still in the burst. An error takes it out.
fn each(
    teams: &mut [Result<Team, SampleError>],
    mut step: impl FnMut(usize, &mut Team) -> Result<(), SampleError>,
) {
    for (index, slot) in teams.iter_mut().enumerate() {
        if let Ok(Err(error)) = slot.as_mut().map(|team| step(index, team)) {
            *slot = Err(error);
        }
    }
}

/// Sets a cache state that does not depend on the loader. Tells whether an eviction is confirmed.
fn set_cache(stage: &mut Stage, task: Task, file: usize) -> Result<bool, SampleError> {
    if task.cache == Some(Cache::Remote) {
        disk::wait_until_idle(&stage.folder);
        return Ok(false);
    }
    let file = stage.file(file);
    let was_warm = std::mem::replace(&mut file.is_warm, task.cache == Some(Cache::Warm));
    if file.is_warm {
        if !was_warm || file.listing.shortfall()? > Some(0) {
            file.listing.read_through()?;
        }
        return Ok(false);
    }
    let is_evicted = task.cache == Some(Cache::Cold) && file.listing.make_cold()?;
    disk::wait_until_idle(&file.path);
    Ok(is_evicted)
}
