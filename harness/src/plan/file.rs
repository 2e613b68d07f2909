//! Reading scenario files, with the place of each mistake.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::Spanned;

use super::own::{Format, Functions, Target};
use super::{Amount, Count, Group, Sampling, Sweep};
use crate::client::WorkerCommand;
use crate::model::unknown;
use crate::text;

/// Rises when a key changes its meaning.
const VERSION: u64 = 1;
/// Stops a checkpoint that was given by mistake from being read whole.
const LARGEST_FILE: u64 = 4 << 20;

#[derive(Deserialize)]
struct Versioned {
    version: Option<Spanned<Count<{ u32::MAX as u64 }>>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ScenarioFile {
    #[serde(rename = "version")]
    _version: Option<u64>,
    #[serde(default)]
    description: String,
    runs: Option<Count<100_000>>,
    precision: Option<Amount>,
    budget: Option<Amount>,
    baseline: Option<String>,
    warmup: Option<u16>,
    seed: Option<u64>,
    reads: Option<Count<1_000_000>>,
    batch: Option<Count<1_000_000>>,
    #[serde(default)]
    contender: Vec<Spanned<OwnContender>>,
    #[serde(default)]
    group: Vec<Spanned<Group>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct OwnContender {
    name: Option<String>,
    command: Option<Vec<String>>,
    load: Option<Target>,
    save: Option<Target>,
    reads: Option<Format>,
    #[serde(default)]
    env: BTreeMap<String, String>,
}

/// The text of a scenario file.
#[derive(Clone, Debug)]
pub(super) struct Source {
    path: PathBuf,
    text: String,
}

impl Source {
    /// `message`, after the file, line and column of `offset`.
    pub fn error_at(&self, offset: usize, message: impl std::fmt::Display) -> Error {
        let before = &self.text[..self.text.floor_char_boundary(offset)];
        let line = before.matches('\n').count() + 1;
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        anyhow!("{}:{line}:{column}: {message}", self.path.display())
    }

    /// Where the string `value` first stands from `offset` on, in any letter case.
    pub fn find(&self, offset: usize, value: &str) -> Option<usize> {
        let quoted = [format!("\"{value}\""), format!("'{value}'")];
        let rest = self.text.get(offset..)?.to_ascii_lowercase();
        let found = quoted
            .iter()
            .filter_map(|quoted| rest.find(&quoted.to_ascii_lowercase()));
        found.min().map(|position| offset + position)
    }

    fn deserialize<T: DeserializeOwned>(&self) -> Result<T> {
        toml::from_str(&self.text).map_err(|error| {
            let span = error.span().unwrap_or_default();
            // For a bad name in a list, the parser points at the whole list.
            let name = error.message().split('`').nth(1);
            let exact = name.and_then(|name| self.find(span.start, name));
            let offset = exact.filter(|at| span.contains(at)).unwrap_or(span.start);
            let line_breaks = self.text.bytes().take(offset).filter(|&byte| byte == b'\n');
            let line = self.text.lines().nth(line_breaks.count());
            self.error_at(offset, explain(error.message(), line.unwrap_or_default()))
        })
    }
}

/// Rewords the parser's message where we know the likely cause.
fn explain(message: &str, line: &str) -> String {
    if let Some((key, valid)) = message
        .strip_prefix("unknown field `")
        .and_then(|it| it.split_once("`, expected"))
    {
        if matches!(
            key,
            "version"
                | "description"
                | "runs"
                | "precision"
                | "budget"
                | "warmup"
                | "seed"
                | "reads"
                | "batch"
        ) {
            return format!("`{key}` holds for all groups, so it goes above the first one");
        }
        return unknown("key", key, valid.split('`').skip(1).step_by(2));
    }
    let hint = if line.contains('\0') {
        "; save the file as UTF-8"
    } else if line.contains('\u{1a}') {
        "; the line holds a Ctrl-Z"
    } else if line.contains(['“', '”', '‘', '’', '„']) {
        "; use straight quotes"
    } else if line.contains('\u{a0}') {
        "; the line holds a no-break space"
    } else if line.contains('\\') && (message.contains("escape") || message.contains("unicode")) {
        "; put a path with backslashes in 'single quotes'"
    } else if matches!(line.trim(), "[group]" | "[contender]") {
        "; this heading needs double brackets"
    } else {
        ""
    };
    format!("{}{hint}", message.trim_end())
}

pub(super) fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    File::open(path)?
        .take(LARGEST_FILE + 1)
        .read_to_end(&mut content)?;
    if content.len() as u64 > LARGEST_FILE {
        return Err(io::Error::other(
            "too large for a scenario file; a checkpoint goes after --model",
        ));
    }
    Ok(content)
}

/// Where the file's relative paths start.
pub(super) fn folder_of(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    Ok(path.parent().map(Path::to_owned).unwrap_or_default())
}

pub(super) fn parse(path: &Path, content: &[u8]) -> Result<Sweep> {
    let (text, _) = text::decode(content);
    let source = Source {
        path: path.to_owned(),
        text: text.replace("\r\n", "\n").replace('\r', "\n"),
    };
    // First, since a newer file may well have keys that we do not know.
    if let Some(version) = source.deserialize::<Versioned>()?.version
        && version.get_ref().0 > VERSION
    {
        let message =
            format!("this ztbench reads scenario files up to version {VERSION}; update it");
        return Err(source.error_at(version.span().start, message));
    }
    let file: ScenarioFile = source.deserialize()?;
    ensure!(
        !file.group.is_empty(),
        "{}: there is no [[group]] of cells",
        path.display()
    );

    let folder = folder_of(path)?;
    let keys = Sampling {
        runs: file.runs,
        precision: file.precision,
        budget: file.budget,
        baseline: file.baseline,
        warmup: file.warmup,
        seed: file.seed,
        reads: file.reads,
        batch: file.batch,
    };
    let groups = file
        .group
        .into_iter()
        .map(|it| (it.span(), it.into_inner()));
    let mut sweep = Sweep {
        name: path
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned(),
        description: file.description,
        groups: groups.map(|(span, group)| (group, span)).collect(),
        ..Sweep::default()
    };
    for own in file.contender {
        let place = own.span().start;
        let defined = own.into_inner().define(&folder, &mut sweep);
        defined.map_err(|error| source.error_at(place, error))?;
    }
    sweep.source = Some(source);
    sweep.settings.apply(&keys);
    Ok(sweep)
}

impl OwnContender {
    /// Its worker starts in `folder`, so that it means the same from anywhere.
    fn define(self, folder: &Path, sweep: &mut Sweep) -> Result<()> {
        let default = self.load.as_ref().map(|load| load.default_name(false));
        let name = self
            .name
            .or(default)
            .context("a contender needs a `name`")?;
        sweep.check_new_name(&name)?;
        let env = self.env.into_iter();
        let env = Vec::from_iter(env.map(|(key, value)| (key.into(), value.into())));
        match (self.load, self.command.as_deref()) {
            (Some(load), None) => {
                let functions = Functions {
                    load,
                    save: self.save,
                    reads: self.reads,
                    env,
                    folder: folder.to_owned(),
                };
                sweep.functions.insert(name, functions);
            }
            (None, Some([program, args @ ..])) => {
                ensure!(
                    self.save.is_none() && self.reads.is_none(),
                    "`save` and `reads` go with `load`; a `command` describes itself"
                );
                let program = match program.contains('/') {
                    true => folder.join(program),
                    false => program.into(),
                };
                let command = WorkerCommand {
                    env,
                    folder: Some(folder.to_owned()),
                    ..WorkerCommand::new(program, args)
                };
                sweep.contenders.insert(name, command);
            }
            (None, Some([])) => bail!("`command` is empty"),
            _ => bail!("a contender needs either `load` or `command`"),
        }
        Ok(())
    }
}
