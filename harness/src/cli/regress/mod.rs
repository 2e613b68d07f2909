//! `ztbench regress`

mod base;
mod builds;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, ensure};

use self::base::Base;
use super::Exit;
use super::output::{print, say};
use super::session::Session;
use crate::analysis::gate::{Outcome, gate, overall};
use crate::plan::{Amount, Plan, Roster, Sampling, Sweep, Workers};
use crate::render::gate::GateReport;
use crate::stats::Rule;
use crate::store::replace;

const REPORT_FILE: &str = "regress.md";
/// In minutes.
const DEFAULT_BUDGET: f64 = 10.0;

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Exit status: 0 no regression, 1 a regression, 3 inconclusive.\n\n\
    Examples:\n  ztbench regress --base main\n  ztbench regress --old safetensors --new mine mine.toml"
)]
pub struct Args {
    /// The build to compare with: a git revision, which is built in your cache folder, or a binary
    #[arg(long, value_name = "REV | BINARY", required_unless_present_any = ["old", "new"])]
    base: Option<OsString>,
    /// Gate two contenders instead of two builds: the one that is to be replaced
    #[arg(
        long,
        value_name = "CONTENDER",
        requires = "new",
        conflicts_with = "base"
    )]
    old: Option<String>,
    /// The contender that replaces it, in every group of the sweep
    #[arg(long, value_name = "CONTENDER", requires = "old")]
    new: Option<String>,
    /// The cells: a built-in sweep or a scenario file
    #[arg(value_name = "NAME | FILE.toml", default_value = "regress")]
    sweep: PathBuf,
    /// A cell has regressed, or improved, once it is shown to differ by more than this
    #[arg(long, value_name = "PERCENT", default_value_t = Amount(100.0 * Rule::default().margin))]
    margin: Amount,
    /// A cell is cleared once it is shown to be slower by less than this
    #[arg(long, value_name = "PERCENT", default_value_t = Amount(100.0 * Rule::default().tolerance))]
    tolerance: Amount,
    /// While the budget lasts, go on until this slowdown is ruled out too [default: 5]
    #[arg(long, value_name = "PERCENT")]
    precision: Option<Amount>,
    /// Cells that have no verdict after this long are inconclusive [default: the sweep's, or 10]
    #[arg(long, value_name = "MINUTES")]
    budget: Option<Amount>,
    /// Decides the data and the order of the samples [default: 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// A folder on the disk under test
    #[arg(long, value_name = "SCRATCH", default_value = ".")]
    dir: PathBuf,
    /// Where regress.md and the results go [default: a new folder under results/local]
    #[arg(long, value_name = "FOLDER")]
    out: Option<PathBuf>,
    /// Run the Python contenders in this interpreter
    #[arg(long, value_name = "PATH")]
    python: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<Exit> {
    ensure!(
        args.margin.0 < args.tolerance.0,
        "--margin has to be smaller than --tolerance"
    );
    let mut session = Session::new(&args.dir, args.out.as_deref());
    anyhow::ensure!(
        session.store.is_none(),
        "--dir must be a local folder for `regress`"
    );
    session.check_out_is_free()?;
    if let Some(out) = args
        .out
        .as_ref()
        .filter(|out| out.join(REPORT_FILE).exists())
    {
        anyhow::bail!(
            "{} already holds a {REPORT_FILE}; choose another --out",
            out.display()
        );
    }
    let mut sweep = Sweep::find(&args.sweep)?;
    sweep.settings.budget.get_or_insert(DEFAULT_BUDGET);
    sweep.sample_by(&Sampling {
        precision: args.precision,
        budget: args.budget,
        seed: args.seed,
        ..Sampling::default()
    });
    let pair = args
        .old
        .as_deref()
        .zip(args.new.as_deref())
        .map(<[&str; 2]>::from);
    if let Some([old, new]) = pair {
        ensure!(
            old != new,
            "--old and --new are the same; for a twin of the old, use --new control"
        );
        sweep.replace_contenders([old, new]);
    }
    let workers = Workers {
        python: args.python.as_deref(),
        ..Workers::default()
    };
    let roster = Roster::gather(&sweep.contender_names(), &sweep.contenders, workers)?;
    let (plan, base, _binaries) = match pair {
        Some(pair) => (
            Plan::of_two(&sweep, &roster, pair)?,
            pair[0].to_owned(),
            None,
        ),
        None => {
            // A mistake in the sweep should not wait for the base to be built.
            Plan::new(&sweep, &roster)?;
            let building = Instant::now();
            let base = Base::find(&args.base.clone().unwrap_or_default())?;
            session.start += building.elapsed();
            let (plan, binaries) = builds::plan(&sweep, &base, workers)?;
            (plan, base.label, Some(binaries))
        }
    };
    let rule = Rule {
        margin: args.margin.0 / 100.0,
        tolerance: args.tolerance.0 / 100.0,
        ..Rule::default()
    };
    session.rule = rule.divided_among(plan.gated_cells());

    let finished = session.measure(&plan, session.scratch()?)?;
    let cells = gate(&finished.samples, session.rule);
    let report = GateReport {
        base: &base,
        rule,
        seed: plan.settings.seed,
        cells: &cells,
        left_out: &plan.left_out,
    };
    print(format_args!("{report}\n"))?;
    let path = finished.folder.join(REPORT_FILE);
    replace(&path, report.to_markdown().as_bytes())?;
    session.report(&finished)?;
    say(&format!("Verdict: {}", path.display()));
    Ok(match overall(&cells) {
        Outcome::Regressed => Exit::Failed,
        Outcome::Inconclusive => Exit::Inconclusive,
        _ => Exit::Fine,
    })
}
