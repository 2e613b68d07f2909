//! What lies on the disk under test together.
//!
//! Small datasets share a wave, so that the time can go to whichever of their races needs it. A
//! dataset whose files do not fit takes several waves, and its baselines run in each.

use std::collections::BTreeSet;
use std::time::Instant;

use anyhow::Result;

use super::Run;
use super::budget::{Cost, Share};
use super::files::Stage;
use super::kept::Kept;
use super::listing::remove_folder;
use super::race::OpenRace;
use super::workload::Workload;
use super::write::blame_full_disk;
use crate::client::check_interrupt;
use crate::model::{GIB, SampleError};
use crate::plan::{Capacity, DatasetPlan};
use crate::stats::Need;
use crate::text::slug;

/// Datasets share a wave only up to this much, since their warm files stay in memory.
const SHARED_WAVE_BYTES: u64 = 4 * GIB;

impl<'a> Run<'a> {
    pub(super) fn measure_all(&mut self) -> Result<()> {
        let mut left = Vec::from_iter(self.plan.datasets.iter().enumerate());
        left.retain(|(_, dataset)| self.is_unfinished(dataset));
        let mut left = &left[..];
        while !left.is_empty() {
            check_interrupt()?;
            let capacity = Capacity::under(self.scratch.path(), self.options.disk_limit);
            let (now, later) = left.split_at(self.sharing_a_wave(left, capacity));
            left = later;
            let [own, later] = [now, later].map(|it| Cost::of(it.iter().map(|it| it.1)));
            self.progress
                .expect_later(later.seconds(self.owed_rounds()));
            self.progress.expect(own.seconds(self.owed_rounds()));
            let rounds = self.plan.settings.warmup as usize + self.options.rule.least_rounds();
            let share = self.options.deadline.map(|end| Share {
                now: Instant::now(),
                end,
                own,
                later,
                rounds: [self.owed_rounds(), rounds as f64],
                part: None,
            });

            let mut stages = Vec::new();
            for &(index, dataset) in now {
                stages.extend(self.prepare(index, dataset, capacity)?);
            }
            match &mut stages[..] {
                [stage] => self.run_in_waves(stage, capacity, share)?,
                stages => {
                    let files =
                        Vec::from_iter(stages.iter().map(|it| self.files_in_use(it.dataset)));
                    self.run_wave(stages, &files, share)?;
                }
            }
            for mut stage in stages {
                for file in 0..stage.dataset.files.len() {
                    stage.put_away(file, self.options.keep)?;
                }
                remove_folder(&stage.folder)?;
            }
        }
        Ok(())
    }

    /// Whether an earlier sitting has left any race of `dataset` something to do.
    fn is_unfinished(&self, dataset: &DatasetPlan) -> bool {
        dataset.races.iter().any(|race| {
            let mut race = OpenRace::new(0, dataset, race, (0..race.cells.len()).collect());
            race.judge(&self.ledger, self.policy, self.options.rule);
            // Files that were reused, or that nobody can read, have no write samples and need none.
            let is_unwritten = race.race.task.is_write() && race.rounds_taken(&self.ledger) == 0;
            race.need() > Need::Nothing && !is_unwritten
        })
    }

    /// How many of `datasets`, from the first, make up the next wave.
    fn sharing_a_wave(&self, datasets: &[(usize, &DatasetPlan)], capacity: Capacity) -> usize {
        let (mut bytes, mut memory) = (0, 0);
        let fitting = datasets.iter().take_while(|(_, dataset)| {
            bytes += dataset.scratch_bytes().max(dataset.bytes);
            memory = dataset.most_memory_bytes().max(memory);
            let spare_memory = capacity.memory.unwrap_or(0).saturating_sub(memory) / 2;
            bytes
                <= capacity
                    .scratch_bytes(memory)
                    .min(spare_memory)
                    .min(SHARED_WAVE_BYTES)
        });
        // Without a budget there is nothing to share out.
        self.options.deadline.map_or(0, |_| fitting.count()).max(1)
    }

