//! The contenders that there are, as their workers describe them.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use crate::client::WorkerCommand;
use crate::model::{Profile, SampleError, unknown};
use crate::peers;
use crate::protocol::Contender;

/// Long enough for an interpreter to start from a slow network disk.
const DESCRIBE_LIMIT: Duration = Duration::from_secs(120);

/// A contender and the worker that runs it.
#[derive(Clone, Debug, Default)]
pub struct Entry {
    pub contender: Contender,
    pub profile: Profile,
    pub worker: WorkerCommand,
}

/// Where the workers come from.
#[derive(Clone, Copy, Debug, Default)]
pub struct Workers<'a> {
    /// Instead of the installed interpreter.
    pub python: Option<&'a Path>,
    /// Instead of the usual limit on `describe`.
    pub timeout: Option<Duration>,
}

/// In the order in which the workers list them.
#[derive(Clone, Debug, Default)]
pub struct Roster {
    entries: Vec<Arc<Entry>>,
    /// By name in lower case.
    places: HashMap<String, usize>,
}

impl Entry {
    pub fn new(contender: Contender, worker: WorkerCommand) -> Self {
        let library = format!("{} {}", contender.library, contender.version);
        let mut profile = Profile {
            library: library.trim().to_owned(),
            file_of: contender.file_of.clone().unwrap_or_default(),
            file: Profile::file_label(&contender.format, &contender.encoding),
            loader: contender.loader.clone(),
            role: contender.role.unwrap_or_default(),
        };
        profile.complete(&contender.name);
        Self {
            contender,
            profile,
            worker,
        }
    }

    /// Whether it takes the real type `name`.
    pub fn takes(&self, name: &str) -> bool {
        let matches = |taken: &String| match taken.strip_suffix('*') {
            Some(start) => name.starts_with(start),
            None => taken == name,
        };
        self.contender.real_types.iter().any(matches)
    }
}

impl Roster {
    /// Asks our own worker, the user's, and the Python one if `names` has use for it.
    ///
    /// The user's contender takes the place of a built-in one of the same name.
    pub fn gather(
        names: &[String],
        own: &BTreeMap<String, WorkerCommand>,
        workers: Workers,
    ) -> Result<Self> {
        let limit = workers.timeout.unwrap_or(DESCRIBE_LIMIT);
        let mut roster = Self::of_own(own, workers)?;
        let files = roster.iter().filter_map(|it| it.contender.file_of.as_ref());
        let is_peer = |name: &String| {
            peers::names()
                .chain(peers::STARTUP)
                .any(|peer| peer == name)
        };
        let needs_python = names.iter().chain(files).any(is_peer);

        let built_in = WorkerCommand::built_in()?;
        let described = built_in.describe(names, limit);
        roster.add(
            &built_in,
            described.context("the built-in worker")?.contenders,
        );
        if needs_python {
            roster.add_python(workers.python, names, limit)?;
        }
        // Even without Python, these names are no typing mistakes.
        roster.add_absent_python(names, peers::NOT_INSTALLED);
        Ok(roster)
    }

    /// Only the user's contenders.
    pub fn of_own(own: &BTreeMap<String, WorkerCommand>, workers: Workers) -> Result<Self> {
        let limit = workers.timeout.unwrap_or(DESCRIBE_LIMIT);
        let mut roster = Self::default();
        for (name, worker) in own {
            let described = worker.describe(std::slice::from_ref(name), limit);
            let described = described
                .with_context(|| format!("contender `{name}`"))?
                .contenders;
            let Some(contender) = described.iter().find(|contender| &contender.name == name) else {
                let offered = described.iter().map(|contender| contender.name.as_str());
                let mistake = unknown("contender", name, offered);
                bail!("the command of `{name}` says: {mistake}");
            };
            roster.add(worker, [contender.clone()]);
        }
        Ok(roster)
    }

    fn add_python(
        &mut self,
        python: Option<&Path>,
        names: &[String],
        limit: Duration,
    ) -> Result<()> {
        let Some(line) = peers::command(python)? else {
            return Ok(());
        };
        let worker = WorkerCommand::new(&line[0], &line[1..]);
        match worker.describe(names, limit) {
            Ok(described) => self.add(&worker, described.contenders),
            Err(error) if python.is_some() || error == SampleError::Interrupted => {
                return Err(error).context("the Python worker");
            }
            Err(error) => self.add_absent_python(
                names,
                &format!(
                    "the Python contenders do not start; repeat `ztbench peers install` ({error})"
                ),
            ),
        }
        Ok(())
    }

    fn add_absent_python(&mut self, names: &[String], reason: &str) {
        let asked = peers::STARTUP
            .into_iter()
            .filter(|it| names.iter().any(|name| name == it));
        let absent = peers::names().chain(asked).map(|name| Contender {
            name: name.to_owned(),
            has_backend: true,
            unavailable: Some(reason.to_owned()),
            ..Contender::default()
        });
        self.add(&WorkerCommand::default(), absent);
    }

    /// Adds those whose names are not taken.
    pub fn add(&mut self, worker: &WorkerCommand, contenders: impl IntoIterator<Item = Contender>) {
        for contender in contenders {
            if self.get(&contender.name).is_none() {
                self.places
                    .insert(contender.name.to_lowercase(), self.entries.len());
                self.entries
                    .push(Arc::new(Entry::new(contender, worker.clone())));
            }
        }
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Entry>> {
        Some(&self.entries[*self.places.get(&name.to_lowercase())?])
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.entries.iter()
    }

    /// Whether `entry` reads a model of `format` as it is. One that reads any format gives way,
    /// unless it `was_named`, to the contender with the same loader that is made for this one.
    pub(super) fn reads_as_is(&self, entry: &Entry, format: &str, was_named: bool) -> bool {
        let lists =
            |entry: &Entry, format: &str| entry.contender.reads.iter().any(|it| it == format);
        let has_specialist = || {
            let mut siblings = self
                .iter()
                .filter(|it| it.profile.loader == entry.profile.loader);
            siblings.any(|it| lists(it, format))
        };
        lists(entry, format) || (lists(entry, "*") && (was_named || !has_specialist()))
    }
}
