//! Checking a sweep, and joining the cells of its groups into one plan.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, anyhow, bail};

use super::axes::{cells, specs};
use super::built_in::{expand_sets, set_names};
use super::sweep::required;
use super::{DatasetPlan, Group, Plan, Roster, Sweep};
use crate::cli::Exit;
use crate::dataset::DatasetSpec;
use crate::model::{Distribution, Scenario, unknown};
use crate::results::{CellKey, MIB};

impl Plan {
    /// Checks every name and value. A cell that several groups name is planned once.
    pub fn new(sweep: &Sweep, roster: Roster) -> Result<Self> {
        let mut plan = Self {
            name: sweep.name.clone(),
            settings: sweep.settings,
            datasets: Vec::new(),
            roster,
            left_out: BTreeMap::new(),
            digest: String::new(),
            shard: None,
        };
        for (group, span) in &sweep.groups {
            let all = [required(group), expand_sets(&group.optional)].concat();
            if let Some(name) = all.iter().find(|name| plan.roster.get(name).is_none()) {
                let known = plan
                    .roster
                    .iter()
                    .map(|entry| entry.contender.name.as_str());
                let message = unknown("contender", name, known.chain(set_names()));
                let place = sweep
                    .source
                    .as_ref()
                    .and_then(|it| Some((it, it.find(span.start, name)?)));
                return Err(match place {
                    Some((source, offset)) => source.error_at(offset, message),
                    None => anyhow!(message),
                });
            }
            plan.add_group(group, &sweep.flags)
                .map_err(|error| match &sweep.source {
                    Some(source) => {
                        Exit::of(&error).because(source.error_at(span.start, format!("{error:#}")))
                    }
                    None => error,
                })?;
        }
        if plan.cells().next().is_none() {
            match plan.left_out.keys().next() {
                Some(reason) => bail!("no cell of `{}` can run: {reason}", plan.name),
                None => bail!("these flags leave `{}` no cell", plan.name),
            }
        }
        plan.digest = plan.digest();
        Ok(plan)
    }

    fn digest(&self) -> String {
        let settings = self.settings;
        let (rounds, blocks) = (
            (settings.runs, settings.warmup),
            (settings.reads, settings.batch),
        );
        let mut lines = vec![format!("{} {rounds:?} {blocks:?}", settings.seed)];
        for dataset in &self.datasets {
            let (bytes, tensors) = (dataset.bytes, dataset.tensor_count);
            lines.extend(dataset.cells.iter().map(|cell| {
                let write = if cell.times_write { "" } else { " untimed" };
                format!("{} {bytes} {tensors}{write}", cell.key)
            }));
        }
        lines.sort();
        format!("{:08x}", crc32fast::hash(lines.join("\n").as_bytes()))
    }

    fn add_group(&mut self, group: &Group, flags: &Group) -> Result<()> {
        fn chosen<T: PartialEq>(flag: &[T], value: &T) -> bool {
            flag.is_empty() || flag.contains(value)
        }
        let mut names = required(group);
        for name in expand_sets(&group.optional) {
            match &self.roster[&name].contender.unavailable {
                Some(reason) => drop(
                    self.left_out
                        .entry(reason.clone())
                        .or_default()
                        .insert(name),
                ),
                None => names.push(name),
            }
        }
        for scenario in group
            .scenarios()
            .into_iter()
            .filter(|it| chosen(&flags.scenario, it))
        {
            for spec in specs(group, scenario, self.settings.seed)? {
                if chosen(&flags.dist, &spec.distribution) && chosen(&flags.data_style, &spec.style)
                {
                    let index = self.add_dataset(spec, scenario)?;
                    let dataset = &mut self.datasets[index];
                    for cell in cells(group, &dataset.key, scenario, &names, &self.roster)? {
                        match dataset.cells.iter_mut().find(|known| known.key == cell.key) {
                            Some(known) => known.times_write |= cell.times_write,
                            None => dataset.cells.push(cell),
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// Gives the index of the dataset, which may have been there before.
    fn add_dataset(&mut self, spec: DatasetSpec, scenario: Scenario) -> Result<usize> {
        let layout = spec.layout().map_err(|error| match spec.model {
            Some(_) => Exit::Failed.because(error),
            None => error,
        })?;
        let has_size = !matches!(
            spec.distribution,
            Distribution::Llama1b | Distribution::Single | Distribution::Model
        );
        let mut key = CellKey {
            distribution: spec.distribution,
            model: spec.model.as_deref().map(model_name).unwrap_or_default(),
            style: spec.style,
            dtype: layout.dtype_label().to_owned(),
            size_mb: has_size.then_some(spec.size_bytes / MIB),
            elements: (spec.distribution == Distribution::Single).then_some(spec.elements),
            ..CellKey::default()
        };
        let same = |known: &DatasetPlan| match spec.model {
            Some(_) => known.spec.model == spec.model,
            None => known.key == key,
        };
        let index = self
            .datasets
            .iter()
            .position(same)
            .unwrap_or(self.datasets.len());
        if index == self.datasets.len() {
            if spec.model.is_some() && self.datasets.iter().any(|it| it.key.model == key.model) {
                key.model += &format!(" ({})", index + 1);
            }
            self.datasets.push(DatasetPlan {
                spec,
                key,
                bytes: layout.bytes(),
                tensor_count: layout.tensors.len() as u64,
                block_bytes: 0,
                notes: layout.notes.clone(),
                cells: Vec::new(),
            });
        }
        if scenario == Scenario::Blocks {
            let settings = self.settings;
            let blocks = layout.plan_blocks(settings.seed, settings.reads, settings.batch)?;
            self.datasets[index].block_bytes = blocks.delivered_bytes;
        }
        Ok(index)
    }
}

/// A name that tells nothing of the user's folders: the file's, or its Hugging Face repository's.
fn model_name(path: &Path) -> String {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let repository = path
        .iter()
        .find_map(|part| part.to_str()?.strip_prefix("models--"));
    let name = match (repository, path.file_name()) {
        (Some(repository), _) => repository.replacen("--", "/", 1),
        (None, Some(file)) => file.to_string_lossy().into_owned(),
        (None, None) => "model".to_owned(),
    };
    crate::text::visible(&name).into_owned()
}
