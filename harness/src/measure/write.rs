//! Taking one write sample.

use std::fs;
use std::path::Path;
use std::time::Instant;

use super::burst::{Forecast, Sampler};
use super::figures::{Laps, measured};
use super::files::{FileState, Stage};
use super::listing::{Listing, remove_folder, sync_folder};
use super::team::stolen_since;
use super::workload::Order;
use crate::model::{MIB, Sample, SampleError, Task};
use crate::platform::{disk, host};
use crate::protocol::{Reply, Request};

impl Sampler {
    /// Replaces `file` with a fresh write, which is synced and left in the cache as its writer left
    /// it. An error leaves no file.
    pub fn write(
        &mut self,
        stage: &mut Stage,
        file: usize,
        strategy: Option<&str>,
        forecast: Forecast,
    ) -> Result<Sample, SampleError> {
        let (start, folder) = (Instant::now(), stage.folder_of(file));
        let path = stage.path_in(&folder, file);
        let plan = &stage.dataset.files[file];
        let order = Order {
            dataset: stage.dataset,
            task: Task::WRITE,
            loader: plan
                .writer
                .as_ref()
                .expect("the user's own file is never written"),
            file: plan,
            strategy,
        };
        stage.files.remove(&file);
        let (sample, listing) =
            self.write_into(stage, order, &path, forecast)
                .map_err(|error| {
                    let error = blame_full_disk(error, &folder);
                    remove_folder(&folder).ok();
                    error.map(|reason| format!("writing with {}: {reason}", order.loader.key.name))
                })?;
        let state = FileState {
            path,
            listing,
            write_seconds: start.elapsed().as_secs_f64(),
            ..FileState::default()
        };
        stage.files.insert(file, state);
        Ok(sample)
    }

    fn write_into(
        &mut self,
        stage: &Stage,
        order: Order,
        path: &Path,
        forecast: Forecast,
    ) -> Result<(Sample, Listing), SampleError> {
        let failed = |reason: &str| Err(SampleError::Failed(reason.into()));
        let folder = path
            .parent()
            .expect("a written file has a folder of its own");
        let mut laps = Laps::start();
        remove_folder(folder)?;
        fs::create_dir_all(folder)?;
        sync_folder(folder);
        let mut cache_ns = laps.lap();

        let mut worker = self.start(stage, order, stage.workload.job(order, 0, path, None))?;
        worker.expect_ready()?;
        let startup_ns = laps.lap();
        if !Listing::scan(folder)?.files.is_empty() {
            return failed("the worker began to write before the timer started");
        }
        disk::wait_until_idle(folder);
        cache_ns += laps.lap();
        // The page cache for the file, and whatever the writer builds beside its source data.
        let bytes = stage.dataset.bytes;
        let beside = forecast.allocation.map(|all| all.saturating_sub(bytes));
        let demand = bytes + beside.unwrap_or(bytes);
        self.prime(demand, 0, forecast);
        let prime_ns = laps.lap();

        let stolen = host::stolen_ns();
        let Reply::Done(measurement) = worker.ask(&Request::Go)? else {
            return failed("the worker did not answer `go` with `done`");
        };
        // The worker stays alive, so that freeing its memory does not compete with the sync.
        let listing = Listing::scan(folder)?;
        laps.lap();
        listing.sync()?;
        let (sync_ns, stolen_ns) = (laps.lap(), stolen_since(stolen));
        worker.check_not_suspended()?;
        drop(worker);
        if listing.bytes() == 0 {
            return failed("the worker wrote nothing");
        }
        let sample = Sample {
            durable_ns: Some(measurement.total_ns.saturating_add(sync_ns)),
            file_bytes: Some(listing.bytes()),
            stolen_ns,
            startup_ns: Some(startup_ns),
            cache_ns: Some(cache_ns),
            prime_ns: Some(prime_ns),
            verify_ns: Some(laps.lap()),
            ..measured(&[*measurement])?
        };
        Ok((sample, listing))
    }
}

/// Says so when a failure comes from a full disk, which libraries report in many ways.
pub(super) fn blame_full_disk(error: SampleError, folder: &Path) -> SampleError {
    let SampleError::Failed(reason) = &error else {
        return error;
    };
    let signs = ["No space left", "quota exceeded", "StorageFull"];
    let is_full = disk::free_bytes(folder).is_some_and(|free| free < MIB);
    if is_full || signs.iter().any(|sign| reason.contains(sign)) {
        return error.map(|reason| {
            format!("the scratch disk is full; free some space or change --dir ({reason})")
        });
    }
    error
}
