//! Rough costs, for dry runs, sharing out a budget, and telling what fits. No result depends on
//! them, and a run corrects the times by what its first rounds took.

use std::collections::BTreeSet;
use std::path::Path;

use super::{Cell, DatasetPlan, Loader, Race};
use crate::model::{Cache, GIB, MIB, SampleError, Scenario, Task};
use crate::platform::{disk, host, page_reporting};
use crate::text;

/// What this machine has to offer. `None` where it does not say.
#[derive(Clone, Copy, Debug, Default)]
pub struct Capacity {
    pub memory: Option<u64>,
    /// The free space of the scratch folder.
    pub disk: Option<u64>,
    /// Whether scratch files take up memory, as on tmpfs.
    pub disk_is_memory: bool,
}

impl Capacity {
    /// What is free now, with `folder` as the scratch folder, of which `limit` bytes may be used.
    pub fn under(folder: &Path, limit: Option<u64>) -> Self {
        let free = disk::free_bytes(folder);
        Self {
            memory: host::memory().map(|memory| memory.available),
            disk: free.into_iter().chain(limit).min(),
            disk_is_memory: disk::is_in_memory(folder),
        }
    }

    /// The bytes that scratch files may take while samples need `memory`. A nearly full disk is
    /// slow, so a quarter stays free.
    pub fn scratch_bytes(self, memory: u64) -> u64 {
        let spare_memory = self.memory.filter(|_| self.disk_is_memory);
        let spare_memory = spare_memory.map(|available| available.saturating_sub(memory));
        let room = self.disk.into_iter().chain(spare_memory).min();
        room.map_or(u64::MAX, |room| room / 4 * 3)
    }
}

impl DatasetPlan {
    /// The memory that the processes of one sample are likely to take for themselves.
    pub fn copy_bytes(&self, task: Task) -> u64 {
        let processes = task.processes as u64;
        let copies = match task.scenario {
            Some(Scenario::Blocks) => self.bytes.max(self.block_bytes) * processes,
            Some(Scenario::TensorParallel) => self.bytes,
            _ => self.bytes * processes,
        };
        copies + (self.tensor_count * 1024 + 64 * MIB) * processes
    }

    /// What a sample needs: the file in the page cache or the source data, and the copies. A
    /// mount has the file in the cache on both its sides.
    pub fn memory_bytes(&self, task: Task) -> u64 {
        self.bytes * (1 + u64::from(!task.storage.is_local())) + self.copy_bytes(task)
    }

    /// What the hungriest sample needs.
    pub fn most_memory_bytes(&self) -> u64 {
        let races = self.races.iter();
        races
            .map(|race| self.memory_bytes(race.task))
            .max()
            .unwrap_or(0)
    }

    /// The most that a written file is likely to take, with several small files for each tensor.
    pub fn file_bytes(&self) -> u64 {
        self.bytes + self.bytes / 50 + self.tensor_count * (16 << 10)
    }

    pub fn spool_bytes(&self) -> u64 {
        u64::from(self.needs_spool()) * self.bytes
    }

    /// The spool and every written file.
    pub fn scratch_bytes(&self) -> u64 {
        let written = self.files.iter().filter(|file| file.writer.is_some());
        self.spool_bytes() + written.count() as u64 * self.file_bytes()
    }

    /// How many written files can lie beside the spool. One at least is always tried.
    pub fn files_that_fit(&self, capacity: Capacity) -> usize {
        let room = capacity.scratch_bytes(self.most_memory_bytes());
        let fitting = room.saturating_sub(self.spool_bytes()) / self.file_bytes().max(1);
        fitting.clamp(1, self.files.len().max(1) as u64) as usize
    }

