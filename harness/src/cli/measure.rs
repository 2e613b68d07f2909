//! What `run` and `sweep` share.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use super::output::{print, say, warn};
use super::session::Session;
use super::{Exit, dry_run};
use crate::measure::KEPT_FOLDER;
use crate::model::{Cache, MIB, Row, Status};
use crate::plan::{Capacity, Count, Group, LoaderFlags, Plan, Sampling, Shard, Sweep, Workers};
use crate::render::terminal;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Measuring")]
pub struct Common {
    #[command(flatten)]
    sampling: Sampling,
    /// A folder on the disk under test, or s3://BUCKET/PREFIX to test a store
    #[arg(long, value_name = "SCRATCH", default_value = ".")]
    dir: PathBuf,
    /// Keep the scratch files within about this many MiB, by measuring in several waves
    #[arg(long, value_name = "MB")]
    disk_limit: Option<Count<{ 1 << 40 }>>,
    /// Where results and charts go [default: a new folder under results/local, and plots/local]
    #[arg(long, value_name = "FOLDER")]
    out: Option<PathBuf>,
    /// Write neither charts nor the report; `ztbench plot` draws them later
    #[arg(long)]
    no_charts: bool,
    /// Continue the latest run of this same command, or the one in --out
    #[arg(long)]
    resume: bool,
    /// Resume, and measure the cells anew that have failed
    #[arg(long)]
    retry_failed: bool,
    /// Print the cells and what they need, and measure nothing
    #[arg(long)]
    dry_run: bool,
    /// Leave the written files in SCRATCH/ztbench-kept
    #[arg(long)]
    keep: bool,
    /// Time reads of the files that --keep left, without writing them again
    #[arg(long)]
    reuse: bool,
    /// Fail a worker that is silent for this long [default: 120, and 1 for every 2 MiB]
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<Count<1_000_000>>,
    #[command(flatten)]
    pub loaders: LoaderFlags,
}

pub fn run(mut sweep: Sweep, flags: &Group, shard: Option<Shard>, args: &Common) -> Result<Exit> {
    let session = Session {
        draws_charts: !args.no_charts,
        resume: args.resume || args.retry_failed,
        retry_failed: args.retry_failed,
        keep: args.keep,
        reuse: args.reuse,
        timeout: args.timeout.map(|seconds| Duration::from_secs(seconds.0)),
        disk_limit: args.disk_limit.map(|size| size.0 * MIB),
        ..Session::new(&args.dir, args.out.as_deref())
    };
    sweep.find_models(Path::new(""))?;
    sweep.sample_by(&Sampling {
        reads: args.loaders.block_reads(),
        ..args.sampling.clone()
    });
    sweep.store = session.store.map(Path::to_owned);
    let workers = Workers {
        python: args.loaders.python.as_deref(),
        timeout: session.timeout,
    };
    let loaders = sweep.define_loaders(&args.loaders)?;
    let roster = sweep.enter_loaders(&loaders, workers)?;
    let mut plan = Plan::new(&sweep, &roster)?;
    let idle = idle_flags(&plan, flags, args);
    warn((!idle.is_empty()).then(|| format!("no cell is affected by {}", idle.join(", "))));
    if let Some(shard) = shard {
        plan.keep_shard(shard);
    }
    tell_omissions(&plan);
    if args.dry_run {
        let capacity = Capacity::under(session.dir, session.disk_limit);
        return print(dry_run::render(&plan, capacity, args.keep));
    }

    let finished = session
        .measure(&plan, session.scratch()?)
        .inspect_err(|error| {
            if Exit::of(error) != Exit::Usage {
                say("To continue, repeat the command with --resume.");
            }
        })?;
    print(terminal::render(&finished.run))?;
    let rows = &finished.run.rows;
    let is_cold = |row: &Row| row.status == Status::Ok && row.task.cache == Some(Cache::Cold);
    let mut machines = finished.run.info.iter().flat_map(|info| &info.machines);
    if machines.any(|machine| machine.virtual_machine) && rows.iter().any(is_cold) {
        say("This is a virtual machine: its host's cache may have served the cold reads.");
    }
    if args.keep {
        say(&format!(
            "Files:   {}",
            session.dir.join(KEPT_FOLDER).display()
        ));
    }
    session.report(&finished)?;

    let failed = rows
        .iter()
        .filter(|row| row.status == Status::Failed)
        .count();
    if failed > 0 {
        let all = rows.len();
        say(&format!(
            "error: {failed} of {all} cells failed; --retry-failed measures them anew"
        ));
        return Ok(Exit::Failed);
    }
    Ok(Exit::Fine)
}

/// Says which contenders get no row, and what is left out of each checkpoint.
fn tell_omissions(plan: &Plan) {
    for (reason, names) in &plan.left_out {
        let who = match names.len() {
            count @ 4.. => format!("{count} contenders"),
            _ => Vec::from_iter(names.iter().map(String::as_str)).join(", "),
        };
        say(&format!("left out {who}: {reason}"));
    }
    for dataset in &plan.datasets {
        warn(
            dataset
                .notes
                .iter()
                .map(|note| format!("{}: {note}", dataset.key.label())),
        );
    }
}

/// The flags that were given, and apply to no cell of `plan`.
fn idle_flags(plan: &Plan, flags: &Group, args: &Common) -> Vec<String> {
    let has_blocks = plan.has_cell(|_, task, _| task.workers.is_some());
    let has_python = plan.has_cell(|_, _, loader| loader.key.backend.is_some());
    let is_entered = |name: &String| plan.reads().any(|(.., it)| it.contender.answers_to(name));
    let it = &args.sampling;
    let others = [
        (
            "--reads",
            args.loaders.block_reads().is_some() && !has_blocks,
        ),
        ("--batch", it.batch.is_some() && !has_blocks),
        ("--python", args.loaders.python.is_some() && !has_python),
        ("--precision", it.precision.is_some() && it.runs.is_some()),
        ("--budget", it.budget.is_some() && it.runs.is_some()),
        ("--baseline", !it.baseline.iter().all(is_entered)),
    ];
    let others = others.into_iter().filter(|(_, is_idle)| *is_idle);
    flags
        .idle_flags(plan)
        .into_iter()
        .chain(others.map(|(flag, _)| flag.to_owned()))
        .collect()
}
