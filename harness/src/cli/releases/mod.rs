//! What `regress` and `history --revisions` share: racing releases, each against the one before.

mod binary;
mod builds;
mod copies;
mod git;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use self::copies::Copies;
pub use self::git::Revision;
use super::session::{Finished, Session};
use crate::measure::Scratch;
use crate::model::Subject;
use crate::plan::{Amount, Count, Group, LoaderFlags, Plan, Sampling, Sweep, Workers};
use crate::render::LOCAL_PLOTS;
use crate::stats::Rule;
use crate::store::LOCAL_RESULTS;
use crate::user_cache;

/// In minutes: for a sweep that names none, and for each step between releases of a user's loader.
const DEFAULT_BUDGET: f64 = 10.0;
const BUDGET_PER_STEP: f64 = 1.5;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Measuring")]
pub struct Flags {
    /// A cell has regressed, or improved, once it is shown to differ by more than this
    #[arg(long, value_name = "PERCENT", default_value_t = Amount(100.0 * Rule::default().margin))]
    margin: Amount,
    /// A cell is cleared once it is shown to be slower by less than this
    #[arg(long, value_name = "PERCENT", default_value_t = Amount(100.0 * Rule::default().tolerance))]
    tolerance: Amount,
    /// While the budget lasts, go on until this slowdown is ruled out too [default: 5]
    #[arg(long, value_name = "PERCENT")]
    precision: Option<Amount>,
    /// Cells that have no verdict after this long are inconclusive [default: the sweep's, or 10; with --loader, 1.5 for each pair]
    #[arg(long, value_name = "MINUTES")]
    budget: Option<Amount>,
    /// Take this many timed rounds, whatever the verdicts and the budget
    #[arg(long, value_name = "N")]
    runs: Option<Count<100_000>>,
    /// Rounds before the timed ones [default: 1]
    #[arg(long, value_name = "N")]
    warmup: Option<u16>,
    /// Decides the data and the order of the samples [default: 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// A folder on the disk under test
    #[arg(long, value_name = "SCRATCH", default_value = ".")]
    dir: PathBuf,
    /// Where results and charts go [default: a new folder under results/local, and plots/local]
    #[arg(long, value_name = "FOLDER")]
    pub out: Option<PathBuf>,
    /// Write neither charts nor the report; `ztbench plot` draws them later
    #[arg(long)]
    no_charts: bool,
    /// Fail a worker that is silent for this long [default: 120, and 1 for every 2 MiB]
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<Count<1_000_000>>,
    #[command(flatten)]
    pub loaders: LoaderFlags,
    /// The shell command that builds each revision's copy, in an environment of its own [default: pip, if there is a pyproject.toml]
    #[arg(long, value_name = "COMMAND")]
    install: Option<String>,
    #[command(flatten)]
    cells: Group,
}

/// One of the releases that race.
pub struct Side {
    pub origin: Origin,
    /// Ends the names of its contenders.
    pub suffix: String,
}

pub enum Origin {
    /// With no loader of the user's, this stands for the running build.
    WorkingTree,
    Revision(Revision),
    /// Of `ztbench`.
    Binary(PathBuf),
}

impl Origin {
    /// It holds the user's text, and no absolute path.
    pub fn label(&self) -> String {
        match self {
            Self::WorkingTree => "the working tree".to_owned(),
            Self::Revision(revision) => revision.label(),
            Self::Binary(path) => {
                let name = path.file_name().unwrap_or(path.as_os_str());
                format!("the binary {}", name.display())
            }
        }
    }

    fn version_and_commit(&self) -> (String, Option<String>) {
        match self {
            Self::WorkingTree => (self.label(), git::describe(Path::new(".")).1),
            Self::Revision(it) => (it.short_name().to_owned(), Some(it.commit.clone())),
            Self::Binary(_) => (self.label(), None),
        }
    }
}

