//! The one sampling loop. It knows a contender only from its worker's description.
//!
//! | Owner | Takes | Gives | Touches |
//! |---|---|---|---|
//! | `scheduler` | The samples so far, and a clock | The next round, or the end | Nothing |
//! | `sampler` | A round | Its samples | Workers and their files |
//! | `conditioner` | A state to reach | Its proof | The page cache, memory and mounts |

mod bucket;
mod conditioner;
mod listing;
mod log;
mod machine;
mod progress;
mod sampler;
mod scheduler;
mod scratch;

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;

use self::log::Log;
use self::progress::Progress;
use self::sampler::WorkerSampler;
use self::scheduler::Scheduler;
use crate::model::Sample;
use crate::plan::Plan;
use crate::stats::{Policy, Rule};

pub use machine::detect_machine;
pub use sampler::KEPT_FOLDER;
pub use scratch::Scratch;

#[derive(Clone, Copy, Debug, Default)]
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

/// Takes the samples that `plan` needs beyond the `earlier` ones. Ctrl-C gives the error
/// [`SampleError::Interrupted`](crate::model::SampleError::Interrupted).
pub fn run<'a>(
    plan: &'a Plan,
    scratch: &'a Scratch,
    earlier: &[Sample],
    record: Record<'a>,
    options: Options<'a>,
) -> Result<()> {
    let mut progress = Progress::new(options.deadline);
    let mut log = Log::new(plan, earlier, options, record, &mut progress);
    let store = scratch.prefix.iter().map(|it| Path::new(it.url()));
    log.hide(store.chain([scratch.path()]));
    let mut sampler = WorkerSampler::new(plan, scratch, options);
    Scheduler::new(plan, options, &Instant::now, &mut sampler, log).run()
}

/// When a cell of `plan` is done.
fn policy(plan: &Plan) -> Policy {
    let precision = plan.settings.precision / 100.0;
    match plan.settings.runs {
        Some(rounds) => Policy::Rounds(rounds as usize),
        None if plan.is_gate => Policy::Gate { precision },
        None => Policy::Verdicts { precision },
    }
}
