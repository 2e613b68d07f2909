//! Rough costs, for dry runs, the progress bar, and telling what fits. No result depends on them.

use std::collections::BTreeSet;

use super::{Cell, DatasetPlan, Plan, is_timed};
use crate::model::Scenario;
use crate::results::{CellKey, GIB, MIB};
use crate::runner::Miss;
use crate::text;

impl DatasetPlan {
    /// What a sample needs: the file in the page cache or the source data, and a copy.
    pub fn memory_bytes(&self, cell: &Cell) -> u64 {
        let copy = match cell.key.scenario {
            Some(Scenario::Blocks) => self.bytes.max(self.block_bytes),
            _ => self.bytes,
        };
        self.bytes + copy + self.tensor_count * 1024 + 64 * MIB
    }

    /// The most that a store is likely to take, with several small files for each tensor.
    pub fn store_bytes(&self) -> u64 {
        self.bytes + self.bytes / 50 + self.tensor_count * (16 << 10)
    }

    /// The least disk that it can run in: the spool and one store.
    pub fn least_disk_bytes(&self) -> u64 {
        2 * self.bytes + self.tensor_count * 256
    }

    pub fn generation_seconds(&self) -> f64 {
        gib(self.bytes) * 2.0 + self.tensor_count as f64 * 1e-5
    }

    /// The time of one write or read, with all that surrounds the timer.
    pub fn sample_seconds(&self, key: &CellKey) -> f64 {
        let per_gib = match key.scenario {
            None => 2.2 + compression_seconds_per_gib(&key.format),
            Some(Scenario::Selective) => 0.6,
            Some(_) => 1.1,
        };
        // Python imports its libraries for each sample, and moves the bytes on one core.
        let (start, slowness) = match key.backend {
            Some(_) => (1.5, 1.5),
            None => (0.04, 1.0),
        };
        start + gib(self.bytes) * per_gib * slowness + self.tensor_count as f64 * 2e-5
    }
}

/// High zstd levels are a hundred times slower than anything else, so they cannot be ignored.
fn compression_seconds_per_gib(contender: &str) -> f64 {
    match contender
        .split_once("zstd")
        .map(|(_, level)| level.parse().unwrap_or(3))
    {
        None => 0.0,
        Some(..=9) => 1.0,
        Some(10..=15) => 12.0,
        Some(16..) => 170.0,
    }
}

fn gib(bytes: u64) -> f64 {
    bytes as f64 / GIB as f64
}

/// What this machine has to offer. `None` where it does not say.
#[derive(Clone, Copy, Debug, Default)]
pub struct Room {
    pub memory: Option<u64>,
    pub disk: Option<u64>,
}

impl Plan {
    /// Why `cell` cannot run, if that is known without trying.
    pub fn obstacle(&self, dataset: &DatasetPlan, cell: &Cell, room: Room) -> Option<Miss> {
        let reader = &self.roster[&cell.key.format].contender;
        let writer = &self.roster[&cell.write.format].contender;
        if let Some(reason) = reader.unavailable.as_ref().or(writer.unavailable.as_ref()) {
            return Some(Miss::Skipped(reason.clone()));
        }
        if let Some(scenario) = cell.key.scenario.filter(|&it| !reader.supports(it)) {
            return Some(Miss::Unsupported(match scenario {
                Scenario::ZeroCopy => "the library gives no views of this file".into(),
                Scenario::Blocks => "the library reads no row ranges from this file".into(),
                _ => format!("the contender does not offer `{scenario}`"),
            }));
        }
        let lacks = |what, needed: u64, free: Option<u64>| {
            let (needed, free) = (
                text::bytes(needed),
                text::bytes(free.filter(|&it| it < needed)?),
            );
            Some(Miss::Skipped(format!(
                "needs {needed} of {what}, and {free} is available"
            )))
        };
        lacks("memory", dataset.memory_bytes(cell), room.memory)
            .or_else(|| lacks("scratch disk", dataset.least_disk_bytes(), room.disk))
    }

    /// The time for `cells` of `dataset`, with their writes.
    pub fn seconds(&self, dataset: &DatasetPlan, cells: &[&Cell]) -> f64 {
        if cells.is_empty() {
            return 0.0;
        }
        let rounds = |key: &CellKey| {
            let contender = &self.roster[&key.format].contender;
            let strategies = contender.strategies_for(key.scenario, key.cache).count();
            // Each strategy gets two trials on average.
            let trials = if strategies > 1 { 2 * strategies } else { 0 };
            (f64::from(self.settings.rounds()) + trials as f64) * dataset.sample_seconds(key)
        };
        let write = |key| {
            if is_timed(key, cells) {
                rounds(key)
            } else {
                dataset.sample_seconds(key)
            }
        };
        let writes: BTreeSet<_> = cells.iter().map(|cell| &cell.write).collect();
        let reads: f64 = cells.iter().map(|cell| rounds(&cell.key)).sum();
        dataset.generation_seconds() + writes.into_iter().map(write).sum::<f64>() + reads
    }
}