impl Flags {
    /// Checks all that needs no work.
    pub fn session(&self) -> Result<Session<'_>> {
        ensure!(
            self.margin.0 < self.tolerance.0,
            "--margin has to be smaller than --tolerance"
        );
        let session = Session {
            draws_charts: !self.no_charts,
            timeout: self.workers().timeout,
            ..Session::new(&self.dir, self.out.as_deref())
        };
        ensure!(
            session.store.is_none(),
            "--dir must be a local folder for a race between releases"
        );
        session.check_out_is_free()?;
        Ok(session)
    }

    pub fn workers(&self) -> Workers<'_> {
        Workers {
            python: self.loaders.python.as_deref(),
            timeout: self.timeout.map(|seconds| Duration::from_secs(seconds.0)),
        }
    }

    pub fn rule(&self) -> Rule {
        Rule {
            margin: self.margin.0 / 100.0,
            tolerance: self.tolerance.0 / 100.0,
            ..Rule::default()
        }
    }

    /// The cells of `command`: those of the sweep that is `named`, or else the usual ones. The
    /// user's loaders replace its built-in contenders. `steps` counts the pairs of releases.
    pub fn sweep(&self, command: &str, named: Option<&Path>, steps: usize) -> Result<Sweep> {
        let has_loaders = !self.loaders.loader.is_empty();
        let mut sweep = match named {
            None if has_loaders => {
                let mut sweep = Sweep::of_short_loads(command, &self.cells);
                sweep.settings.budget = Some(BUDGET_PER_STEP * steps as f64);
                sweep
            }
            _ => {
                let mut sweep = Sweep::find(named.unwrap_or(Path::new("regress")))?;
                sweep.narrow(self.cells.clone());
                sweep
            }
        };
        sweep.find_models(Path::new(""))?;
        let loaders = sweep.define_loaders(&self.loaders)?;
        if has_loaders {
            sweep.replace_built_in_contenders(&loaders);
            if !self.cells.model.is_empty() {
                sweep.prefer_models_as_they_are(&self.loaders);
            }
        }
        sweep.settings.budget.get_or_insert(DEFAULT_BUDGET);
        sweep.sample_by(&Sampling {
            precision: self.precision,
            budget: self.budget,
            seed: self.seed,
            warmup: self.warmup,
            reads: self.loaders.block_reads(),
            ..Sampling::default()
        });
        Ok(sweep)
    }

    /// The race between `sides`, oldest first, and the folder that holds them meanwhile.
    pub fn plan(&self, sweep: &Sweep, sides: &[Side]) -> Result<(Plan, Scratch)> {
        // Not on the disk under test, which may be slow or forbid running programs.
        let folder = Scratch::create(&user_cache::required()?.join("regress"))?;
        let (own, built_in): (Vec<_>, Vec<_>) =
            (sweep.asked_for().into_iter()).partition(|name| sweep.is_own(name));
        let repository = sides.iter().find_map(|side| match &side.origin {
            Origin::Revision(revision) => Some(&revision.repository),
            _ => None,
        });
        let is_foreign = repository.is_some_and(|it| !builds::is_ztbench(it));
        if is_foreign || (repository.is_some() && built_in.is_empty() && !own.is_empty()) {
            ensure!(
                !own.is_empty(),
                "name this repository's loader with --loader package.module:function; \
                 without one the race is between builds of ztbench, whose repository this is not"
            );
            let copies = Copies {
                sweep,
                workers: self.workers(),
                install: self.install.as_deref(),
                folder: folder.path(),
            };
            let asked = [own, self.cells.formats.clone()].concat();
            return Ok((copies.plan(sides, &asked)?, folder));
        }
        ensure!(
            self.install.is_none(),
            "--install builds a loader of your own; name it with --loader"
        );
        let plan = builds::plan(sweep, sides, self.workers(), folder.path())?;
        Ok((plan, folder))
    }

    /// The budget counts from here, so that it leaves out the building.
    pub fn measure(&self, session: &mut Session, plan: &mut Plan) -> Result<Finished> {
        plan.settings.runs = self.runs.map(|runs| runs.0 as u32);
        session.rule = self.rule().divided_among(plan.gated_cells());
        session.start = Instant::now();
        if self.out.is_none() {
            // The user's repository is to look as it did.
            let folders = [
                Some(LOCAL_RESULTS),
                session.draws_charts.then_some(LOCAL_PLOTS),
            ];
            for folder in folders
                .into_iter()
                .flatten()
                .map(Path::new)
                .filter(|it| !it.exists())
            {
                fs::create_dir_all(folder)?;
                fs::write(folder.join(".gitignore"), "*\n")?;
            }
        }
        session.measure(plan, session.scratch()?)
    }
}

/// What a run is about: the releases that race, or else the user's own loader if it has one.
pub fn subjects(plan: &Plan) -> Vec<Subject> {
    let cells = plan.reads().map(|(.., cell)| cell);
    let own = cells.filter_map(|it| Some((it, it.loader.entry.worker.folder.as_ref()?)));
    let mut own = own
        .filter(|(it, _)| it.contender.name == it.loader.key.name)
        .peekable();
    let Some(&(first, folder)) = own.peek().filter(|_| plan.subjects.is_empty()) else {
        return plan.subjects.clone();
    };
    let (tag, commit) = git::describe(folder);
    let declared = Some(first.loader.entry.contender.version.clone());
    let mut contenders = Vec::from_iter(own.map(|(it, _)| it.contender.name.clone()));
    contenders.sort();
    contenders.dedup();
    vec![Subject {
        name: first.contender.name.clone(),
        version: declared
            .filter(|it| !it.is_empty())
            .or(tag)
            .unwrap_or_default(),
        commit,
        contenders,
    }]
}
