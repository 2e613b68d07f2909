//! `ztbench history`

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};

use super::Exit;
use super::output::{print, say};
use super::releases::{Flags, Origin, Revision, Side};
use crate::analysis::history::history;
use crate::analysis::release;
use crate::model::Status;
use crate::publish::named_runs;
use crate::render::{self, LOCAL_PLOTS};

/// Names the sweep, by which reports know a race between revisions.
const COMMAND: &str = "history";

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  ztbench history results/local\n  \
    ztbench history --revisions v1.0 v1.1 v1.2 --loader mylib:load")]
pub struct Args {
    /// The folder that holds one folder for each run [default: the published runs in results]. With --revisions, the cells, as for `regress`
    #[arg(value_name = "RESULTS | FILE.toml")]
    path: Option<PathBuf>,
    /// Race these revisions of the repository now, in the same rounds
    #[arg(long, value_name = "REV", num_args = 1.., value_delimiter = ',')]
    revisions: Vec<String>,
    #[command(flatten)]
    flags: Flags,
}

pub fn run(mut args: Args) -> Result<Exit> {
    if args.revisions.is_empty() {
        ensure!(
            args.flags.loaders.loader.is_empty(),
            "--loader needs --revisions, which names the releases to race"
        );
        let out = args.flags.out.as_deref().unwrap_or(Path::new(LOCAL_PLOTS));
        return chart_stored_runs(args.path.as_deref(), out);
    }
    let stray = args.revisions.pop_if(|it| it.ends_with(".toml"));
    let named = args.path.or(stray.map(PathBuf::from));
    let named = named.or_else(|| args.flags.loaders.take_stray());
    race_revisions(&args.revisions, named.as_deref(), &args.flags)
}

fn race_revisions(names: &[String], sweep: Option<&Path>, flags: &Flags) -> Result<Exit> {
    let mut session = flags.session()?;
    let side = |revision: Revision| Side {
        suffix: format!("@{}", revision.short_name()),
        origin: Origin::Revision(revision),
    };
    let sides = Vec::from_iter(oldest_first(names)?.into_iter().map(side));
    ensure!(sides.len() > 1, "--revisions needs two or more");
    let mut sweep = flags.sweep(COMMAND, sweep, sides.len() - 1)?;
    COMMAND.clone_into(&mut sweep.name);
    let (mut plan, _copies) = flags.plan(&sweep, &sides)?;
    let finished = flags.measure(&mut session, &mut plan)?;

    let runs = [(COMMAND.to_owned(), finished.run.clone())];
    if let Some(history) = history(&runs) {
        print(render::history::tables(&history))?;
    }
    let failed = finished
        .run
        .rows
        .iter()
        .filter(|it| it.status == Status::Failed);
    let failed = Vec::from_iter(failed);
    for row in &failed {
        let (name, dataset) = (row.contender.label(), row.dataset.label());
        say(&format!("error: {name} failed on {dataset}: {}", row.note));
    }
    session.report(&finished)?;
    Ok(if failed.is_empty() {
        Exit::Fine
    } else {
        Exit::Failed
    })
}

/// By their numbers if all are releases, since `git tag` lists 1.10 before 1.9. Otherwise each
/// follows its ancestors.
fn oldest_first(names: &[String]) -> Result<Vec<Revision>> {
    let mut revisions: Vec<Revision> = Vec::new();
    for name in names {
        if revisions.iter().all(|it| it.name != *name) {
            revisions.push(Revision::resolve(Path::new("."), name)?);
        }
    }
    revisions.sort_by_cached_key(Revision::depth);
    let is_release = |it: &Revision| release::order(&it.name) < release::order("");
    if revisions.iter().all(is_release) {
        revisions.sort_by_cached_key(|it| release::order(&it.name));
    }
    Ok(revisions)
}

fn chart_stored_runs(results: Option<&Path>, out: &Path) -> Result<Exit> {
    let folder = results.unwrap_or(Path::new("results"));
    let runs = named_runs(folder)?;
    let history = history(&runs).with_context(|| {
        format!(
            "there is no run directly in {}; for unpublished runs, use `ztbench history results/local`",
            folder.display()
        )
    })?;
    print(render::history::tables(&history))?;
    let charts = render::history::charts(&history);
    for chart in &charts {
        render::add_chart(chart, out)?;
    }
    print(format_args!(
        "Charts ({}): {}\n",
        charts.len(),
        out.display()
    ))
}
