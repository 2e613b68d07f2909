//! Taking one sample, by the method of `docs/method.md`.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use super::process::Worker;
use super::store::sync_folder;
use super::{Miss, Store, WorkerCommand, cache, verify};
use crate::model::{Cache, Digest, Mode, Scenario};
use crate::platform::host;
use crate::protocol::{Job, Measurement, Reply, Request};
use crate::results::{MIB, join_notes};

const WARM_ATTEMPTS: u32 = 5;

/// Takes samples on one dataset, each in a fresh process.
#[derive(Clone, Copy, Debug)]
pub struct Sampler {
    /// The size of the whole dataset.
    pub data_bytes: u64,
    /// How long a worker may take over each reply.
    pub timeout: Duration,
}

/// The right answer to a read.
#[derive(Clone, Debug, Default)]
pub struct Expected {
    pub digests: Vec<Digest>,
    /// What throughput counts.
    pub bytes: u64,
    /// How much of the dataset, at least, has to be read for it.
    pub distinct_bytes: u64,
}

/// A write sample.
#[derive(Clone, Debug)]
pub struct Written {
    /// Until the library's call returned.
    pub measurement: Measurement,
    /// Until the data was on disk.
    pub durable_ns: u64,
    pub file_bytes: u64,
}

/// A verified read sample.
#[derive(Clone, Debug)]
pub struct Loaded {
    /// With its mode set, and without its digests.
    pub measurement: Measurement,
    pub file_bytes: u64,
}

impl Sampler {
    /// With a timeout that lets the slowest compressor finish on one core.
    pub fn new(data_bytes: u64) -> Self {
        Self {
            data_bytes,
            timeout: Duration::from_secs(120 + data_bytes / MIB / 2),
        }
    }

    /// Replaces the parent folder of `job.path` with a fresh write. A miss leaves no folder.
    pub fn write(&self, worker: &WorkerCommand, job: &Job) -> Result<Written, Miss> {
        let folder = store_folder(job);
        self.write_into(folder, worker, job).map_err(|miss| {
            let miss = blame_full_disk(miss, folder);
            Store::remove(folder).ok();
            miss
        })
    }

    fn write_into(
        &self,
        folder: &Path,
        worker: &WorkerCommand,
        job: &Job,
    ) -> Result<Written, Miss> {
        Store::remove(folder)?;
        fs::create_dir_all(folder)?;
        sync_folder(folder);
        let mut worker = self.prepare(worker, job)?;
        if !Store::scan(folder)?.files.is_empty() {
            return Err(Miss::Failed(
                "the worker began to write before the timer started".into(),
            ));
        }
        host::wait_for_idle_disk(folder);
        self.prime_memory(0);
        let measurement = go(&mut worker)?;

        // The worker stays alive, so that freeing its memory does not compete with the sync.
        let returned = Instant::now();
        let store = Store::scan(folder)?;
        store.sync()?;
        let sync_ns = returned.elapsed().as_nanos() as u64;
        drop(worker);

        if store.bytes() == 0 {
            return Err(Miss::Failed("the worker wrote nothing".into()));
        }
        // Every sample finds the cache as empty as the last one did.
        store.evict().ok();
        Ok(Written {
            durable_ns: measurement.total_ns.saturating_add(sync_ns),
            file_bytes: store.bytes(),
            measurement,
        })
    }

    /// Reads `job.path` in a proven cache state, and checks everything that was delivered.
    pub fn read(
        &self,
        worker: &WorkerCommand,
        job: &Job,
        state: Cache,
        expected: &Expected,
    ) -> Result<Loaded, Miss> {
        // Some systems reclaim idle cache now and then, which spoils one sample and not its cell.
        for _ in 1..WARM_ATTEMPTS {
            match self.read_once(worker, job, state, expected) {
                Err(Miss::Skipped(reason)) if reason.starts_with(cache::NOT_WARM) => {}
                outcome => return outcome,
            }
        }
        self.read_once(worker, job, state, expected)
    }

