//! Checking a sweep, and joining the cells of its groups into one plan.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::{error, fmt};

use anyhow::{Result, anyhow, bail, ensure};

use super::axes::{NEEDS_A_STORE, check_count, pairings, specs, tasks};
use super::built_in::{CONTROL, expand_sets, set_names};
use super::races::Entries;
use super::sweep::required;
use super::{DatasetPlan, Entry, Group, Plan, Roster, Sweep};
use crate::dataset::DatasetSpec;
use crate::model::{DatasetKey, Distribution, MIB, Role, Scenario, unknown};

/// Marks an error that lies in a checkpoint, and not in what the user typed.
#[derive(Debug)]
pub struct UnreadableModel(String);

impl fmt::Display for UnreadableModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl error::Error for UnreadableModel {}

impl UnreadableModel {
    pub fn because(error: impl fmt::Display) -> anyhow::Error {
        Self(format!("{error:#}")).into()
    }
}

struct Expansion<'a> {
    sweep: &'a Sweep,
    roster: &'a Roster,
    datasets: Vec<(DatasetPlan, Entries)>,
    by_spec: HashMap<DatasetSpec, usize>,
    by_key: HashMap<DatasetKey, usize>,
    left_out: BTreeMap<String, BTreeSet<String>>,
    cells: usize,
}

impl Plan {
    /// Checks every name and value. A cell that several groups name is planned once.
    pub fn new(sweep: &Sweep, roster: &Roster) -> Result<Self> {
        let mut expansion = Expansion {
            sweep,
            roster,
            datasets: Vec::new(),
            by_spec: HashMap::new(),
            by_key: HashMap::new(),
            left_out: BTreeMap::new(),
            cells: 0,
        };
        expansion.check_baseline(sweep.settings.baseline.as_ref(), 0)?;
        for (group, span) in &sweep.groups {
            expansion.check_baseline(group.baseline.as_ref(), span.start)?;
            let names = [required(group), expand_sets(&group.optional)].concat();
            expansion.check_names(names, span.start)?;
            expansion.add_group(group).map_err(|error| {
                let Some(source) = &sweep.source else {
                    return error;
                };
                let placed = source.error_at(span.start, format!("{error:#}"));
                match error.is::<UnreadableModel>() {
                    true => UnreadableModel::because(placed),
                    false => placed,
                }
            })?;
        }
        let baseline = sweep.settings.baseline.as_deref();
        let datasets = expansion.datasets.into_iter();
        let mut plan = Self {
            name: sweep.name.clone(),
            settings: sweep.settings.clone(),
            datasets: (datasets.map(|(dataset, entries)| entries.arrange(dataset, baseline)))
                .collect(),
            left_out: expansion.left_out,
            digest: String::new(),
            shard: None,
            is_gate: false,
            subjects: Vec::new(),
        };
        if plan.reads().next().is_none() {
            match plan.left_out.keys().next() {
                Some(reason) => bail!("no cell of `{}` can run: {reason}", plan.name),
                None => bail!("these flags leave `{}` no cell", plan.name),
            }
        }
        plan.digest = plan.digest();
        Ok(plan)
    }

    /// The precision and the budget are no part of it, so that a run can be resumed with more time.
    pub(super) fn digest(&self) -> String {
        let it = &self.settings;
        let (rounds, blocks) = ((it.runs.unwrap_or(0), it.warmup), (it.reads, it.batch));
        let mut lines = vec![format!("{} {rounds:?} {blocks:?}", it.seed)];
        lines.extend(it.baseline.clone());
        for dataset in &self.datasets {
            for (task, name) in &dataset.baselines {
                lines.push(format!("{}, {} {name}", dataset.key.label(), task.label()));
            }
        }
        lines.extend(self.reads().map(|(dataset, race, cell)| {
            let (key, bytes, tensors) = (
                dataset.key_of(race, cell),
                dataset.bytes,
                dataset.tensor_count,
            );
            let write = if cell.times_write { "" } else { " untimed" };
            format!("{key} {bytes} {tensors}{write}")
        }));
        lines.sort();
        format!("{:08x}", crc32fast::hash(lines.join("\n").as_bytes()))
    }
}

