//! The cells of one dataset whose files are on disk together: first all writes, then all reads.
//!
//! Each contender's last write sample leaves the file that all its readers share.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use super::kept::{Kept, slug};
use super::sweep::Run;
use super::{Loaded, Miss, Sampler, Store, Workload, Written, strategy};
use crate::model::Scenario;
use crate::plan::{Cell, DatasetPlan, Plan, is_timed};
use crate::results::{CellKey, GIB, Sample, join_notes};

pub(super) struct Wave<'a> {
    pub dataset: &'a DatasetPlan,
    pub workload: &'a Workload,
    pub sampler: Sampler,
    pub folder: &'a Path,
    pub kept: Option<&'a Kept>,
    pub cells: Vec<&'a Cell>,
    /// The folder of each write that has one.
    pub stores: BTreeMap<&'a CellKey, PathBuf>,
}

impl<'a> Wave<'a> {
    pub fn run(&mut self, run: &mut Run) -> Result<()> {
        self.write_all(run)?;
        self.read_all(run)?;
        for (write, store) in self
            .stores
            .iter()
            .filter(|(_, it)| it.starts_with(self.folder))
        {
            match self.kept.filter(|_| run.options.keep) {
                Some(kept) => kept.keep(store, &store_name(write))?,
                None => Store::remove(store)?,
            }
        }
        Ok(())
    }

    fn write_all(&mut self, run: &mut Run) -> Result<()> {
        let mut writes: BTreeSet<&CellKey> = self.cells.iter().map(|cell| &cell.write).collect();
        if run.options.reuse {
            for write in writes.clone() {
                match self.kept.and_then(|kept| kept.find(&store_name(write))) {
                    Some(store) => {
                        writes.remove(write);
                        self.stores.insert(write, store);
                    }
                    None => run
                        .progress
                        .say(format!("nothing is kept for {write}; writing it now")),
                }
            }
        }
        let timed = writes
            .iter()
            .copied()
            .filter(|write| is_timed(write, &self.cells));
        let timed: Vec<&CellKey> = timed.collect();
        for round in 0..run.plan.settings.rounds() {
            for write in self.due(run, &timed, round, |write| write) {
                self.write_sample(run, write, Some(round))?;
            }
        }
        // Files that only others read, and those whose samples an earlier run took.
        writes.retain(|write| !self.stores.contains_key(write));
        writes
            .into_iter()
            .try_for_each(|write| self.write_sample(run, write, None))
    }

    fn read_all(&self, run: &mut Run) -> Result<()> {
        for round in 0..run.plan.settings.rounds() {
            for cell in self.due(run, &self.cells, round, |cell| &cell.key) {
                match self.read_sample(run, cell, round) {
                    Ok(sample) => run.ledger.record(sample)?,
                    Err(miss) => run.record_miss(self.dataset, &[cell], miss)?,
                }
                run.progress.advance(self.dataset.sample_seconds(&cell.key));
            }
        }
        Ok(())
    }

    /// Starts a round: those of `items` that lack its sample, in seeded random order.
    fn due<T: Copy>(
        &self,
        run: &Run,
        items: &[T],
        round: u32,
        key: fn(T) -> &'a CellKey,
    ) -> Vec<T> {
        let settings = run.plan.settings;
        let label = self.dataset.key.dataset_label();
        let mut rng = ChaCha8Rng::seed_from_u64(settings.seed);
        rng.set_stream(u64::from(crc32fast::hash(label.as_bytes())) << 32 | u64::from(round));
        let mut due = items.to_vec();
        due.shuffle(&mut rng);
        due.retain(|&item| run.ledger.is_due(key(item), round));
        if let Some(&first) = due.first() {
            let task = key(first).scenario.map_or("writing", |_| "reading");
            run.progress
                .stage(&match round.checked_sub(settings.warmup) {
                    Some(timed) => {
                        format!("{label}: {task}, round {} of {}", timed + 1, settings.runs)
                    }
                    None => format!("{label}: {task}, warm-up"),
                });
        }
        due
    }

