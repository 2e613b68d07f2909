//! What `run` and `sweep` share: from a sweep to a result folder.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use super::output::{print, say};
use super::{Exit, dry_run, table};
use crate::model::{Cache, Status};
use crate::plan::{Count, Group, Plan, Roster, Shard, Sweep};
use crate::report::{self, LOCAL_PLOTS, REPORT_FILE};
use crate::results::{
    CellKey, LOCAL_RESULTS, Machine, Row, RunFolder, RunInfo, SCHEMA_VERSION, StoredRun,
};
use crate::runner::{self, KEPT_FOLDER, Scratch, interrupt};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Measuring")]
pub struct Common {
    /// Timed rounds [default: 3]
    #[arg(long, value_name = "N")]
    runs: Option<Count<100_000>>,
    /// Rounds before those [default: 1]
    #[arg(long, value_name = "N")]
    warmup: Option<u16>,
    /// Decides the data, the selections and the order of the contenders [default: 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// The number of reads in `blocks` [default: 64]
    #[arg(long, value_name = "N")]
    reads: Option<Count<1_000_000>>,
    /// The reads in each batch of `blocks` [default: 4]
    #[arg(long, value_name = "N")]
    batch: Option<Count<1_000_000>>,
    /// A folder on the disk under test
    #[arg(long, value_name = "SCRATCH", default_value = ".")]
    dir: PathBuf,
    /// Where results and charts go [default: a new folder under results/local, and plots/local]
    #[arg(long, value_name = "FOLDER")]
    out: Option<PathBuf>,
    /// Write neither charts nor the report; `ztbench plot` draws them later
    #[arg(long)]
    no_charts: bool,
    /// Continue the latest run of this same command, or the one in --out
    #[arg(long)]
    resume: bool,
    /// Print the cells and what they need, and measure nothing
    #[arg(long)]
    dry_run: bool,
    /// Leave the written files in SCRATCH/ztbench-kept
    #[arg(long)]
    keep: bool,
    /// Time reads of the files that --keep left, without writing them again
    #[arg(long)]
    reuse: bool,
    /// Run the Python contenders in this interpreter
    #[arg(long, value_name = "PATH")]
    python: Option<PathBuf>,
    /// Fail a worker that is silent for this long [default: 120, and 1 for every 2 MiB]
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<Count<1_000_000>>,
}

pub fn run(mut sweep: Sweep, flags: &Group, shard: Option<Shard>, args: &Common) -> Result<Exit> {
    let settings = &mut sweep.settings;
    settings.runs = args.runs.map_or(settings.runs, |runs| runs.0 as u32);
    settings.warmup = args.warmup.map_or(settings.warmup, u32::from);
    settings.seed = args.seed.unwrap_or(settings.seed);
    settings.reads = args.reads.map_or(settings.reads, |reads| reads.0 as usize);
    settings.batch = args.batch.map_or(settings.batch, |batch| batch.0 as usize);

    interrupt::install();
    let roster = Roster::gather(
        &sweep.contender_names(),
        &sweep.contenders,
        args.python.as_deref(),
    )?;
    let mut plan = interrupt::unless_interrupted(move || Plan::new(&sweep, roster))??;
    let idle = idle_flags(&plan, flags, args);
    if !idle.is_empty() {
        say(&format!(
            "warning: no cell is affected by {}",
            idle.join(", ")
        ));
    }
    if let Some(shard) = shard {
        plan.keep_shard(shard);
    }
    for (reason, names) in &plan.left_out {
        let names: Vec<&str> = names.iter().map(String::as_str).collect();
        let who = if names.len() > 3 {
            format!("{} contenders", names.len())
        } else {
            names.join(", ")
        };
        say(&format!("left out {who}: {reason}"));
    }
    for dataset in &plan.datasets {
        for note in &dataset.notes {
            say(&format!("warning: {}: {note}", dataset.key.dataset_label()));
        }
    }
    if args.dry_run {
        return print(dry_run::render(&plan, &args.dir, args.keep));
    }
    measure(&plan, args)
}