    /// Why `cell` cannot run here, if that is known without trying.
    pub fn obstacle(&self, race: &Race, cell: &Cell, capacity: Capacity) -> Option<SampleError> {
        let lacks = |what, needed: u64, free: Option<u64>| {
            let free = text::bytes(free.filter(|&free| free < needed)?);
            let needed = text::bytes(needed);
            let reason = format!("needs {needed} of {what}, and {free} is available");
            Some(SampleError::Skipped(reason))
        };
        let is_written = self.files[cell.file].writer.is_some();
        let scratch = u64::from(is_written) * (2 * self.bytes + self.tensor_count * 256);
        let memory = self.memory_bytes(race.task);
        let (what, memory) = match capacity.disk_is_memory {
            true => (
                "memory with the scratch files, which lie in it",
                memory + scratch,
            ),
            false => ("memory", memory),
        };
        (cell.obstacle.clone())
            .or_else(|| lacks(what, memory, capacity.memory))
            .or_else(|| lacks("scratch disk", scratch, capacity.disk))
    }

    /// The time to generate it and to write each file once.
    pub fn setup_seconds(&self) -> f64 {
        let reads = self.reads().filter(|(_, cell)| cell.obstacle.is_none());
        let untimed = reads
            .filter(|(_, cell)| !cell.times_write)
            .map(|(_, cell)| cell.file);
        let writers = BTreeSet::from_iter(untimed).into_iter();
        let writers = writers.filter_map(|file| self.files[file].writer.as_ref());
        let writes: f64 = writers.map(|it| self.sample_seconds(Task::WRITE, it)).sum();
        gib(self.spool_bytes()) * 2.0 + self.tensor_count as f64 * 1e-5 + writes
    }

    /// The time for one round of every race.
    pub fn round_seconds(&self) -> f64 {
        self.races.iter().map(|race| self.race_seconds(race)).sum()
    }

    /// The time for one round of `race`.
    pub fn race_seconds(&self, race: &Race) -> f64 {
        let cells = race.cells.iter().filter(|cell| cell.obstacle.is_none());
        cells
            .map(|cell| self.sample_seconds(race.task, &cell.loader))
            .sum()
    }

    /// The time of one write or read, with all that surrounds the timer.
    fn sample_seconds(&self, task: Task, loader: &Loader) -> f64 {
        let write = 2.4 + compression_seconds_per_gib(&loader.entry.contender.encoding);
        let per_gib = match task.cache {
            None => write,
            Some(Cache::Warm) => 0.9,
            Some(Cache::Cold | Cache::Idle) => 1.15,
            Some(Cache::Reload) => 1.8,
            Some(Cache::Remote) => 4.0,
            Some(Cache::Saved) => write + 0.9,
        };
        let share = match task.scenario {
            Some(Scenario::Selective) => 0.2,
            Some(Scenario::ZeroCopy) => 0.4,
            Some(Scenario::TensorParallel) => 1.0,
            _ => task.processes as f64,
        };
        // Python rehearses each sample, and moves the bytes on one core.
        let (start, slowness) = match loader.key.backend {
            // The imports of torch and transformers.
            Some(_) if task.scenario == Some(Scenario::Startup) => (3.0, 1.5),
            Some(_) => (0.2, 1.5),
            None => (0.01, 1.0),
        };
        let rest = match task.cache {
            Some(Cache::Idle) => page_reporting::time_to_rest().as_secs_f64(),
            // After a first save.
            None if self.is_training() => {
                gib(self.bytes) * write + page_reporting::time_to_rest().as_secs_f64()
            }
            _ => 0.0,
        };
        // Most libraries make one request at a time.
        let throttle = task
            .storage
            .throttle()
            .filter(|_| task.cache != Some(Cache::Warm));
        let rate = throttle.and_then(|it| it.stream.into_iter().chain(it.total).min());
        let per_gib = per_gib * slowness + rate.map_or(0.0, |rate| gib(rate).recip());
        start + rest + gib(self.bytes) * per_gib * share + self.tensor_count as f64 * 2e-5
    }
}

/// High zstd levels are a hundred times slower than anything else, so they cannot be ignored.
fn compression_seconds_per_gib(encoding: &str) -> f64 {
    let level = encoding.strip_prefix("zstd ");
    match level.and_then(|level| level.parse().ok()) {
        None => 0.0,
        Some(..=9) => 1.0,
        Some(10..=15) => 12.0,
        Some(16..) => 170.0,
    }
}

fn gib(bytes: u64) -> f64 {
    bytes as f64 / GIB as f64
}
