//! Releases of the user's own loader, each in a copy of the repository.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};

use super::{Origin, Side, git};
use crate::cli::Exit;
use crate::cli::output::{say, warn};
use crate::client::WorkerCommand;
use crate::model::Subject;
use crate::peers::Overlay;
use crate::plan::{Checkout, Entry, Plan, Release, Roster, Sweep, Workers, interpreter};
use crate::user_cache;

const PIP: &str = "python -m pip install --quiet --disable-pip-version-check .";
const NOT_OWN: &str = "it is no part of this repository, so every revision would run the same code";

pub struct Copies<'a> {
    pub sweep: &'a Sweep,
    pub workers: Workers<'a>,
    /// The shell command that builds a copy.
    pub install: Option<&'a str>,
    /// It holds the copies for as long as they race.
    pub folder: &'a Path,
}

impl Copies<'_> {
    /// The race between `sides`, in which each contender that was `asked` for has to take part.
    /// Of more than two, a side that does not start is only warned of.
    pub fn plan(&self, sides: &[Side], asked: &[String]) -> Result<Plan> {
        let repository = git::repository_around(Path::new("."))?;
        let (mut releases, mut newest) = (Vec::new(), None);
        // The newest first, since a mistake there should not wait for the others to be built.
        for (index, side) in sides.iter().enumerate().rev() {
            let (version, commit) = side.origin.version_and_commit();
            let folder = self.folder.join(format!("{index:03}"));
            let started = self.start(&side.origin, &repository, folder);
            let roster = match started.with_context(|| format!("at {}", side.origin.label())) {
                Ok((workers, roster)) => {
                    newest = newest.or(Some(workers));
                    Ok(with_version(&roster, &version))
                }
                Err(error) if sides.len() > 2 && Exit::of(&error) != Exit::Interrupted => {
                    let reason = Vec::from_iter(format!("{error:#}").split_whitespace()).join(" ");
                    warn([&reason]);
                    Err(reason)
                }
                Err(error) => return Err(error),
            };
            let name = asked.first().cloned().unwrap_or_default();
            let subject = Subject {
                name,
                version,
                commit,
                contenders: Vec::new(),
            };
            let suffix = side.suffix.clone();
            releases.insert(
                0,
                Release {
                    subject,
                    suffix,
                    roster,
                },
            );
        }
        let working = releases.iter().filter(|it| it.roster.is_ok()).count();
        let Some(newest) = newest.filter(|_| working > 1) else {
            bail!("fewer than two of the revisions can run");
        };
        let mut plan = Plan::new(self.sweep, &self.sweep.gather(&newest, self.workers)?)?;
        let is_own = |entry: &Entry| entry.worker.folder.is_some();
        plan.keep_compared(asked, is_own, NOT_OWN)
            .map_err(|error| Exit::Failed.because(error))?;
        plan.across(&releases)
    }

    /// Copies and builds one side, and asks its workers what they are.
    fn start(
        &self,
        origin: &Origin,
        repository: &Path,
        folder: PathBuf,
    ) -> Result<(BTreeMap<String, WorkerCommand>, Roster)> {
        let sources = folder.join("sources");
        match origin {
            Origin::Revision(revision) => revision.check_out(&sources)?,
            _ => git::copy_working_tree(repository, &sources)?,
        }
        let mut checkout = Checkout {
            repository: repository.to_owned(),
            folder,
            sources,
            environment: None,
        };
        self.build(&mut checkout, &origin.label())?;
        let workers = (self.sweep).own_workers(self.workers.python, Some(&checkout))?;
        let roster = Roster::of_own(&workers, self.workers)?;
        Ok((workers, roster))
    }

    /// It runs in the copy of the working folder, or of the nearest package around that.
    fn build(&self, checkout: &mut Checkout, label: &str) -> Result<()> {
        let here = std::env::current_dir()?.canonicalize()?;
        let here = checkout
            .sources
            .join(here.strip_prefix(&checkout.repository)?);
        let mut folders = here
            .ancestors()
            .take_while(|it| it.starts_with(&checkout.sources));
        let package = folders.clone().find(|folder| is_package(folder));
        let (command, folder) = match (self.install, package) {
            (Some(""), _) | (None, None) => return Ok(()),
            (Some(command), _) => (command, folders.find(|it| it.is_dir()).unwrap_or(&here)),
            (None, Some(package)) => (PIP, package),
        };
        say(&format!("Building {label}: {command}"));
        let mut shell = Command::new("sh");
        shell.args(["-c", command]).current_dir(folder);
        // The copies must not share what they build.
        shell.env_remove("CARGO_TARGET_DIR");
        if package.is_some() || self.sweep.has_functions() || command.contains("pip") {
            let python = interpreter(self.workers.python)?;
            let overlay = Overlay::create(&python, checkout.folder.join("environment"))?;
            shell.envs(overlay.variables()).env_remove("CONDA_PREFIX");
            checkout.environment = Some(overlay);
        }
        user_cache::run(&mut shell).with_context(|| format!("`{command}` failed; see --install"))
    }
}

/// Many a `pyproject.toml` holds only the settings of tools, and nothing for pip to install.
fn is_package(folder: &Path) -> bool {
    let Ok(text) = fs::read_to_string(folder.join("pyproject.toml")) else {
        return false;
    };
    let is_described =
        |it: toml::Table| it.contains_key("project") || it.contains_key("build-system");
    folder.join("setup.py").exists() || text.parse().map_or(true, is_described)
}

/// Rows name the revision, unless the package knows its own version.
fn with_version(roster: &Roster, version: &str) -> Roster {
    let mut named = Roster::default();
    for entry in roster.iter() {
        let mut contender = entry.contender.clone();
        if contender.version.is_empty() {
            version.clone_into(&mut contender.version);
        }
        named.add(&entry.worker, [contender]);
    }
    named
}
