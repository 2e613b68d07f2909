//! One round of a race: one sample of each open cell, in seeded random order.

use std::collections::{BTreeSet, HashSet};
use std::time::Instant;

use anyhow::Result;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use super::Run;
use super::burst::Turn;
use super::files::Stage;
use super::race::OpenRace;
use super::schedule::Deadlines;
use crate::model::{Cache, CellKey, Role, Sample, SampleError, Scenario, Status, Task};
use crate::plan::{Cell, DatasetPlan, Race};
use crate::platform::host;
use crate::stats::{LEAST_ROUNDS, Policy, Times, Trial, judge_trial};

/// Some systems reclaim idle cache now and then, which spoils one sample and not its cell.
const TRIES: u32 = 5;
/// More processes than this at once would run into the user's limits.
const MOST_PROCESSES: usize = 48;
/// Strategies that are this hard to tell apart are close enough.
const MOST_TRIAL_ROUNDS: usize = 15;
/// Where a file lies on the disk and in memory moves all its samples by a few percent, so a long
/// race gets new files. A gate renews them after so many rounds, whatever that costs.
const GATE_ROUNDS_PER_FILE: usize = 5;
/// Other races wait for so many rounds, and until reading has taken this many times as long as
/// writing.
const ROUNDS_PER_FILE: usize = 12;
const READING_PER_WRITING: f64 = 3.0;

/// A cell of the race, with the strategy that it is to take.
type Entry = (usize, Option<String>);

/// Where in a race some samples belong.
#[derive(Clone, Copy, Default)]
struct Slot {
    round: u32,
    burst: u32,
    is_trial: bool,
}