    /// Ends the cells that cannot run, and makes the dataset ready if any are left.
    fn prepare(
        &mut self,
        index: usize,
        dataset: &'a DatasetPlan,
        capacity: Capacity,
    ) -> Result<Option<Stage<'a>>> {
        for (race, cell) in dataset.reads() {
            let has_begun = self
                .ledger
                .history(&dataset.key_of(race, cell))
                .last_round
                .is_some();
            if let Some(error) = dataset
                .obstacle(race, cell, capacity)
                .filter(|_| !has_begun)
            {
                self.end(dataset, race, cell, &error)?;
            }
        }
        for race in dataset.races.iter().filter(|race| race.task.is_write()) {
            for cell in &race.cells {
                (cell.obstacle.iter())
                    .try_for_each(|error| self.end(dataset, race, cell, error))?;
            }
        }
        if self.files_in_use(dataset).is_empty() {
            return Ok(None);
        }
        let (label, began) = (dataset.key.label(), Instant::now());
        self.progress
            .announce(&format!("{label}: preparing the data"));
        let folder = self.scratch.path().join(index.to_string());
        let workload = Workload::prepare(dataset, &self.plan.settings, &folder);
        check_interrupt()?;
        self.progress
            .learn(dataset.setup_seconds(), began.elapsed());
        let workload = match workload {
            Ok(workload) => workload,
            Err(error) => {
                let error = blame_full_disk(SampleError::Failed(format!("{error:#}")), &folder);
                // On a full disk, there has to be room for the rows that say so.
                remove_folder(&folder).ok();
                let mut cells = dataset.reads();
                cells.try_for_each(|(race, cell)| self.end(dataset, race, cell, &error))?;
                return Ok(None);
            }
        };
        let name = format!("{}-{:08x}", slug(&label), workload.fingerprint);
        let mut stage = Stage::new(dataset, workload, folder, self.options.timeout);
        stage.prefix = self.scratch.prefix.as_ref();
        if (self.options.keep || self.options.reuse) && dataset.needs_spool() {
            let waiting = || {
                self.progress
                    .say(format!("waiting for another run that uses {name}"))
            };
            stage.kept = Kept::open(self.scratch.parent(), &name, self.options.keep, waiting)?;
        }
        for file in self
            .files_in_use(dataset)
            .into_iter()
            .filter(|_| self.options.reuse)
        {
            let plan = &dataset.files[file];
            if plan.writer.is_some() && !stage.reuse(file)? {
                let name = &plan.name;
                self.progress.say(format!(
                    "nothing is kept for {name} on {label}; writing it now"
                ));
            }
        }
        Ok(Some(stage))
    }

    /// The files that a live cell reads, and those that its contender's timed write makes.
    fn files_in_use(&self, dataset: &DatasetPlan) -> BTreeSet<usize> {
        let live = dataset
            .reads()
            .filter(|(race, it)| self.ledger.is_live(&dataset.key_of(race, it)));
        let (mut files, readers): (BTreeSet<_>, BTreeSet<_>) =
            live.map(|(_, cell)| (cell.file, &cell.contender)).unzip();
        let writes = dataset.races.iter().filter(|race| race.task.is_write());
        let writes = writes.flat_map(|race| &race.cells);
        files.extend(
            writes
                .filter(|it| readers.contains(&it.contender))
                .map(|it| it.file),
        );
        files
    }

    /// Runs one dataset in as few and as even waves as the disk allows.
    fn run_in_waves(
        &mut self,
        stage: &mut Stage<'a>,
        capacity: Capacity,
        share: Option<Share>,
    ) -> Result<()> {
        let dataset = stage.dataset;
        let room = dataset.files_that_fit(capacity);
        // The user's own file and the reused ones take no room.
        let (mut waiting, present): (Vec<usize>, Vec<usize>) =
            (self.files_in_use(dataset).into_iter())
                .partition(|file| !stage.files.contains_key(file));
        if self.plan.is_gate && waiting.len() > room {
            let waves = in_pairs(dataset, &waiting, room);
            for (done, wave) in waves.iter().enumerate() {
                let files = present.iter().chain(wave).copied().collect();
                let share = share.map(|it| it.first_of(waves.len() - done));
                self.run_wave(std::slice::from_mut(stage), &[files], share)?;
                (wave.iter()).try_for_each(|&file| stage.put_away(file, self.options.keep))?;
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
                self.progress.say(format!(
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
            let share = share.map(|it| it.first_of(waves));
            let files = [files.copied().collect()];
            let leaders = self.run_wave(std::slice::from_mut(stage), &files, share)?;
            if waiting.is_empty() {
                return Ok(());
            }
            // A leader stays too while there is room, so that later cells can be ranked against it.
            for file in entering {
                if leaders.contains(&file) && staying.len() < room / 2 {
                    staying.push(file);
                } else {
                    stage.put_away(file, self.options.keep)?;
                }
            }
        }
    }

    /// Races the cells of each stage whose files are given. Gives the files of the leaders.
    fn run_wave(
        &mut self,
        stages: &mut [Stage<'a>],
        files: &[BTreeSet<usize>],
        share: Option<Share>,
    ) -> Result<BTreeSet<usize>> {
        let mut races = Vec::new();
        for (index, (stage, files)) in stages.iter().zip(files).enumerate() {
            for race in &stage.dataset.races {
                let takes_part = |&cell: &usize| {
                    let file = race.cells[cell].file;
                    let is_reused = stage.files.get(&file).is_some_and(|it| it.is_reused);
                    files.contains(&file) && !(race.task.is_write() && is_reused)
                };
                let members = (0..race.cells.len()).filter(takes_part).collect();
                races.push(OpenRace::new(index, stage.dataset, race, members));
            }
        }
        self.run_races(stages, &mut races, share)?;
        let leaders = races
            .iter()
            .flat_map(|it| it.leaders.iter().map(|&cell| it.race.cells[cell].file));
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
