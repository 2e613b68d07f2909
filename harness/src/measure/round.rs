//! One round of a race: one sample of each open cell, in seeded random order.

use std::collections::{BTreeSet, HashSet};
use std::time::Instant;

use anyhow::Result;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use super::Run;
use super::budget::Share;
use super::burst::{Forecast, Turn};
use super::files::Stage;
use super::race::OpenRace;
use crate::model::{Cache, Sample, SampleError, Task};
use crate::plan::DatasetPlan;
use crate::platform::{host, page_reporting};

/// Some systems reclaim idle cache now and then, which spoils one sample and not its cell.
pub(super) const TRIES: u32 = 5;
/// More processes than this at once would run into the user's limits.
const MOST_PROCESSES: usize = 48;
/// A cell of the race, with the strategy that it is to take.
type Entry = (usize, Option<String>);

/// Where in a race some samples belong.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub round: u32,
    pub burst: u32,
    pub is_trial: bool,
}

impl Run<'_> {
    pub(super) fn take_round(
        &mut self,
        stage: &mut Stage,
        race: &mut OpenRace,
        share: Option<Share>,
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
            self.choose_strategy(stage, race, cell, share)?;
        }
        cells.retain(|&cell| self.ledger.is_live(&race.keys[cell]));
        let sampling = Instant::now();
        if task.is_write() {
            stage.free_places(cells.iter().map(|&cell| race.race.cells[cell].file));
        }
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
        // A round that had to warm its files says little about the next.
        race.sample_seconds = match race.spent_seconds > 0.0 {
            true => each.min(1.25 * race.sample_seconds),
            false => each,
        };
        race.spent_seconds += began.elapsed().as_secs_f64();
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

    pub(super) fn rng(&self, dataset: &DatasetPlan, task: Task, round: u32) -> ChaCha8Rng {
        let race = format!("{}, {}", dataset.key.label(), task.label());
        let mut rng = ChaCha8Rng::seed_from_u64(self.plan.settings.seed);
        rng.set_stream(u64::from(crc32fast::hash(race.as_bytes())) << 32 | u64::from(round));
        rng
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
    pub(super) fn fit_together(&self, stage: &Stage, race: &OpenRace, cells: &[usize]) -> bool {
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

    fn forecast(&self, race: &OpenRace, cell: usize) -> Forecast {
        let history = |cell: usize| self.ledger.history(&race.keys[cell]);
        // To spare only the quick cells of a round would widen their lead.
        let fits = |cell| history(cell).quickest <= Some(page_reporting::LONGEST_WORK);
        let all_fit = race.wanted().into_iter().all(fits);
        Forecast {
            allocation: history(cell).allocation,
            gap: history(cell).quickest.filter(|_| all_fit),
        }
    }

    /// Takes and records one sample of each entry. Gives the times of those that went well.
    pub(super) fn take(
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
            forecast: run.forecast(race, *cell),
            write_strategy: (dataset.files[race.race.cells[*cell].file].writer.as_ref())
                .and_then(|it| {
                    it.entry
                        .contender
                        .strategies_for(None, task.cache, task.storage)
                        .into_iter()
                        .next()
                })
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
                    forecast,
                    ..
                } = first;
                let (outcome, retries) =
                    self.write(stage, cell.file, strategy.as_deref(), *forecast);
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
}
