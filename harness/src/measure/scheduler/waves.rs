//! What lies on the disk under test together.
//!
//! Small datasets share a wave, so that the time can go to whichever of their races needs it. A
//! dataset whose files do not fit takes several waves, and its baselines run in each.

use std::collections::BTreeSet;

use anyhow::Result;

use super::Scheduler;
use super::budget::{Cost, Share};
use super::race::OpenRace;
use crate::model::GIB;
use crate::plan::{Capacity, DatasetPlan};
use crate::stats::Need;

/// Datasets share a wave only up to this much, since their warm files stay in memory.
const SHARED_WAVE_BYTES: u64 = 4 * GIB;

/// A dataset that the sampler has opened.
struct OpenDataset {
    index: usize,
    /// The user's own file and the reused ones, which take no room and are never written.
    present: BTreeSet<usize>,
}

impl Scheduler<'_> {
    /// Takes every round that the plan still needs, and that there is time for.
    pub fn run(mut self) -> Result<()> {
        let left = (0..self.plan.datasets.len()).filter(|&it| self.is_unfinished(it));
        let mut left = &Vec::from_iter(left)[..];
        while !left.is_empty() {
            let capacity = self.sampler.capacity();
            let (now, later) = left.split_at(self.sharing_a_wave(left, capacity));
            left = later;
            let [own, later] =
                [now, later].map(|it| Cost::of(it.iter().map(|&it| self.dataset(it))));
            let owed_rounds = self.owed_rounds();
            self.pace.owed = own.seconds(owed_rounds);
            self.pace.owed_later = later.seconds(owed_rounds);
            let rounds = self.plan.settings.warmup as usize + self.rule.least_rounds();
            let share = self.deadline.map(|end| Share {
                now: self.now(),
                end,
                own,
                later,
                rounds: [owed_rounds, rounds as f64],
                part: None,
            });

            let mut datasets = Vec::new();
            for &index in now {
                datasets.extend(self.open(index, capacity)?);
            }
            if let [dataset] = &datasets[..] {
                self.run_in_waves(dataset, capacity, share)?;
            } else {
                let whole = datasets.iter().map(|it| (it, self.files_in_use(it.index)));
                self.run_wave(&Vec::from_iter(whole), share)?;
            }
            (datasets.iter()).try_for_each(|it| self.sampler.close(it.index))?;
        }
        Ok(())
    }

    /// Whether the samples of a resumed run leave any race of the dataset something to do.
    fn is_unfinished(&self, index: usize) -> bool {
        let dataset = self.dataset(index);
        dataset.races.iter().any(|race| {
            let mut race = OpenRace::new(index, dataset, race, (0..race.cells.len()).collect());
            race.judge(&self.log, self.policy, self.rule);
            // Files that were reused, or that nobody can read, have no write samples and need none.
            let is_unwritten = race.race.task.is_write() && race.rounds_taken(&self.log) == 0;
            race.need() > Need::Nothing && !is_unwritten
        })
    }

    /// How many of `datasets`, from the first, make up the next wave.
    fn sharing_a_wave(&self, datasets: &[usize], capacity: Capacity) -> usize {
        let (mut bytes, mut memory) = (0, 0);
        let fitting = datasets.iter().take_while(|&&index| {
            let dataset = self.dataset(index);
            bytes += dataset.scratch_bytes().max(dataset.bytes);
            memory = dataset.most_memory_bytes().max(memory);
            let spare_memory = capacity.memory.unwrap_or(0).saturating_sub(memory) / 2;
            let room = capacity.scratch_bytes(memory).min(spare_memory);
            bytes <= room.min(SHARED_WAVE_BYTES)
        });
        // Without a budget there is nothing to share out.
        self.deadline.map_or(0, |_| fitting.count()).max(1)
    }

    /// Ends the cells that cannot run, and makes the dataset ready if any are left.
    fn open(&mut self, index: usize, capacity: Capacity) -> Result<Option<OpenDataset>> {
        let dataset = self.dataset(index);
        for race in &dataset.races {
            for cell in &race.cells {
                let history = self.log.history(&dataset.key_of(race, cell));
                let obstacle = match race.task.is_write() {
                    true => cell.obstacle.clone(),
                    false if history.last_round.is_some() => None,
                    false => dataset.obstacle(race, cell, capacity),
                };
                (obstacle.iter()).try_for_each(|error| self.log.end(dataset, race, cell, error))?;
            }
        }
        let files = self.files_in_use(index);
        if files.is_empty() {
            return Ok(None);
        }
        self.announce(&format!("{}: preparing the data", dataset.key.label()));
        let began = self.now();
        let present = self.sampler.open(index, &files, &mut self.log)?;
        (self.pace).learn(dataset.setup_seconds(), self.seconds_since(began));
        Ok(present.map(|present| OpenDataset { index, present }))
    }

    /// The files that a live cell reads, and those that its contender's timed write makes.
    fn files_in_use(&self, index: usize) -> BTreeSet<usize> {
        let dataset = self.dataset(index);
        let live =
            (dataset.reads()).filter(|(race, it)| self.log.is_live(&dataset.key_of(race, it)));
        let (mut files, readers): (BTreeSet<_>, BTreeSet<_>) =
            live.map(|(_, cell)| (cell.file, &cell.contender)).unzip();
        let writes = dataset.races.iter().filter(|race| race.task.is_write());
        let writes = writes.flat_map(|race| &race.cells);
        let writes = writes.filter(|it| readers.contains(&it.contender));
        files.extend(writes.map(|it| it.file));
        files
    }

    /// Runs one dataset in as few and as even waves as the disk allows.
    fn run_in_waves(
        &mut self,
        open: &OpenDataset,
        capacity: Capacity,
        share: Option<Share>,
    ) -> Result<()> {
        let dataset = self.dataset(open.index);
        let room = dataset.files_that_fit(capacity);
        let (present, mut waiting): (Vec<usize>, Vec<usize>) =
            (self.files_in_use(open.index).into_iter()).partition(|it| open.present.contains(it));
        if self.plan.is_gate && waiting.len() > room {
            let waves = in_pairs(dataset, &waiting, room);
            for (done, wave) in waves.iter().enumerate() {
                let files = present.iter().chain(wave).copied().collect();
                let share = share.map(|it| it.first_of(waves.len() - done, self.now()));
                self.run_wave(&[(open, files)], share)?;
                (wave.iter()).try_for_each(|&file| self.sampler.put_away(open.index, file))?;
            }
            return Ok(());
        }
        let mut staying = Vec::new();
        if waiting.len() > room {
            let cells = dataset.races.iter().flat_map(|race| &race.cells);
            let baselines = cells.filter(|cell| cell.contender.label() == cell.baseline);
            let baselines = BTreeSet::from_iter(baselines.map(|cell| cell.file));
            let shared = baselines.into_iter().filter(|it| waiting.contains(it));
            staying.extend(shared.take(room - 1));
            waiting.retain(|file| !staying.contains(file));
            if room == 1 {
                self.log.observer.say(format!(
                    "the disk has room for one file of {} at a time, so contenders with files of \
                     their own get times but no verdicts, whatever the budget",
                    dataset.key.label()
                ));
            }
        }
        loop {
            let waves = waiting.len().div_ceil(room - staying.len()).max(1);
            let entering = Vec::from_iter(waiting.drain(..waiting.len().div_ceil(waves)));
            let files = present.iter().chain(&staying).chain(&entering);
            let share = share.map(|it| it.first_of(waves, self.now()));
            let leaders = self.run_wave(&[(open, files.copied().collect())], share)?;
            if waiting.is_empty() {
                return Ok(());
            }
            // A leader stays too while there is room, so that later cells can be ranked against it.
            for file in entering {
                if leaders.contains(&file) && staying.len() < room / 2 {
                    staying.push(file);
                } else {
                    self.sampler.put_away(open.index, file)?;
                }
            }
        }
    }

    /// Races the cells of each dataset whose files are given. Gives the files of the leaders.
    fn run_wave(
        &mut self,
        datasets: &[(&OpenDataset, BTreeSet<usize>)],
        share: Option<Share>,
    ) -> Result<BTreeSet<usize>> {
        let mut races = Vec::new();
        for (open, files) in datasets {
            let dataset = self.dataset(open.index);
            for race in &dataset.races {
                let takes_part = |&cell: &usize| {
                    let file = &race.cells[cell].file;
                    files.contains(file) && !(race.task.is_write() && open.present.contains(file))
                };
                let members = (0..race.cells.len()).filter(takes_part).collect();
                races.push(OpenRace::new(open.index, dataset, race, members));
            }
        }
        self.run_races(&mut races, share)?;
        let leaders =
            (races.iter()).flat_map(|it| it.leaders.iter().map(|&cell| it.race.cells[cell].file));
        Ok(leaders.collect())
    }
}

/// A gate's `waiting` files in waves, such that each cell meets its own baseline in one of them.
fn in_pairs(dataset: &DatasetPlan, waiting: &[usize], room: usize) -> Vec<BTreeSet<usize>> {
    let mut pairs = BTreeSet::new();
    for race in &dataset.races {
        for cell in &race.cells {
            let baseline = race
                .cells
                .iter()
                .find(|it| it.contender.label() == cell.baseline);
            let files = baseline.into_iter().chain([cell]).map(|it| it.file);
            pairs.insert(BTreeSet::from_iter(files.filter(|it| waiting.contains(it))));
        }
    }
    let is_covered = |pair: &BTreeSet<_>| pairs.iter().any(|it| it != pair && it.is_superset(pair));
    let mut waves: Vec<BTreeSet<usize>> = Vec::new();
    for pair in pairs.iter().filter(|pair| !is_covered(pair)) {
        match waves.last_mut() {
            Some(wave) if wave.union(pair).count() <= room => wave.extend(pair),
            _ => waves.push(pair.clone()),
        }
    }
    waves
}
