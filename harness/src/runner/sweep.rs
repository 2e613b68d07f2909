//! Running a plan, one dataset after another.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::kept::{Kept, slug};
use super::ledger::Ledger;
use super::progress::Progress;
use super::wave::Wave;
use super::{Miss, Sampler, Scratch, Store, Workload, interrupt};
use crate::model::Status;
use crate::plan::estimate::Room;
use crate::plan::{Cell, DatasetPlan, Plan};
use crate::platform::host;
use crate::results::{CellKey, Sample, SampleLog};

#[derive(Clone, Copy, Debug)]
pub struct Options<'a> {
    /// Move the written files out of the scratch folder instead of deleting them.
    pub keep: bool,
    /// Read kept files instead of writing new ones.
    pub reuse: bool,
    /// Instead of the limit that suits each dataset.
    pub timeout: Option<Duration>,
    /// For the `Machine` column.
    pub machine: &'a str,
}

/// Takes the samples of `plan` that `log` lacks. Ctrl-C gives the error [`Miss::Interrupted`].
pub fn run(plan: &Plan, scratch: &Scratch, log: &mut SampleLog, options: Options) -> Result<()> {
    let mut run = Run {
        plan,
        options,
        scratch,
        ledger: Ledger::new(log, plan.settings.rounds()),
        progress: Progress::new(0.0),
    };
    for (index, dataset) in plan.datasets.iter().enumerate() {
        interrupt::check()?;
        let room = Room::under(scratch.path());
        let seconds = |dataset| {
            let mut cells = run.open_cells(dataset);
            cells.retain(|cell| plan.obstacle(dataset, cell, room).is_none());
            plan.seconds(dataset, &cells)
        };
        let left = plan.datasets[index..].iter().map(seconds).sum();
        run.progress.set_left(left);

        for cell in run.open_cells(dataset) {
            if let Some(miss) = plan.obstacle(dataset, cell, room) {
                run.record_miss(dataset, &[cell], miss)?;
            }
        }
        let folder = scratch.path().join(index.to_string());
        run.measure(dataset, &folder)?;
        Store::remove(&folder)?;
    }
    Ok(())
}

impl Room {
    /// What is free now, with `folder` as the scratch folder.
    pub fn under(folder: &Path) -> Self {
        Self {
            memory: host::memory().map(|memory| memory.available),
            disk: folder.ancestors().find_map(host::free_disk),
        }
    }
}

pub(super) struct Run<'a> {
    pub plan: &'a Plan,
    pub options: Options<'a>,
    pub scratch: &'a Scratch,
    pub ledger: Ledger<'a>,
    pub progress: Progress,
}

impl Run<'_> {
    fn open_cells<'d>(&self, dataset: &'d DatasetPlan) -> Vec<&'d Cell> {
        dataset
            .cells
            .iter()
            .filter(|cell| self.ledger.next_round(&cell.key).is_some())
            .collect()
    }

    fn measure(&mut self, dataset: &DatasetPlan, folder: &Path) -> Result<()> {
        let cells = self.open_cells(dataset);
        if cells.is_empty() {
            return Ok(());
        }
        let (workload, kept) = match self.generate(dataset, &cells, folder) {
            Ok(prepared) => prepared,
            Err(miss) => {
                // On a full disk, there has to be room for the rows that say so.
                Store::remove(folder).ok();
                return self.record_miss(dataset, &cells, miss);
            }
        };
        let mut sampler = Sampler::new(dataset.bytes);
        sampler.timeout = self.options.timeout.unwrap_or(sampler.timeout);

        // In the plan's order, and not the names', so that `raw` is in the first wave.
        let mut writes: Vec<&CellKey> = Vec::new();
        for cell in &cells {
            if !writes.contains(&&cell.write) {
                writes.push(&cell.write);
            }
        }
        let size = wave_size(writes.len(), dataset.store_bytes(), host::free_disk(folder));
        let stores = folder.join("stores");
        for writes in writes.chunks(size) {
            let cells = cells
                .iter()
                .copied()
                .filter(|cell| writes.contains(&&cell.write));
            let mut wave = Wave {
                dataset,
                workload: &workload,
                sampler,
                folder: &stores,
                kept: kept.as_ref(),
                cells: cells.collect(),
                stores: BTreeMap::new(),
            };
            wave.run(self)?;
        }
        Ok(())
    }

    fn generate(
        &mut self,
        dataset: &DatasetPlan,
        cells: &[&Cell],
        folder: &Path,
    ) -> Result<(Workload, Option<Kept>), Miss> {
        let label = dataset.key.dataset_label();
        self.progress.stage(&format!("{label}: preparing the data"));
        let scenarios = cells.iter().filter_map(|cell| cell.key.scenario).collect();
        let workload = Workload::generate(&dataset.spec, self.plan.settings, scenarios, folder)?;
        self.progress.advance(dataset.generation_seconds());
        let Options { keep, reuse, .. } = self.options;
        if !keep && !reuse {
            return Ok((workload, None));
        }
        let name = format!("{}-{:08x}", slug(&label), workload.fingerprint());
        let waiting = || {
            self.progress
                .say(format!("waiting for another run that uses {name}"))
        };
        let kept = Kept::open(self.scratch.parent(), &name, keep, waiting)?;
        Ok((workload, kept))
    }

    /// A row for `key`, with nothing measured yet.
    pub fn sample(&self, dataset: &DatasetPlan, key: &CellKey, round: u32) -> Sample {
        let entry = &self.plan.roster[&key.format];
        Sample {
            round,
            warmup: round < self.plan.settings.warmup,
            library: entry.library(),
            file_of: entry.contender.file_of.clone().unwrap_or_default(),
            tensor_count: Some(dataset.tensor_count),
            data_bytes: Some(dataset.bytes),
            machine: self.options.machine.to_owned(),
            ..Sample::of(key.clone())
        }
    }

    /// Ends those of `cells` that are open. An interruption ends the run instead.
    pub fn record_miss(
        &mut self,
        dataset: &DatasetPlan,
        cells: &[&Cell],
        miss: Miss,
    ) -> Result<()> {
        let status = miss.status().ok_or(Miss::Interrupted)?;
        // Results get published, and this folder tells of the user and means nothing afterwards.
        let scratch = format!("{}/", self.scratch.path().display());
        let note = miss.to_string().replace(&scratch, "");
        for cell in cells {
            let Some(round) = self.ledger.next_round(&cell.key) else {
                continue;
            };
            if status == Status::Failed {
                let (data, contender) = (cell.key.dataset_label(), cell.key.contender_label());
                self.progress
                    .say(format!("failed: {contender} on {data}: {note}"));
            }
            self.ledger.record(Sample {
                status,
                note: note.clone(),
                ..self.sample(dataset, &cell.key, round)
            })?;
        }
        Ok(())
    }
}

/// How many stores to have on disk at once: all if they fit, so that all contenders interleave,
/// and otherwise equal parts. A nearly full disk is slow, so a quarter stays free.
pub fn wave_size(stores: usize, store_bytes: u64, free: Option<u64>) -> usize {
    let fitting = free
        .map_or(u64::MAX, |free| free / 4 * 3 / store_bytes.max(1))
        .max(1);
    let waves = (stores as u64).div_ceil(fitting).max(1);
    stores.div_ceil(waves as usize).max(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waves_are_as_few_and_as_even_as_the_disk_allows() {
        let sizes =
            [None, Some(4000), Some(1200), Some(400), Some(0)].map(|free| wave_size(10, 100, free));
        assert_eq!(sizes, [10, 10, 5, 3, 1]);
    }
}