impl Run<'_> {
    pub(super) fn take_round(
        &mut self,
        stage: &mut Stage,
        race: &mut OpenRace,
        deadlines: Option<Deadlines>,
    ) -> Result<()> {
        let began = Instant::now();
        let task = race.race.task;
        let (round, mut cells) = self.next_round(stage.dataset, race);
        let mut rng = self.rng(stage.dataset, task, round);
        cells.shuffle(&mut rng);
        self.progress.round(&race.keys[0], round, cells.len());
        self.sampler.memory = host::memory().map(|memory| memory.available);
        race.has_begun = true;

        if !task.is_write() {
            self.provide_files(stage, race, &cells)?;
        }
        for &cell in &cells {
            self.choose_strategy(stage, race, cell, deadlines)?;
        }
        cells.retain(|&cell| self.ledger.is_live(&race.keys[cell]));
        let sampling = Instant::now();
        for (burst, mut cells) in (0..).zip(self.bursts(stage, race, &cells)) {
            cells.shuffle(&mut rng);
            let strategy = |cell: usize| self.ledger.history(&race.keys[cell]).strategy.clone();
            let entries = Vec::from_iter(cells.iter().map(|&cell| (cell, strategy(cell))));
            let burst = if task.cache == Some(Cache::Warm) {
                burst
            } else {
                0
            };
            let slot = Slot {
                round,
                burst,
                is_trial: false,
            };
            self.take(stage, race, &entries, slot)?;
        }

        let each = sampling.elapsed().as_secs_f64() / cells.len().max(1) as f64;
        for file in BTreeSet::from_iter(cells.iter().map(|&cell| race.race.cells[cell].file)) {
            if let Some(file) = stage.files.get_mut(&file) {
                *file.rounds.entry(task).or_default() += 1;
                file.read_seconds += each;
            }
        }
        let estimate = stage.dataset.race_seconds(race.race) / race.keys.len() as f64;
        self.progress
            .learn(estimate * cells.len() as f64, began.elapsed());
        race.spent_seconds += began.elapsed().as_secs_f64();
        race.sample_seconds = if round == 0 {
            each
        } else {
            each.midpoint(race.sample_seconds)
        };
        Ok(())
    }

    /// The number of the round, and who takes part.
    fn next_round(&self, dataset: &DatasetPlan, race: &OpenRace) -> (u32, Vec<usize>) {
        let history = |cell: usize| self.ledger.history(&race.keys[cell]);
        let only = |keep: &dyn Fn(usize) -> bool| {
            Some(Vec::from_iter(
                race.wanted().into_iter().filter(|&it| keep(it)),
            ))
            .filter(|cells| !cells.is_empty())
        };
        let last = self.ledger.last_round(&dataset.key, race.race.task);
        // An interruption may have cut the last round short.
        if let Some(last) = last.filter(|_| !race.has_begun)
            && let Some(behind) = only(&|it| history(it).last_round == last.checked_sub(1))
        {
            return (last, behind);
        }
        let warming = only(&|cell| history(cell).warmups < self.plan.settings.warmup);
        (
            last.map_or(0, |last| last + 1),
            warming.unwrap_or_else(|| race.wanted()),
        )
    }

    fn rng(&self, dataset: &DatasetPlan, task: Task, round: u32) -> ChaCha8Rng {
        let race = format!("{}, {}", dataset.key.label(), task.label());
        let mut rng = ChaCha8Rng::seed_from_u64(self.plan.settings.seed);
        rng.set_stream(u64::from(crc32fast::hash(race.as_bytes())) << 32 | u64::from(round));
        rng
    }

    /// Writes, untimed, each file of `cells` that is missing or due for renewal.
    fn provide_files(&mut self, stage: &mut Stage, race: &OpenRace, cells: &[usize]) -> Result<()> {
        for &cell in cells {
            let file = race.race.cells[cell].file;
            let is_due = stage.files.get(&file).is_none_or(|it| {
                let rounds = it.rounds.get(&race.race.task).copied().unwrap_or(0);
                let is_cheap = it.read_seconds >= it.write_seconds * READING_PER_WRITING;
                let is_ours = !it.is_reused && stage.dataset.files[file].writer.is_some();
                is_ours
                    && match self.policy {
                        Policy::Rounds(_) => false,
                        Policy::Gate { .. } => rounds >= GATE_ROUNDS_PER_FILE,
                        Policy::Verdicts { .. } => rounds >= ROUNDS_PER_FILE && is_cheap,
                    }
            });
            if is_due && self.ledger.is_live(&race.keys[cell]) {
                let strategy = self.write_strategy(stage.dataset, file);
                let (outcome, _) = self.write(stage, file, strategy.as_deref(), None);
                if let Err(error) = outcome {
                    self.end_users_of(stage.dataset, file, &error)?;
                }
            }
        }
        Ok(())
    }

    /// Writes `file`, with as many tries as it takes, and gives their number less one.
    fn write(
        &mut self,
        stage: &mut Stage,
        file: usize,
        strategy: Option<&str>,
        allocation: Option<u64>,
    ) -> (Result<Sample, SampleError>, u32) {
        let mut retries = 0;
        loop {
            match self.sampler.write(stage, file, strategy, allocation) {
                Err(SampleError::Spoilt(_)) if retries + 1 < TRIES => retries += 1,
                outcome => {
                    // Every write finds the cache as empty as the last one did.
                    stage.files.get(&file).map(|it| it.listing.evict());
                    return (outcome, retries);
                }
            }
        }
    }

    fn write_strategy(&self, dataset: &DatasetPlan, file: usize) -> Option<String> {
        let key = CellKey {
            dataset: dataset.key.clone(),
            task: Task::WRITE,
            contender: dataset.files[file].writer.as_ref()?.key.clone(),
        };
        self.ledger.history(&key).strategy.clone()
    }

    /// Races the strategies of `cell`, unless it has only one or has chosen.
    fn choose_strategy(
        &mut self,
        stage: &mut Stage,
        race: &OpenRace,
        cell: usize,
        deadlines: Option<Deadlines>,
    ) -> Result<()> {
        let (task, key, planned) = (race.race.task, &race.keys[cell], &race.race.cells[cell]);
        let scenario = planned.loader.task(task).scenario;
        let names = planned
            .loader
            .entry
            .contender
            .strategies_for(scenario, task.cache);
        let mut field = Vec::from_iter(names.map(|name| (name.to_owned(), Times::default())));
        if self.ledger.history(key).strategy.is_some() || field.is_empty() {
            return Ok(());
        }
        // A twin is a twin in this too.
        if let Some(twin) = race.baselines[cell].filter(|_| planned.profile.role == Role::Control) {
            self.choose_strategy(stage, race, twin, deadlines)?;
            if let Some(name) = self.ledger.history(&race.keys[twin]).strategy.clone() {
                field.retain(|(own, _)| *own == name);
            }
        }
        let most = match self.policy {
            Policy::Rounds(rounds) => rounds.min(MOST_TRIAL_ROUNDS),
            _ => MOST_TRIAL_ROUNDS,
        };
        let began = Instant::now();
        for round in 0..most {
            if field.len() < 2 || !self.ledger.is_live(key) {
                break;
            }
            let mut entries =
                Vec::from_iter(field.iter().map(|(name, _)| (cell, Some(name.clone()))));
            entries.shuffle(&mut self.rng(stage.dataset, task, !(round as u32)));
            let slot = Slot {
                round: round as u32,
                burst: 0,
                is_trial: true,
            };
            let together = self.fit_together(stage, race, &vec![cell; entries.len()]);
            for entries in entries.chunks(if together { entries.len() } else { 1 }) {
                for ((_, name), time) in entries.iter().zip(self.take(stage, race, entries, slot)?)
                {
                    let place = field.iter().position(|(own, _)| Some(own) == name.as_ref());
                    match (place, time) {
                        (Some(place), Some(time)) => field[place].1.add(slot.round, 0, time as f64),
                        // The last one stays, so that its refusal reaches the row.
                        (Some(place), None) if field.len() > 1 => drop(field.remove(place)),
                        _ => {}
                    }
                }
            }
            // Beyond the first rounds, trials may take a twentieth of the time that is left.
            let is_late = deadlines.is_some_and(|it| began + began.elapsed() * 20 > it.refinement);
            let is_last = round + 1 == most || (round + 1 >= LEAST_ROUNDS && is_late);
            let times = Vec::from_iter(field.iter().map(|(_, times)| times));
            let open = match judge_trial(self.options.rule, &times, is_last) {
                Trial::Won(winner) => vec![winner],
                Trial::Open(open) => open,
            };
            let places = field.into_iter().enumerate();
            field = places
                .filter(|(place, _)| open.contains(place))
                .map(|(_, it)| it)
                .collect();
        }
        if let Some((name, _)) = field.into_iter().next() {
            self.ledger.set_strategy(key, name);
        }
        Ok(())
    }

    /// Splits a round into bursts that fit in memory, each with the baselines of its cells.
    fn bursts(&self, stage: &Stage, race: &OpenRace, cells: &[usize]) -> Vec<Vec<usize>> {
        let baseline = |cell: usize| race.baselines[cell].filter(|it| cells.contains(it));
        let baselines = HashSet::<usize>::from_iter(cells.iter().filter_map(|&it| baseline(it)));
        let mut bursts: Vec<Vec<usize>> = Vec::new();
        let mut placed = HashSet::new();
        let (last, first) = cells
            .iter()
            .partition::<Vec<usize>, _>(|it| baselines.contains(it));
        for cell in first.into_iter().chain(last) {
            if placed.contains(&cell) {
                continue;
            }
            let joined = |burst: &[usize]| {
                let partner = baseline(cell).filter(|it| !burst.contains(it));
                let burst = Vec::from_iter(burst.iter().copied().chain([cell]).chain(partner));
                self.fit_together(stage, race, &burst).then_some(burst)
            };
            match bursts.last().and_then(|burst| joined(burst)) {
                Some(burst) => *bursts.last_mut().expect("there is a last burst") = burst,
                None => bursts.push(joined(&[]).unwrap_or_else(|| vec![cell])),
            }
            placed.extend(bursts.last().into_iter().flatten().copied());
        }
        // Samples that are taken one at a time keep the round's random order.
        if bursts.iter().all(|burst| burst.len() == 1) {
            return cells.iter().map(|&cell| vec![cell]).collect();
        }
        bursts
    }

    /// Whether `cells` can be one burst, in which all hold their results at once.
    fn fit_together(&self, stage: &Stage, race: &OpenRace, cells: &[usize]) -> bool {
        let task = race.race.task;
        let allocation = |&cell: &usize| self.ledger.history(&race.keys[cell]).allocation;
        let unknown = 2 * stage.dataset.copy_bytes(task);
        let private: u64 = cells
            .iter()
            .map(|cell| allocation(cell).unwrap_or(unknown))
            .sum();
        let files = BTreeSet::from_iter(cells.iter().map(|&cell| race.race.cells[cell].file));
        let cached = files.iter().filter_map(|file| stage.files.get(file));
        let cached: u64 = cached.map(|file| file.listing.bytes()).sum();
        task.cache == Some(Cache::Warm)
            && cells.len() * task.processes <= MOST_PROCESSES
            && self
                .sampler
                .memory
                .is_some_and(|memory| private + cached <= memory / 4 * 3)
    }

    /// Takes and records one sample of each entry. Gives the times of those that went well.
    fn take(
        &mut self,
        stage: &mut Stage,
        race: &OpenRace,
        entries: &[Entry],
        slot: Slot,
    ) -> Result<Vec<Option<u64>>> {
        let (dataset, task) = (stage.dataset, race.race.task);
        let turn = |run: &Self, (cell, strategy): &Entry| Turn {
            cell: &race.race.cells[*cell],
            strategy: strategy.clone(),
            allocation: run.ledger.history(&race.keys[*cell]).allocation,
            write_strategy: (dataset.files[race.race.cells[*cell].file].writer.as_ref())
                .and_then(|it| it.entry.contender.strategies_for(None, task.cache).next())
                .map(str::to_owned),
        };
        let mut times = vec![None; entries.len()];
        // Each item is a burst of entries, and the number of their earlier tries.
        let mut queue = vec![(Vec::from_iter(0..entries.len()), 0)];
        while let Some((mut places, retries)) = queue.pop() {
            places.retain(|&place| self.ledger.is_live(&race.keys[entries[place].0]));
            let turns = Vec::from_iter(places.iter().map(|&place| turn(self, &entries[place])));
            let Some(first) = turns.first() else { continue };
            let mut conclude = |run: &mut Self, place: usize, outcome, retries| {
                let (cell, strategy) = &entries[place];
                let blank = Sample {
                    retries,
                    strategy: strategy.clone().unwrap_or_default(),
                    ..Sample::default()
                };
                let cell = &race.race.cells[*cell];
                times[place] = run.conclude(dataset, race.race, cell, slot, blank, outcome)?;
                anyhow::Ok(())
            };
            if task.is_write() {
                let Turn {
                    cell,
                    strategy,
                    allocation,
                    ..
                } = first;
                let (outcome, retries) =
                    self.write(stage, cell.file, strategy.as_deref(), *allocation);
                conclude(self, places[0], outcome, retries)?;
                continue;
            }
            // The report records samples, and so needs all of the run but its sampler.
            let mut sampler = std::mem::take(&mut self.sampler);
            let outcome = sampler.read(stage, task, &turns, &mut |index, outcome| match outcome {
                Err(SampleError::Spoilt(_)) if retries + 1 < TRIES => {
                    queue.push((vec![places[index]], retries + 1));
                    Ok(())
                }
                outcome => conclude(self, places[index], outcome, retries),
            });
            self.sampler = sampler;
            outcome?;
        }
        Ok(times)
    }

    /// Records how a sample ended. Gives its time if it went well.
    fn conclude(
        &mut self,
        dataset: &DatasetPlan,
        race: &Race,
        cell: &Cell,
        slot: Slot,
        how: Sample,
        outcome: Result<Sample, SampleError>,
    ) -> Result<Option<u64>> {
        let figures = match outcome {
            Ok(figures) => figures,
            // A strategy that cannot run here only leaves its trial.
            Err(error)
                if slot.is_trial
                    && matches!(error.status(), Some(Status::Unsupported | Status::Skipped)) =>
            {
                self.refusal(&error)?
            }
            Err(error) if race.task.is_write() => {
                return self.end_users_of(dataset, cell.file, &error).map(|()| None);
            }
            Err(error) => return self.end(dataset, race, cell, &error).map(|()| None),
        };
        let time = figures.durable_ns.or(figures.total_ns);
        let warmups = self.ledger.history(&dataset.key_of(race, cell)).warmups;
        let is_blocks = race.task.scenario == Some(Scenario::Blocks);
        let sample = Sample {
            round: slot.round,
            burst: slot.burst,
            trial: slot.is_trial,
            warmup: slot.is_trial || warmups < self.plan.settings.warmup,
            retries: how.retries,
            strategy: how.strategy,
            block_reads: is_blocks
                .then_some((self.plan.settings.reads * race.task.processes) as u64),
            ..figures
        };
        self.record(dataset, race, cell, sample)?;
        Ok(time)
    }

    fn record(
        &mut self,
        dataset: &DatasetPlan,
        race: &Race,
        cell: &Cell,
        sample: Sample,
    ) -> Result<()> {
        let key = dataset.key_of(race, cell);
        self.ledger.record(Sample {
            attempt: self.ledger.history(&key).attempt,
            cell: key,
            profile: cell.profile.clone(),
            baseline: cell.baseline.clone(),
            tensor_count: Some(dataset.tensor_count),
            data_bytes: Some(dataset.bytes),
            machine: self.options.machine.to_owned(),
            ..sample
        })
    }

    /// The row that tells of `error`. An interruption ends the run instead.
    fn refusal(&self, error: &SampleError) -> Result<Sample> {
        // Results get published, and these folders tell of the user and mean nothing afterwards.
        let models = self
            .plan
            .datasets
            .iter()
            .filter_map(|it| it.checkpoint.as_ref()?.path.parent());
        let mut note = error.to_string();
        for folder in [self.scratch.path()]
            .into_iter()
            .chain(models.filter(|it| it.parent().is_some()))
        {
            note = note.replace(&format!("{}/", folder.display()), "");
        }
        Ok(Sample {
            status: error.status().ok_or(SampleError::Interrupted)?,
            note,
            ..Sample::default()
        })
    }

    /// Ends `cell` with a row that says why, unless it has ended.
    pub(super) fn end(
        &mut self,
        dataset: &DatasetPlan,
        race: &Race,
        cell: &Cell,
        error: &SampleError,
    ) -> Result<()> {
        let (key, mut sample) = (dataset.key_of(race, cell), self.refusal(error)?);
        if !self.ledger.is_live(&key) {
            return Ok(());
        }
        if sample.status == Status::Failed {
            let (data, contender) = (dataset.key.label(), cell.contender.label());
            self.progress
                .say(format!("failed: {contender} on {data}: {}", sample.note));
        }
        let history = self.ledger.history(&key);
        sample.round = history.last_round.map_or(0, |last| last + 1);
        sample.warmup = history.warmups < self.plan.settings.warmup;
        self.record(dataset, race, cell, sample)
    }

    /// Ends the write of `file`, and every cell that reads it.
    fn end_users_of(
        &mut self,
        dataset: &DatasetPlan,
        file: usize,
        error: &SampleError,
    ) -> Result<()> {
        for race in &dataset.races {
            for cell in race.cells.iter().filter(|cell| cell.file == file) {
                self.end(dataset, race, cell, error)?;
            }
        }
        Ok(())
    }
}
