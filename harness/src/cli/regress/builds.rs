//! Setting two builds up so that they differ in nothing but the bytes of their binaries.

use std::fs::{self, File};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::Base;
use crate::client::WorkerCommand;
use crate::measure::Scratch;
use crate::plan::{Plan, Roster, Sweep, Workers};
use crate::user_cache;

const DESCRIBE_LIMIT: Duration = Duration::from_secs(60);

/// The race of this build against `base`, and the folder that holds both binaries meanwhile.
pub fn plan(sweep: &Sweep, base: &Base, workers: Workers) -> Result<(Plan, Scratch)> {
    // Not on the disk under test, which may be slow or forbid running programs.
    let binaries = Scratch::create(&user_cache::required()?.join("regress"))?;
    let ours = copy(
        &WorkerCommand::built_in()?.program,
        &binaries.path().join("new"),
    );
    let ours = ours.context("cannot make a copy of this build")?;
    let (label, names) = (&base.label, sweep.contender_names());
    let describe = |worker: WorkerCommand| Ok((worker.describe(&names, DESCRIBE_LIMIT)?, worker));
    let (described, theirs) = (copy(&base.binary, &binaries.path().join("old")).and_then(describe))
        .with_context(|| format!("{label} does not work as a ztbench"))?;
    ensure!(
        described.protocol > 1,
        "{label} is ztbench 0.1.0, which times reads in another way; choose 0.2.0 or later"
    );
    if let Some(is_debug) = described.debug_build {
        let profile = |is_debug| if is_debug { "debug" } else { "release" };
        ensure!(
            is_debug == cfg!(debug_assertions),
            "{label} is a {} build and this is a {} build; build both with --release",
            profile(is_debug),
            profile(!is_debug),
        );
    }
    let workers = Workers {
        built_in: Some(&ours),
        ..workers
    };
    let plan = Plan::new(sweep, &Roster::gather(&names, &sweep.contenders, workers)?)?;
    let mut roster = Roster::default();
    roster.add(&theirs, described.contenders);
    Ok((plan.against_build(&ours, &roster)?, binaries))
}

/// Where a binary lies, how it came into the page cache and the length of its path can all shift
/// its timings, so each side runs from a fresh copy.
fn copy(binary: &Path, folder: &Path) -> Result<WorkerCommand> {
    let copy = folder.join("ztbench");
    fs::create_dir(folder)?;
    fs::copy(binary, &copy)?;
    // Its write-back would otherwise fall into somebody's sample.
    File::open(&copy)?.sync_all().ok();
    Ok(WorkerCommand::new(copy, ["worker"]))
}