    fn read_once(
        &self,
        worker: &WorkerCommand,
        job: &Job,
        state: Cache,
        expected: &Expected,
    ) -> Result<Loaded, Miss> {
        let folder = store_folder(job);
        let store = Store::scan(folder)?;
        let file_bytes = store.bytes();
        let mut worker = self.prepare(worker, job)?;
        let confirmed = match state {
            Cache::Cold => {
                let evicted = store.make_cold()?;
                host::wait_for_idle_disk(folder);
                self.prime_memory(0);
                evicted
            }
            _ => {
                store.read_through()?;
                self.prime_memory(file_bytes);
                store.confirm_resident()?
            }
        };
        let outcome = go(&mut worker);
        drop(worker);
        store.evict().ok();

        let mut measurement = outcome?;
        let delivered = std::mem::take(&mut measurement.tensors);
        verify::verify(&expected.digests, &delivered).map_err(Miss::Failed)?;
        let fetched = measurement.disk_read_bytes;
        let caveat = if state == Cache::Cold {
            let compression = (file_bytes as f64 / self.data_bytes.max(1) as f64).min(1.0);
            let needed = (expected.distinct_bytes as f64 * compression) as u64;
            cache::prove_cold(confirmed, fetched, needed)?
        } else {
            cache::prove_warm(confirmed, fetched, file_bytes)?
        };
        if let Some(caveat) = caveat {
            measurement.note = Some(join_notes([measurement.note.as_deref(), Some(caveat)]));
        }
        measurement.mode = Some(match (measurement.mode, job.scenario) {
            (Some(mode), _) => mode,
            (None, Some(Scenario::ZeroCopy)) => Mode::View,
            (None, Some(Scenario::Fastest)) => {
                return Err(Miss::Failed(
                    "the worker gave no `mode` for `fastest`".into(),
                ));
            }
            (None, _) => Mode::Owned,
        });
        Ok(Loaded {
            measurement,
            file_bytes,
        })
    }

    fn prepare(&self, worker: &WorkerCommand, job: &Job) -> Result<Worker, Miss> {
        let mut worker = Worker::spawn(worker, self.timeout)?;
        match worker.ask(Request::Prepare(Box::new(job.clone())))? {
            Reply::Ready => Ok(worker),
            _ => Err(Miss::Failed(
                "the worker did not answer `prepare` with `ready`".into(),
            )),
        }
    }

    /// Primes three times the payload, short of pushing `cached` bytes out of the page cache.
    fn prime_memory(&self, cached: u64) {
        let spare = host::memory().map_or(0, |memory| memory.available.saturating_sub(cached));
        host::prime_memory(self.data_bytes.saturating_mul(3).min(spare / 4 * 3));
    }
}

fn go(worker: &mut Worker) -> Result<Measurement, Miss> {
    match worker.ask(Request::Go)? {
        Reply::Done(measurement) if measurement.total_ns > 0 => Ok(*measurement),
        Reply::Done(_) => Err(Miss::Failed("the worker reported a time of 0".into())),
        _ => Err(Miss::Failed(
            "the worker did not answer `go` with `done`".into(),
        )),
    }
}

fn store_folder(job: &Job) -> &Path {
    job.path
        .parent()
        .expect("a job's path lies in a folder of its own")
}

/// Says so when a failure comes from a full disk, which libraries report in many ways.
pub(super) fn blame_full_disk(miss: Miss, folder: &Path) -> Miss {
    let Miss::Failed(reason) = &miss else {
        return miss;
    };
    let signs = ["No space left", "quota exceeded", "StorageFull"];
    let free = folder.ancestors().find_map(host::free_disk);
    if signs.iter().any(|sign| reason.contains(sign)) || free.is_some_and(|free| free < MIB) {
        return miss.map(|reason| {
            format!("the scratch disk is full; free some space or change --dir ({reason})")
        });
    }
    miss
}
