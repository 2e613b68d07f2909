//! The one sampling loop: cache states, rounds and verification. A policy says when a cell is done.
//!
//! It knows a contender only from its worker's description.
//!
//! ```text
//! waves (what is on disk together) → schedule (which race is next) → round → burst → worker
//! ```

mod bucket;
mod budget;
mod burst;
mod cache;
mod download;
mod figures;
mod files;
mod kept;
mod ledger;
mod listing;
mod machine;
mod primer;
mod progress;
mod race;
mod record;
mod renewal;
mod round;
mod schedule;
mod scratch;
mod team;
mod trials;
mod verify;
mod waves;
mod workload;
mod write;

use std::time::{Duration, Instant};

use anyhow::Result;

use self::burst::Sampler;
use self::ledger::Ledger;
use self::progress::Progress;
use crate::model::Sample;
use crate::plan::Plan;
use crate::stats::{Policy, Rule};

pub use kept::KEPT_FOLDER;
pub use machine::detect_machine;
pub use scratch::Scratch;

#[derive(Clone, Copy, Debug)]
pub struct Options<'a> {
    pub rule: Rule,
    /// When to stop. Only the first rounds of a race go on beyond it.
    pub deadline: Option<Instant>,
    /// Move the written files out of the scratch folder instead of deleting them.
    pub keep: bool,
    /// Read kept files instead of writing new ones.
    pub reuse: bool,
    /// Start the cells anew that failed in the earlier samples.
    pub retry_failed: bool,
    /// Instead of the limit that suits each dataset.
    pub timeout: Option<Duration>,
    /// The most that the scratch files may take.
    pub disk_limit: Option<u64>,
    /// For the `Machine` column.
    pub machine: &'a str,
}

/// Where each sample goes as soon as it is taken.
pub type Record<'a> = &'a mut dyn FnMut(Sample) -> Result<()>;

struct Run<'a> {
    plan: &'a Plan,
    policy: Policy,
    options: Options<'a>,
    scratch: &'a Scratch,
    sampler: Sampler,
    ledger: Ledger<'a>,
    progress: Progress,
}

/// Takes the samples that `plan` needs beyond the `earlier` ones. Ctrl-C gives the error
/// [`SampleError::Interrupted`](crate::model::SampleError::Interrupted).
pub fn run<'a>(
    plan: &'a Plan,
    scratch: &'a Scratch,
    earlier: &[Sample],
    record: Record<'a>,
    options: Options<'a>,
) -> Result<()> {
    let precision = plan.settings.precision / 100.0;
    let policy = match plan.settings.runs {
        Some(rounds) => Policy::Rounds(rounds as usize),
        None if plan.is_gate => Policy::Gate { precision },
        None => Policy::Verdicts { precision },
    };
    let mut run = Run {
        plan,
        policy,
        options,
        scratch,
        sampler: Sampler::new(),
        ledger: Ledger::new(earlier, options.retry_failed, record),
        progress: Progress::new(options.deadline),
    };
    run.measure_all()
}
