//! The contenders that there are, as their workers describe them.

use std::collections::BTreeMap;
use std::ops::Index;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use crate::model::unknown;
use crate::peers;
use crate::protocol::Contender;
use crate::runner::{Miss, WorkerCommand};

/// Long enough for an interpreter to start from a slow network disk.
const DESCRIBE_LIMIT: Duration = Duration::from_secs(120);

/// A contender and the worker that runs it.
#[derive(Clone, Debug, Default)]
pub struct Entry {
    pub contender: Contender,
    pub worker: WorkerCommand,
}

impl Entry {
    /// Such as `safetensors 0.8.0`.
    pub fn library(&self) -> String {
        format!("{} {}", self.contender.library, self.contender.version)
            .trim()
            .to_owned()
    }
}

/// In the order in which the workers list them.
#[derive(Clone, Debug, Default)]
pub struct Roster(Vec<Entry>);

impl Roster {
    /// Asks our own worker, the user's, and the Python one if `names` has use for it.
    pub fn gather(
        names: &[String],
        own: &BTreeMap<String, WorkerCommand>,
        python: Option<&Path>,
    ) -> Result<Self> {
        let mut roster = Self::default();
        let built_in = WorkerCommand::built_in()?;
        roster.add(
            &built_in,
            built_in
                .describe(names, DESCRIBE_LIMIT)
                .context("the built-in worker")?,
        );

        let mut others = Self::default();
        for (name, worker) in own {
            if roster.get(name).is_some() || peers::names().any(|peer| peer == name) {
                bail!("contender `{name}` is built in; give yours another name");
            }
            let described = worker.describe(std::slice::from_ref(name), DESCRIBE_LIMIT);
            let described = described.with_context(|| format!("contender `{name}`"))?;
            let Some(contender) = described.iter().find(|contender| &contender.name == name) else {
                let offered = described.iter().map(|contender| contender.name.as_str());
                bail!(
                    "the command of `{name}` says: {}",
                    unknown("contender", name, offered)
                );
            };
            others.add(worker, [contender.clone()]);
        }

        let files = others
            .iter()
            .filter_map(|entry| entry.contender.file_of.as_ref());
        let is_peer = |name: &String| peers::names().any(|peer| peer == name);
        if names.iter().chain(files).any(is_peer) {
            roster.add_python(python)?;
        }
        // Even without Python, these names are no typing mistakes.
        roster.add_absent_python(peers::NOT_INSTALLED);
        roster.0.extend(others.0);
        Ok(roster)
    }

    fn add_python(&mut self, python: Option<&Path>) -> Result<()> {
        let Some(line) = peers::command(python)? else {
            return Ok(());
        };
        let worker = WorkerCommand::new(&line[0], &line[1..]);
        match worker.describe(&[], DESCRIBE_LIMIT) {
            Ok(contenders) => self.add(&worker, contenders),
            Err(miss) if python.is_some() || miss == Miss::Interrupted => {
                return Err(miss).context("the Python worker");
            }
            Err(miss) => self.add_absent_python(&format!(
                "the Python contenders do not start; repeat `ztbench peers install` ({miss})"
            )),
        }
        Ok(())
    }

    fn add_absent_python(&mut self, reason: &str) {
        let absent = peers::names().map(|name| Contender {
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
                let worker = worker.clone();
                self.0.push(Entry { contender, worker });
            }
        }
    }

    pub fn get(&self, name: &str) -> Option<&Entry> {
        self.iter().find(|entry| entry.contender.name == name)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Entry> {
        self.0.iter()
    }
}

/// For the names in a plan, which have been checked.
impl Index<&String> for Roster {
    type Output = Entry;

    fn index(&self, name: &String) -> &Entry {
        self.get(name)
            .expect("a plan holds only contenders of its roster")
    }
}
