//! A row of the table, and what the runner is told about it.

use anyhow::{Result, bail};

use super::{Library, OWNED_STRATEGY, Read, VIEW_STRATEGY, Write, version};
use crate::model::{Mode, Role, Scenario};
use crate::protocol::{Contender, Strategy};
use crate::worker::{Call, Goal, Task, Work, for_each_file};

pub(crate) struct Entry {
    pub name: String,
    pub library: Box<dyn Library>,
    pub(super) file: FileKind,
    pub loader: Loader,
    pub(super) file_of: Option<&'static str>,
    /// The formats that it reads as others wrote them.
    pub(super) reads: Vec<&'static str>,
    pub(super) usual_rank: Option<u8>,
    pub(super) real_types: Vec<&'static str>,
}

#[derive(Clone)]
pub(super) struct FileKind {
    pub format: &'static str,
    pub extension: &'static str,
    pub encoding: String,
}

/// One library, called in one way.
#[derive(Clone, Copy)]
pub(crate) struct Loader {
    pub(super) words: &'static str,
    pub(super) origin: Origin,
    pub role: Role,
    pub scenarios: &'static [Scenario],
}

/// Where a library comes from, which gives its name and version.
#[derive(Clone, Copy)]
pub(super) enum Origin {
    Workspace(&'static str),
    Crate(&'static str),
    /// The `ztensor` crate on crates.io, in the series that starts like this.
    Upstream(&'static str),
}

pub(super) fn file(format: &'static str, extension: &'static str) -> FileKind {
    FileKind {
        format,
        extension,
        encoding: String::new(),
    }
}

impl FileKind {
    pub fn encoded(&self, encoding: &str) -> Self {
        let encoding = encoding.to_owned();
        Self { encoding, ..*self }
    }
}

pub(super) fn loader(
    words: &'static str,
    origin: Origin,
    role: Role,
    scenarios: &'static [Scenario],
) -> Loader {
    Loader {
        words,
        origin,
        role,
        scenarios,
    }
}

impl Loader {
    pub(super) fn called(self, words: &'static str) -> Self {
        Self { words, ..self }
    }

    pub(super) fn only(self, scenarios: &'static [Scenario]) -> Self {
        Self { scenarios, ..self }
    }
}

pub(super) fn entry(
    name: &str,
    file: &FileKind,
    loader: Loader,
    library: impl Library + 'static,
) -> Entry {
    Entry {
        name: name.to_owned(),
        real_types: library.real_types(),
        library: Box::new(library),
        file: file.clone(),
        loader,
        file_of: None,
        reads: Vec::new(),
        usual_rank: None,
    }
}

impl Entry {
    pub(super) fn on_file_of(self, writer: &'static str) -> Self {
        let file_of = Some(writer);
        Self { file_of, ..self }
    }

    pub(super) fn reading(mut self, formats: &[&'static str]) -> Self {
        self.reads.extend(formats);
        self
    }

    /// Makes it a usual way to load its format. Python's libraries rank before it, and ours last.
    pub(super) fn usual(mut self) -> Self {
        self.usual_rank = Some(if self.loader.role == Role::Ours { 9 } else { 3 });
        let format = self.file.format;
        self.reading(&[format])
    }

    pub(super) fn describe(&self) -> Contender {
        let (library, version) = match self.loader.origin {
            Origin::Workspace(name) => (name, Some(env!("CARGO_PKG_VERSION"))),
            Origin::Crate(name) => (name, version::locked(name, "")),
            Origin::Upstream(series) => ("upstream ztensor", version::locked("ztensor", series)),
        };
        let mut contender = Contender {
            name: self.name.clone(),
            library: library.to_owned(),
            version: version.unwrap_or_default().to_owned(),
            scenarios: self
                .loader
                .scenarios
                .iter()
                .map(ToString::to_string)
                .collect(),
            format: self.file.format.to_owned(),
            encoding: self.file.encoding.clone(),
            extension: self.file.extension.to_owned(),
            loader: self.loader.words.to_owned(),
            role: Some(self.loader.role),
            reads: self.reads.iter().map(ToString::to_string).collect(),
            usual_rank: self.usual_rank,
            real_types: self.real_types.iter().map(ToString::to_string).collect(),
            strategies: self.strategies(),
            casts: self.library.casts() && self.loader.role != Role::Tuned,
            url_schemes: match self.library.takes_urls() {
                true => ["http", "https", "s3", "hf"].map(String::from).into(),
                false => Vec::new(),
            },
            file_of: self.file_of.map(str::to_owned),
            ..Contender::default()
        };
        self.library.describe(&mut contender);
        contender
    }

    /// Those of the library's strategies that this contender can follow.
    fn strategies(&self) -> Vec<Strategy> {
        let can = |scenario| self.loader.scenarios.contains(&scenario);
        let has_both_modes = can(Scenario::ZeroCopy) && can(Scenario::Selective);
        let mut strategies = self.library.strategies();
        strategies.retain_mut(|Strategy { name, tasks, .. }| {
            tasks.retain(|task| task.parse().map_or(self.file_of.is_none(), can));
            let is_mode = [VIEW_STRATEGY, OWNED_STRATEGY].contains(&name.as_str());
            !tasks.is_empty() && (has_both_modes || !is_mode) && self.loader.role != Role::Tuned
        });
        strategies
    }

    /// The line of code for `task`, whose read delivered this `mode`.
    pub fn call(&self, task: &Task, mode: Option<Mode>) -> Call {
        let work = match (task.scenario, &task.goal, mode) {
            (None, ..) => Work::Write,
            (_, Goal::Blocks(_), _) => Work::Rows,
            (_, Goal::Slices(_), _) => Work::Slice,
            (.., Some(Mode::View)) => Work::Views,
            (Some(Scenario::Selective), ..) => Work::Select,
            _ => Work::Load,
        };
        if task.is_tuned {
            let name = &self.name;
            return Call::comment(&format!(
                "harness/examples/{name}.rs: cargo run --release --example {name} -- \"$path\""
            ));
        }
        let mut call = self.library.call(work, task);
        if let Some(to) = task.cast.filter(|_| self.loader.role == Role::Rival) {
            call = call.remark(&format!("with a cast to {to} in place of the copy"));
        }
        if self.loader.role == Role::Rival && task.as_is.is_some() {
            call.code = for_each_file(call.code, &task.path, &self.library.opened_files(task));
        }
        call
    }
}

/// Stands in for a library whose cargo feature is off.
#[cfg_attr(
    all(feature = "hdf5", feature = "torch", feature = "zarr"),
    expect(dead_code)
)]
pub(super) struct NotBuilt(pub &'static str);

impl std::fmt::Display for NotBuilt {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "ztbench was built without the feature `{}`", self.0)
    }
}

impl Library for NotBuilt {
    fn call(&self, _: Work, _: &Task) -> Call {
        Call::comment(&self.to_string())
    }

    fn describe(&self, contender: &mut Contender) {
        contender.unavailable = Some(self.to_string());
    }

    fn prepare_write<'a>(&'a self, _: &'a Task) -> Result<Write<'a>> {
        bail!("{self}")
    }

    fn prepare_read<'a>(&'a self, _: &'a Task) -> Result<Read<'a>> {
        bail!("{self}")
    }
}