/// The flags that were given, and apply to no cell of `plan`.
fn idle_flags(plan: &Plan, flags: &Group, args: &Common) -> Vec<&'static str> {
    let any =
        |has: fn(&CellKey) -> bool| plan.cells().any(|cell| has(&cell.key) || has(&cell.write));
    let (blocks, python) = (
        any(|key| key.workers.is_some()),
        any(|key| key.backend.is_some()),
    );
    let typed = plan.datasets.iter().any(|it| it.spec.dtype.is_some());
    let uses = [
        (
            "--size",
            flags.size.is_empty() || any(|key| key.size_mb.is_some()),
        ),
        (
            "--elements",
            flags.elements.is_empty() || any(|key| key.elements.is_some()),
        ),
        ("--dtype", flags.dtype.is_empty() || typed),
        (
            "--chunk-kb",
            flags.chunk_kb.is_empty() || any(|key| key.chunk_kb.is_some()),
        ),
        ("--workers", flags.workers.is_empty() || blocks),
        ("--reads", args.reads.is_none() || blocks),
        ("--batch", args.batch.is_none() || blocks),
        ("--backend", flags.backend.is_empty() || python),
        ("--device", flags.device.is_empty() || python),
        ("--python", args.python.is_none() || python),
    ];
    let idle = uses.into_iter().filter(|(_, is_fine)| !is_fine);
    idle.map(|(flag, _)| flag).collect()
}

fn measure(plan: &Plan, args: &Common) -> Result<Exit> {
    let scratch = Scratch::create(&args.dir)?;
    let machine = Machine::detect(scratch.path());
    let mut folder = open_folder(describe_run(plan, &machine), args)?;
    if cfg!(debug_assertions) {
        say(
            "warning: this build is not optimised, so its figures mean nothing; build with --release",
        );
    }
    let options = runner::Options {
        keep: args.keep,
        reuse: args.reuse,
        timeout: args.timeout.map(|seconds| Duration::from_secs(seconds.0)),
        machine: &machine.id,
    };
    let outcome = runner::run(plan, &scratch, &mut folder.log, options);
    drop(scratch);

    // Whatever ended the run, the samples so far get their summary.
    let rows = folder.finish(outcome.is_ok());
    let place = folder.path.display().to_string();
    if let Err(error) = outcome {
        say(&format!(
            "The samples so far are in {place}. To continue, repeat the command with --resume."
        ));
        let interrupted = Exit::of(&error) == Exit::Interrupted;
        return Err(if interrupted {
            error
        } else {
            Exit::Failed.because(error)
        });
    }
    let rows = rows?;
    print(table::render(&rows))?;
    let cold = |row: &Row| row.status == Status::Ok && row.cache == Some(Cache::Cold);
    if machine.virtual_machine && rows.iter().any(cold) {
        say("This is a virtual machine: its host's cache may have served the cold reads.");
    }
    if args.keep {
        say(&format!(
            "Files:   {}",
            args.dir.join(KEPT_FOLDER).display()
        ));
    }
    say(&format!("Results: {place}"));
    let plots = args.out.as_deref().unwrap_or(Path::new(LOCAL_PLOTS));
    // A shard may have got no dataset.
    if !args.no_charts && !rows.is_empty() {
        let charts = report::write(&StoredRun::read(&folder.path)?, &folder.path, plots)?;
        say(&format!("Charts:  {} ({charts})", plots.display()));
        say(&format!(
            "Report:  {}",
            folder.path.join(REPORT_FILE).display()
        ));
    }

    let failed = rows
        .iter()
        .filter(|row| row.status == Status::Failed)
        .count();
    if failed > 0 {
        say(&format!("error: {failed} of {} cells failed", rows.len()));
        return Ok(Exit::Failed);
    }
    Ok(Exit::Fine)
}

fn describe_run(plan: &Plan, machine: &Machine) -> RunInfo {
    RunInfo {
        schema_version: SCHEMA_VERSION,
        version: env!("CARGO_PKG_VERSION").to_owned(),
        commit: option_env!("ZTBENCH_COMMIT").map(str::to_owned),
        debug_build: cfg!(debug_assertions),
        date: format!("{:.0}", jiff::Timestamp::now()),
        sweep: plan.name.clone(),
        seed: plan.settings.seed,
        runs: plan.settings.runs,
        warmup: plan.settings.warmup,
        shard: plan.shard.map(|shard| shard.to_string()),
        plan: plan.digest.clone(),
        complete: false,
        libraries: plan.libraries(),
        machines: vec![machine.clone()],
    }
}

fn open_folder(info: RunInfo, args: &Common) -> Result<RunFolder> {
    let local = Path::new(LOCAL_RESULTS);
    let latest = || RunFolder::latest_under(local, &info).filter(|_| args.resume);
    let folder = match args.out.clone().or_else(latest) {
        Some(path) => RunFolder::open(&path, info, args.resume)?,
        None => RunFolder::create_under(local, &runner::slug(&info.sweep), info)?,
    };
    if args.resume {
        say(&match folder.log.samples().len() {
            0 => "There is no earlier run of these cells and settings; starting anew.".to_owned(),
            count => format!("Resuming {} after {count} samples.", folder.path.display()),
        });
    }
    Ok(folder)
}
