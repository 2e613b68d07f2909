//! A sweep as the user wrote it, before any contender is known.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};

use super::built_in::{CHECKPOINT, CONTROL, PYTHON_SET, SWEEPS, expand_sets};
use super::file::{self, Source};
use super::own::Functions;
use super::{Group, Sampling, Settings, UnreadableModel};
use crate::client::WorkerCommand;
use crate::dataset::find_model;
use crate::model::unknown;
use crate::peers;

#[derive(Clone, Debug, Default)]
pub struct Sweep {
    pub name: String,
    pub description: String,
    pub settings: Settings,
    /// Each with the part of the source that defines it.
    pub(super) groups: Vec<(Group, Range<usize>)>,
    /// The user's own contenders: those that are programs, and those that are functions.
    pub contenders: BTreeMap<String, WorkerCommand>,
    pub(super) functions: BTreeMap<String, Functions>,
    /// The URL of the store under test, if `--dir` is one.
    pub store: Option<PathBuf>,
    /// The flags that were given on top of a scenario file.
    pub(super) flags: Group,
    /// How much of each model to time, if not all.
    pub(super) part_bytes: Option<u64>,
    pub(super) source: Option<Source>,
}

impl Sweep {
    /// The sweep of `ztbench run`.
    pub fn of_group(group: Group) -> Self {
        Self {
            name: "run".into(),
            groups: vec![(group, 0..0)],
            ..Self::default()
        }
    }

    /// A built-in sweep, whose models are not looked for yet, or else a scenario file.
    pub fn find(name_or_path: &Path) -> Result<Self> {
        let name = name_or_path.to_string_lossy();
        if let Some((name, text)) = SWEEPS
            .iter()
            .find(|(built_in, _)| built_in.eq_ignore_ascii_case(&name))
        {
            return file::parse(Path::new(&format!("{name}.toml")), text.as_bytes());
        }
        if !name_or_path.exists() && !name.contains(['.', '/', '\\']) {
            return Err(anyhow!(unknown(
                "sweep",
                &name,
                SWEEPS.iter().map(|(name, _)| *name)
            )));
        }
        Self::parse(
            name_or_path,
            &file::read(name_or_path).with_context(|| format!("cannot read {name}"))?,
        )
    }

    /// `path` names the file in messages, and anchors its relative paths.
    pub fn parse(path: &Path, content: &[u8]) -> Result<Self> {
        let mut sweep = file::parse(path, content)?;
        sweep.find_models(&file::folder_of(path)?)?;
        Ok(sweep)
    }

    /// Turns each model's name into its path. Relative paths start at `folder`. A model that
    /// is started up is read as it is, by the contenders for that.
    pub fn find_models(&mut self, folder: &Path) -> Result<()> {
        for (group, _) in &mut self.groups {
            group.as_is |= group.starts_up() && !group.model.is_empty();
            if group.starts_up() && group.names_nobody() {
                group.formats = peers::STARTUP.map(str::to_owned).into();
            }
        }
        for model in self
            .groups
            .iter_mut()
            .flat_map(|(group, _)| &mut group.model)
        {
            *model = find_model(model, folder).map_err(UnreadableModel::because)?;
        }
        Ok(())
    }

    /// Applies the flags that say how to sample, which hold for all groups.
    pub fn sample_by(&mut self, flags: &Sampling) {
        self.settings.apply(flags);
        if flags.baseline.is_some() {
            for (group, _) in &mut self.groups {
                group.baseline = None;
            }
        }
    }

    /// Applies the flags of `ztbench sweep`. Contenders, scenarios, distributions and styles
    /// choose among the sweep's cells, and the other axes are replaced.
    pub fn narrow(&mut self, mut flags: Group) {
        flags.formats = expand_sets(&flags.formats);
        let named = self.contender_names();
        let is_new = |name: &&String| !named.contains(name);
        let new: Vec<&String> = flags.formats.iter().filter(is_new).collect();
        for (group, _) in &mut self.groups {
            group.override_with(&flags);
            if !flags.formats.is_empty() {
                // What the user names is no longer optional, and joins every group if it was in none.
                let members = [required(group), expand_sets(&group.optional)].concat();
                let chosen = |name: &&String| members.contains(name) || new.contains(name);
                group.formats = flags.formats.iter().filter(chosen).cloned().collect();
                group.optional.clear();
            }
        }
        if !flags.formats.is_empty() {
            let is_twin = |name: &String| name == CONTROL && !self.contenders.contains_key(name);
            self.groups
                .retain(|(group, _)| !group.formats.iter().all(is_twin));
        }
        self.flags = flags;
    }

    /// Whether `group` stays on the local disk, while another group of this sweep tests a store.
    pub(super) fn keeps_local(&self, group: &Group) -> bool {
        let has_remote = self.groups.iter().any(|(it, _)| it.names_remote());
        has_remote && !group.cache.is_empty() && !group.names_remote()
    }

    /// Every contender that a group names.
    pub fn contender_names(&self) -> Vec<String> {
        let of_group = |(group, _): &(Group, _)| [required(group), expand_sets(&group.optional)];
        let mut names: Vec<String> = self.groups.iter().flat_map(of_group).flatten().collect();
        // A model as it is gets every loader that reads it.
        if self
            .groups
            .iter()
            .any(|(group, _)| group.as_is && group.names_nobody())
        {
            names.extend(expand_sets(&[PYTHON_SET.to_owned()]));
        }
        names.sort();
        names.dedup();
        names
    }
}

/// The contenders of `group` that get a row whether or not they can run.
pub(super) fn required(group: &Group) -> Vec<String> {
    if group.names_nobody() && group.trains() {
        return Vec::from_iter(["raw"].iter().chain(CHECKPOINT).map(|&it| it.to_owned()));
    }
    if group.names_nobody() {
        return expand_sets(&["raw".into(), "native".into()]);
    }
    expand_sets(&group.formats)
}
