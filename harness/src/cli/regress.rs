//! `ztbench regress`

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::Exit;
use super::output::{print, say};
use super::releases::{Flags, Origin, Revision, Side};
use crate::analysis::gate::{Outcome, gate, overall, uncompared};
use crate::plan::{BASE_SUFFIX, Plan};
use crate::render::gate::GateReport;
use crate::store::replace;

const REPORT_FILE: &str = "regress.md";

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Exit status: 0 no regression, 1 a regression or a contender that was not compared, 3 inconclusive.\n\n\
    Examples:\n  ztbench regress --base main --loader mylib:load\n  ztbench regress --base main\n  \
    ztbench regress --old safetensors --new mine mine.toml"
)]
pub struct Args {
    /// What the working tree is compared with: a git revision, or a binary of ztbench
    #[arg(long, value_name = "REV | BINARY", required_unless_present_any = ["old", "new"])]
    base: Option<OsString>,
    /// Gate two contenders instead of two revisions: the one that is to be replaced
    #[arg(
        long,
        value_name = "CONTENDER",
        requires = "new",
        conflicts_with_all = ["base", "install"]
    )]
    old: Option<String>,
    /// The contender that replaces it, in every group of the sweep
    #[arg(long, value_name = "CONTENDER", requires = "old")]
    new: Option<String>,
    /// The cells: a built-in sweep or a scenario file [default: regress, or with --loader a few short loads]
    #[arg(value_name = "NAME | FILE.toml")]
    sweep: Option<PathBuf>,
    #[command(flatten)]
    flags: Flags,
}

pub fn run(mut args: Args) -> Result<Exit> {
    let named = args.sweep.or_else(|| args.flags.loaders.take_stray());
    let flags = &args.flags;
    let mut session = flags.session()?;
    if let Some(out) = &flags.out {
        ensure!(
            !out.join(REPORT_FILE).exists(),
            "{} already holds a {REPORT_FILE}; choose another --out",
            out.display()
        );
    }
    let mut sweep = flags.sweep("regress", named.as_deref(), 1)?;
    let (mut plan, base, _copies) = match args.old.zip(args.new) {
        Some((old, new)) => {
            ensure!(
                !old.eq_ignore_ascii_case(&new),
                "--old and --new are the same; for a twin of the old, use --new control"
            );
            sweep.replace_contenders([&old, &new]);
            let workers = flags.workers();
            let roster = sweep.gather(&sweep.own_workers(workers.python, None)?, workers)?;
            (Plan::of_two(&sweep, &roster, [&old, &new])?, old, None)
        }
        None => {
            let base = find_base(&args.base.unwrap_or_default(), flags)?;
            let label = base.label();
            let sides = [(base, BASE_SUFFIX), (Origin::WorkingTree, "")];
            let sides = sides.map(|(origin, suffix)| Side {
                origin,
                suffix: suffix.to_owned(),
            });
            let (plan, copies) = flags.plan(&sweep, &sides)?;
            (plan, label, Some(copies))
        }
    };

    let finished = flags.measure(&mut session, &mut plan)?;
    let cells = gate(&finished.samples, session.rule);
    let report = GateReport {
        base: &base,
        rule: flags.rule(),
        seed: plan.settings.seed,
        cells: &cells,
        left_out: &plan.left_out,
    };
    print(format_args!("{report}\n"))?;
    let path = finished.folder.join(REPORT_FILE);
    replace(&path, report.to_markdown().as_bytes())?;
    session.report(&finished)?;
    say(&format!("Verdict: {}", path.display()));
    for name in uncompared(&cells) {
        say(&format!(
            "error: no load of `{name}` was timed on both sides"
        ));
    }
    Ok(match overall(&cells) {
        Outcome::Cleared => Exit::Fine,
        Outcome::Inconclusive => Exit::Inconclusive,
        _ => Exit::Failed,
    })
}

fn find_base(given: &OsStr, flags: &Flags) -> Result<Origin> {
    let is_of_ztbench = flags.loaders.loader.is_empty();
    if is_of_ztbench && Path::new(given).is_file() {
        return Ok(Origin::Binary(given.into()));
    }
    let revision = Revision::resolve(Path::new("."), &given.to_string_lossy());
    Ok(Origin::Revision(revision.with_context(
        || match is_of_ztbench {
            true => format!("the base {given:?} is neither a file nor a git revision"),
            false => format!("the base {given:?} is no git revision"),
        },
    )?))
}
