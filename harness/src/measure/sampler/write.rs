//! Taking one write sample.

use std::fs;
use std::path::Path;
use std::rc::Rc;
use std::time::Instant;

use super::figures::{Laps, measured};
use super::workload::Order;
use super::workspace::{FileState, Workspace};
use super::{Attempt, Outcome, Rig};
use crate::measure::conditioner::{Demand, Location};
use crate::measure::listing::{Listing, remove_folder, sync_folder};
use crate::model::{Cache, MIB, Sample, SampleError, Task, join_notes};
use crate::platform::disk;

impl Rig<'_> {
    /// Replaces the file of the attempt's cell with a fresh one, on the storage of `task`. It is
    /// synced, and stays in the cache only for a `saved` read. An error leaves no file.
    pub(super) fn write(
        &mut self,
        workspace: &mut Workspace,
        task: Task,
        attempt: Attempt,
    ) -> Outcome {
        let (start, file) = (Instant::now(), attempt.cell.file);
        let (folder, plan) = (workspace.folder_of(file), &workspace.dataset.files[file]);
        let order = Order {
            dataset: workspace.dataset,
            task: task.write(),
            loader: (plan.writer.as_ref()).expect("the user's own file is never written"),
            file: plan,
            strategy: attempt.strategy,
        };
        workspace.files.remove(&file);
        let path = workspace.path_in(&folder, file);
        let stays_cached = task.cache == Some(Cache::Saved);
        let written = self.write_to(workspace, order, &path, attempt, stays_cached);
        let (sample, listing) = written.map_err(|error| {
            let error = blame_full_disk(error, &folder);
            remove_folder(&folder).ok();
            error.map(|reason| format!("writing with {}: {reason}", order.loader.key.name))
        })?;
        let state = FileState {
            path,
            listing: Rc::new(listing),
            write_seconds: start.elapsed().as_secs_f64(),
            ..FileState::default()
        };
        workspace.files.insert(file, state);
        Ok(sample)
    }

    fn write_to(
        &mut self,
        workspace: &Workspace,
        order: Order,
        path: &Path,
        attempt: Attempt,
        stays_cached: bool,
    ) -> Result<(Sample, Listing), SampleError> {
        let failed = |reason: &str| Err(SampleError::Failed(reason.into()));
        let folder = (path.parent()).expect("a written file has a folder of its own");
        let mut laps = Laps::start();
        remove_folder(folder)?;
        fs::create_dir_all(folder)?;
        sync_folder(folder);
        let location = Location::Written(path, &Rc::default());
        let mut target = self
            .conditioner
            .target_of_write(location, order.task.storage)?;
        let mut cache_ns = laps.lap();

        let job = workspace.workload.job(order, 0, &target.path, None);
        let mut process = self.starter.start(order.loader, [job], workspace.limits)?;
        process.expect_ready()?;
        let startup_ns = laps.lap();
        if !Listing::scan(folder)?.files.is_empty() {
            return failed("the worker began to write before the timer started");
        }
        disk::wait_until_idle(folder);
        cache_ns += laps.lap();
        // The page cache for the file, on both sides of a mount, and whatever the writer builds
        // beside its source data.
        let bytes = workspace.dataset.bytes;
        let cached = bytes * (1 + u64::from(!order.task.storage.is_local()));
        let beside = attempt.allocation.map(|all| all.saturating_sub(bytes));
        let unrest = self.conditioner.prepare_memory(Demand {
            bytes: cached + beside.unwrap_or(bytes),
            undisturbed: attempt.undisturbed,
            // A training loop's saves lie minutes apart.
            from_idle: workspace.dataset.is_training() && attempt.is_timed && !stays_cached,
            ..Demand::default()
        });
        let prime_ns = laps.lap();

        let seen_folder = target.path.with_file_name("");
        let (seen, sync_ns) = target.watch(|| {
            process.go()?;
            // The worker stays alive, so that freeing its memory does not compete with the sync.
            let seen = Listing::scan(&seen_folder)?;
            laps.lap();
            seen.sync()?;
            Ok((seen, laps.lap()))
        })?;
        if process.is_holding() {
            return failed("the worker did not answer `go` with `done`");
        }
        let mut sample = measured(&process.collect()?)?;
        if seen.bytes() == 0 {
            return failed("the worker wrote nothing");
        }
        target.prove(None, 0, &mut sample)?;
        let sample = Sample {
            note: join_notes([Some(&*sample.note), unrest]),
            durable_ns: sample.total_ns.map(|time| time.saturating_add(sync_ns)),
            file_bytes: Some(seen.bytes()),
            startup_ns: Some(startup_ns),
            cache_ns: Some(cache_ns),
            prime_ns: Some(prime_ns),
            verify_ns: Some(laps.lap()),
            ..sample
        };
        Ok((sample, target.settle_write(seen, folder, stays_cached)?))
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
