//! `ztbench regress`

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::Exit;
use super::output::{print, say, warn};
use crate::plan::{Plan, Roster, Sweep};
use crate::regress::{self, Base, Options};
use crate::results::{LOCAL_RESULTS, new_folder};
use crate::runner::interrupt;
use crate::stats::Verdict;

const REPORT_FILE: &str = "regress.md";

#[derive(Debug, clap::Args)]
#[command(after_help = "Exit status: 0 no regression, 1 a regression, 3 inconclusive.")]
pub struct Args {
    /// What to compare with: a git revision, which is built in your cache folder, or a ztbench binary
    #[arg(long, value_name = "REV | BINARY")]
    base: OsString,
    /// The cells: a built-in sweep or a scenario file
    #[arg(value_name = "NAME | FILE.toml", default_value = "regress")]
    sweep: PathBuf,
    /// A cell has regressed, or improved, once it is shown to differ by more than this
    #[arg(long, value_name = "PERCENT", default_value = "3", value_parser = amount)]
    margin: f64,
    /// A cell is cleared once it is shown to be slower by less than this
    #[arg(long, value_name = "PERCENT", default_value = "10", value_parser = amount)]
    tolerance: f64,
    /// Cells that have no verdict after this long are inconclusive
    #[arg(long, value_name = "MINUTES", default_value = "10", value_parser = amount)]
    budget: f64,
    /// Decides the data and the order of the samples [default: 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// A folder on the disk under test
    #[arg(long, value_name = "SCRATCH", default_value = ".")]
    dir: PathBuf,
    /// Where regress.md goes [default: a new folder under results/local]
    #[arg(long, value_name = "FOLDER")]
    out: Option<PathBuf>,
}

fn amount(text: &str) -> Result<f64, &'static str> {
    let amount = text.parse().ok().filter(|it| (0.0..=1e6).contains(it));
    amount.ok_or("expected a number from 0 to 1000000")
}

pub fn run(args: Args) -> Result<Exit> {
    ensure!(
        args.margin < args.tolerance,
        "--margin has to be smaller than --tolerance"
    );
    let mut sweep = Sweep::find(&args.sweep)?;
    sweep.settings.seed = args.seed.unwrap_or(sweep.settings.seed);
    let roster = Roster::gather(&sweep.contender_names(), &sweep.contenders, None)?;
    let plan = Plan::new(&sweep, roster)?;
    if let Some(out) = &args.out {
        let shown = out.display();
        ensure!(
            !out.join(REPORT_FILE).exists(),
            "{shown} already holds a {REPORT_FILE}; choose another --out"
        );
    }
    let base = Base::find(&args.base)?;
    if let Some(out) = &args.out {
        fs::create_dir_all(out).with_context(|| format!("cannot make {}", out.display()))?;
    }
    if cfg!(debug_assertions) {
        warn(["this build is not optimised, so its times mean little; use --release"]);
    }

    // Not before now: until there are scratch files, Ctrl-C may as well end us on the spot.
    interrupt::install();
    let options = Options {
        margin: args.margin / 100.0,
        tolerance: args.tolerance / 100.0,
        budget: Duration::from_secs_f64(args.budget * 60.0),
        dir: &args.dir,
    };
    let report = regress::run(base, &plan, options)?;
    print(format_args!("{report}\n"))?;

    let now = format!("{:.0}", jiff::Timestamp::now());
    let folder = args
        .out
        .map_or_else(|| new_folder(Path::new(LOCAL_RESULTS), &now, "regress"), Ok)?;
    let path = folder.join(REPORT_FILE);
    fs::write(&path, report.to_markdown())
        .with_context(|| format!("cannot write {}", path.display()))?;
    say(&format!("Report: {}", path.display()));
    Ok(match report.verdict() {
        Verdict::Regressed => Exit::Failed,
        Verdict::Inconclusive => Exit::Inconclusive,
        Verdict::Cleared | Verdict::Improved => Exit::Fine,
    })
}