impl Expansion<'_> {
    /// `offset` is where to start looking for a mistake in the scenario file.
    fn check_names(&self, names: impl IntoIterator<Item = String>, offset: usize) -> Result<()> {
        let is_unknown = |name: &String| name != CONTROL && self.roster.get(name).is_none();
        let Some(name) = names.into_iter().find(is_unknown) else {
            return Ok(());
        };
        let known = self.roster.iter().map(|it| it.contender.name.as_str());
        let message = unknown(
            "contender",
            &name,
            known.chain(set_names()).chain([CONTROL]),
        );
        Err(self.mistake(&name, offset, message))
    }

    fn check_baseline(&self, name: Option<&String>, offset: usize) -> Result<()> {
        let is_no_loader = |name: &&String| {
            set_names()
                .chain([CONTROL])
                .any(|it| it.eq_ignore_ascii_case(name))
        };
        if let Some(name) = name.filter(is_no_loader) {
            let message = format!(
                "`{name}` cannot be the baseline, which has to be one contender of its own"
            );
            return Err(self.mistake(name, offset, message));
        }
        self.check_names(name.cloned(), offset)
    }

    /// `message`, with the place where the scenario file has `name`, if it does.
    fn mistake(&self, name: &str, offset: usize, message: String) -> anyhow::Error {
        let source = self.sweep.source.as_ref();
        match source.and_then(|it| Some((it, it.find(offset, name)?))) {
            Some((source, offset)) => source.error_at(offset, message),
            None => anyhow!(message),
        }
    }

    fn add_group(&mut self, group: &Group) -> Result<()> {
        fn chosen<T: PartialEq>(flag: &[T], value: &T) -> bool {
            flag.is_empty() || flag.contains(value)
        }
        let flags = &self.sweep.flags;
        let default = DatasetSpec {
            seed: self.sweep.settings.seed,
            part_bytes: self.sweep.part_bytes,
            ..DatasetSpec::default()
        };
        let names = [&group.formats, &group.optional];
        let has_control = self.roster.get(CONTROL).is_none()
            && names
                .into_iter()
                .flatten()
                .any(|name| name.eq_ignore_ascii_case(CONTROL));
        let scenarios = group.scenarios().into_iter();
        for scenario in scenarios.filter(|it| chosen(&flags.scenario, it)) {
            for spec in specs(group, scenario, &default)? {
                if !chosen(&flags.dist, &spec.distribution)
                    || !chosen(&flags.data_style, &spec.style)
                {
                    continue;
                }
                let is_remote = match group.as_is {
                    true => spec.model.as_ref().is_some_and(ztensor::is_url),
                    false => self.sweep.store.is_some() && !self.sweep.keeps_local(group),
                };
                let mut groups = self.sweep.groups.iter();
                let has_local = groups.any(|(it, _)| self.sweep.keeps_local(it));
                if group.names_remote() && !is_remote && has_local {
                    let names = self.left_out.entry(NEEDS_A_STORE.into()).or_default();
                    names.insert("the remote group".into());
                    continue;
                }
                let tasks = tasks(group, scenario, is_remote)?;
                let index = self.add_dataset(spec, scenario)?;
                for entry in self.members(group, index) {
                    for pairing in pairings(group, &entry, self.roster)? {
                        for &task in &tasks {
                            self.cells += self.datasets[index].1.add(task, &pairing)?;
                        }
                        check_count(self.cells)?;
                    }
                }
                let (dataset, entries) = &mut self.datasets[index];
                let times_write = !group.as_is && group.time_writes != Some(false);
                for &task in tasks.iter().filter(|_| has_control) {
                    entries.add_control(task, times_write);
                }
                if let Some(name) = &group.baseline {
                    let writes = tasks.iter().filter(|_| times_write).map(|it| it.write());
                    for task in tasks.iter().copied().chain(writes) {
                        let earlier = dataset.baselines.entry(task).or_insert(name.clone());
                        ensure!(
                            earlier.to_lowercase() == name.to_lowercase(),
                            "the race `{}, {}` has the baseline `{earlier}` from an earlier group",
                            dataset.key.label(),
                            task.label()
                        );
                    }
                }
            }
        }
        Ok(())
    }

    /// The contenders of `group` that get a row on a dataset.
    fn members(&mut self, group: &Group, dataset: usize) -> Vec<Arc<Entry>> {
        let roster = self.roster;
        let checkpoint = self.datasets[dataset].0.checkpoint.as_ref();
        let format = checkpoint.filter(|_| group.as_is).map(|it| &it.info.format);
        let takes_all = format.is_some() && group.names_nobody();
        let named = |names: Vec<String>, is_optional| {
            let entries = names.into_iter().filter_map(|name| roster.get(&name));
            entries.map(move |entry| (entry, is_optional))
        };
        let candidates: Vec<_> = match takes_all {
            true => roster.iter().map(|entry| (entry, true)).collect(),
            false => (named(required(group), false)
                .chain(named(expand_sets(&group.optional), true)))
            .collect(),
        };
        let mut members = Vec::new();
        for (entry, is_optional) in candidates {
            let it = &entry.contender;
            // Of a contender that is not installed, we may not know what it reads.
            let is_absent = it.unavailable.is_some() && it.reads.is_empty();
            let other_format = format.filter(|format| {
                let reads_it = roster.reads_as_is(entry, format, !takes_all);
                !(reads_it || is_absent || entry.profile.role == Role::Ceiling)
            });
            let reason = match (other_format, &it.unavailable) {
                (Some(_), _) if is_optional => continue,
                (Some(format), _) => format!("no reader of a {format} file as it is"),
                (None, Some(reason)) if is_optional => reason.clone(),
                (None, _) => {
                    members.push(entry.clone());
                    continue;
                }
            };
            self.left_out
                .entry(reason)
                .or_default()
                .insert(it.name.clone());
        }
        members
    }

    /// Gives the index of the dataset, which may have been there before.
    fn add_dataset(&mut self, spec: DatasetSpec, scenario: Scenario) -> Result<usize> {
        let is_blocks = scenario == Scenario::Blocks;
        let is_complete = |&&index: &&usize| !is_blocks || self.datasets[index].0.block_bytes > 0;
        if let Some(&index) = self.by_spec.get(&spec).filter(is_complete) {
            return Ok(index);
        }
        let layout = spec.layout().map_err(|error| match spec.model {
            Some(_) => UnreadableModel::because(error),
            None => error,
        })?;
        let has_size = !matches!(
            spec.distribution,
            Distribution::Llama1b | Distribution::Single | Distribution::Model
        );
        let mut key = DatasetKey {
            distribution: spec.distribution,
            model: (layout.checkpoint.as_ref()).map_or(String::new(), |it| it.info.name.clone()),
            style: spec.style,
            dtype: layout.dtype_label().to_owned(),
            size_mb: has_size.then_some(spec.size_bytes / MIB),
            elements: (spec.distribution == Distribution::Single).then_some(spec.elements),
        };
        let next = self.datasets.len();
        // Two specs may come to the same generated set, but two models only to the same name.
        let index = match spec.model {
            Some(_) => *self.by_spec.get(&spec).unwrap_or(&next),
            None => *self.by_key.entry(key.clone()).or_insert(next),
        };
        self.by_spec.insert(spec.clone(), index);
        if index == next {
            let mut checkpoint = layout.checkpoint.clone();
            if let Some(checkpoint) = &mut checkpoint {
                if self
                    .datasets
                    .iter()
                    .any(|(it, _)| it.key.model == key.model)
                {
                    key.model += &format!(" ({})", index + 1);
                }
                checkpoint.info.name.clone_from(&key.model);
            }
            let real_types = layout.tensors.iter().filter_map(|it| it.real.as_ref());
            let dataset = DatasetPlan {
                spec,
                key,
                bytes: layout.bytes(),
                tensor_count: layout.tensors.len() as u64,
                block_bytes: 0,
                notes: layout.notes.clone(),
                real_types: real_types.map(|real| real.dtype.clone()).collect(),
                checkpoint,
                store: self.sweep.store.clone(),
                baselines: BTreeMap::new(),
                files: Vec::new(),
                races: Vec::new(),
                in_place: Default::default(),
            };
            self.datasets.push((dataset, Entries::default()));
        }
        if is_blocks {
            let it = &self.sweep.settings;
            let blocks = layout.plan_blocks(it.seed, it.reads, it.batch)?;
            self.datasets[index].0.block_bytes = blocks.delivered_bytes;
        }
        Ok(index)
    }
}
