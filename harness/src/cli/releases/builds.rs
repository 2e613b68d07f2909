//! Releases of `ztbench` itself, set up so that they differ in nothing but their binaries' bytes.

use std::fs::{self, File};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::{Origin, Side};
use crate::cli::Exit;
use crate::client::WorkerCommand;
use crate::model::Subject;
use crate::plan::{Entry, Plan, Release, Roster, Sweep, Workers};
use crate::user_cache;

const DESCRIBE_LIMIT: Duration = Duration::from_secs(60);
const NOT_BUILT_IN: &str = "it is not built into ztbench, so both sides would run the same \
                            program; gate it with --loader, or with --old and --new";

pub fn is_ztbench(repository: &Path) -> bool {
    let lock = fs::read_to_string(repository.join("Cargo.lock"));
    lock.is_ok_and(|lock| lock.lines().any(|line| line == r#"name = "ztbench""#))
}

/// The race between the builds of `sides`, which `folder` holds meanwhile.
pub fn plan(sweep: &Sweep, sides: &[Side], workers: Workers, folder: &Path) -> Result<Plan> {
    // A mistake in the sweep should not wait for a build.
    let roster = sweep.gather(&sweep.own_workers(workers.python, None)?, workers)?;
    let mut plan = Plan::new(sweep, &roster)?;
    let this_build = WorkerCommand::built_in()?;
    let is_built_in = |entry: &Entry| entry.worker == this_build;
    plan.keep_compared(&sweep.asked_for(), is_built_in, NOT_BUILT_IN)
        .map_err(|error| Exit::Failed.because(error))?;

    let names = sweep.contender_names();
    let release = |(index, side): (usize, &Side)| {
        let binary = match &side.origin {
            Origin::WorkingTree => this_build.program.clone(),
            Origin::Binary(path) => path.clone(),
            Origin::Revision(it) => (it.binary(&user_cache::required()?.join("base")))
                .with_context(|| format!("cannot build ztbench at {:?}", it.name))?,
        };
        let folder = folder.join(format!("{index:03}"));
        let roster = describe(&binary, &side.origin.label(), &names, &folder)?;
        let (version, commit) = match &side.origin {
            Origin::WorkingTree => (
                env!("CARGO_PKG_VERSION").to_owned(),
                option_env!("ZTBENCH_COMMIT").map(str::to_owned),
            ),
            origin => origin.version_and_commit(),
        };
        let subject = Subject {
            name: "ztensor".to_owned(),
            version,
            commit,
            contenders: Vec::new(),
        };
        Ok(Release {
            subject,
            suffix: side.suffix.clone(),
            roster: Ok(roster),
        })
    };
    let releases = sides.iter().enumerate().map(release);
    plan.across(&releases.collect::<Result<Vec<_>>>()?)
}

fn describe(binary: &Path, label: &str, names: &[String], folder: &Path) -> Result<Roster> {
    let describe = |worker: WorkerCommand| Ok((worker.describe(names, DESCRIBE_LIMIT)?, worker));
    let (described, worker) = (copy(binary, folder).and_then(describe))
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
    let mut roster = Roster::default();
    roster.add(&worker, described.contenders);
    Ok(roster)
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