    /// Writes the file, and records that as the sample of `round` if there is one.
    fn write_sample(
        &mut self,
        run: &mut Run,
        write: &'a CellKey,
        round: Option<u32>,
    ) -> Result<()> {
        let mut readers = self.cells.clone();
        readers.retain(|cell| cell.write == *write && run.ledger.next_round(&cell.key).is_some());
        if readers.is_empty() {
            return Ok(());
        }
        run.progress.step(&write.to_string());
        let plan = run.plan;
        let strategy = match round {
            Some(_) => self.strategy(run, write, |wave, name| {
                Ok(wave.write(plan, write, Some(name))?.durable_ns)
            }),
            None => Ok(run.ledger.strategy(write).map(str::to_owned)),
        };
        let outcome =
            strategy.and_then(|name| Ok((self.write(plan, write, name.as_deref())?, name)));
        run.progress.advance(self.dataset.sample_seconds(write));
        match outcome {
            Ok((written, strategy)) => {
                self.stores
                    .insert(write, self.folder.join(store_name(write)));
                let Some(round) = round else {
                    return Ok(());
                };
                let mut sample = run.sample(self.dataset, write, round).with_write(written);
                sample.strategy = strategy.unwrap_or_default();
                run.ledger.record(sample)
            }
            Err(miss) => {
                self.stores.remove(write);
                let miss = miss.map(|reason| format!("writing with {}: {reason}", write.format));
                run.record_miss(self.dataset, &readers, miss)
            }
        }
    }

    fn read_sample(&self, run: &mut Run, cell: &Cell, round: u32) -> Result<Sample, Miss> {
        let (plan, key) = (run.plan, &cell.key);
        run.progress.step(&key.to_string());
        let trial =
            |wave: &Self, name: &str| Ok(wave.read(plan, cell, Some(name))?.measurement.total_ns);
        let strategy = self.strategy(run, key, trial)?;
        let loaded = self.read(plan, cell, strategy.as_deref())?;
        let is_blocks = key.scenario == Some(Scenario::Blocks);
        let is_kept = !self.stores[&cell.write].starts_with(self.folder);
        let kept_note = is_kept.then_some("read a file that an earlier run kept");
        let sample = Sample {
            note: join_notes([self.workload.note(key), kept_note]),
            strategy: strategy.unwrap_or_default(),
            block_reads: is_blocks.then_some(plan.settings.reads as u64),
            ..run.sample(self.dataset, key, round)
        };
        Ok(sample.with_read(loaded, self.workload.expected(key).bytes))
    }

    /// The strategy for all samples of `key`, which is chosen before the first of them.
    fn strategy(
        &self,
        run: &mut Run,
        key: &CellKey,
        trial: impl Fn(&Self, &str) -> Result<u64, Miss>,
    ) -> Result<Option<String>, Miss> {
        if let Some(name) = run.ledger.strategy(key) {
            return Ok(Some(name.to_owned()));
        }
        // Large writes take the longest, and the disk bounds every way of doing them.
        let is_long = key.scenario.is_none() && self.dataset.bytes > GIB;
        let passes = run.plan.settings.runs.min(if is_long { 2 } else { 3 });
        let contender = &run.plan.roster[&key.format].contender;
        strategy::quickest(contender, key, passes, |name| {
            run.progress.step(&format!("{key}: trying {name}"));
            run.progress.advance(self.dataset.sample_seconds(key));
            trial(self, name)
        })
    }

    fn write(&self, plan: &Plan, write: &CellKey, strategy: Option<&str>) -> Result<Written, Miss> {
        let path = file_in(&self.folder.join(store_name(write)), plan, write);
        let job = self.workload.job(write, &path, strategy);
        self.sampler.write(&plan.roster[&write.format].worker, &job)
    }

    fn read(&self, plan: &Plan, cell: &Cell, strategy: Option<&str>) -> Result<Loaded, Miss> {
        let key = &cell.key;
        let path = file_in(&self.stores[&cell.write], plan, &cell.write);
        let (job, expected) = (
            self.workload.job(key, &path, strategy),
            self.workload.expected(key),
        );
        let worker = &plan.roster[&key.format].worker;
        self.sampler
            .read(worker, &job, key.cache.unwrap_or_default(), expected)
    }
}

/// Differs between all writes of a dataset.
fn store_name(write: &CellKey) -> String {
    let chunk = write
        .chunk_kb
        .map(|size| format!("+{size}k"))
        .unwrap_or_default();
    let backend = write
        .backend
        .map(|backend| format!("+{backend}+{}", slug(&write.device)));
    format!("{}{chunk}{}", write.format, backend.unwrap_or_default())
}

fn file_in(store: &Path, plan: &Plan, write: &CellKey) -> PathBuf {
    store
        .join("data")
        .with_extension(slug(&plan.roster[&write.format].contender.extension))
}
