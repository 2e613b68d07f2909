//! Multiplying the axes of each group out into cells.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};

use super::built_in::{expand_sets, set_names};
use super::group::or;
use super::sweep::required;
use super::values::Device;
use super::{Cell, Count, DatasetPlan, Group, Plan, Roster, Sweep};
use crate::cli::Exit;
use crate::dataset::DatasetSpec;
use crate::names::{Backend, Cache, Distribution, Scenario, Style, unknown};
use crate::protocol::Contender;
use crate::results::{CellKey, MIB};

const DEFAULT_WORKERS: u64 = 4;
const DEFAULT_CHUNK_KB: u64 = 1024;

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
            lines.extend(
                dataset
                    .cells
                    .iter()
                    .map(|cell| format!("{} {bytes} {tensors}", cell.key)),
            );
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
                        if !dataset.cells.contains(&cell) {
                            dataset.cells.push(cell);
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

fn specs(group: &Group, scenario: Scenario, seed: u64) -> Result<Vec<DatasetSpec>> {
    let default = DatasetSpec {
        seed,
        ..DatasetSpec::default()
    };
    if !group.model.is_empty() {
        ensure!(
            group.dist.iter().all(|&dist| dist == Distribution::Model)
                && (group.size.is_empty() && group.elements.is_empty())
                && (group.data_style.is_empty() && group.dtype.is_empty()),
            "`model` brings its own tensors: drop `dist`, `size`, `elements`, `data_style` and `dtype`"
        );
        let of_model = |path: &Path| DatasetSpec {
            distribution: Distribution::Model,
            style: Style::Real,
            model: Some(path.to_owned()),
            ..default.clone()
        };
        return Ok(group.model.iter().map(|path| of_model(path)).collect());
    }
    let distributions = group.distributions(scenario);
    ensure!(
        group.elements.is_empty() || distributions.contains(&Distribution::Single),
        "`elements` is the size of the distribution `single` only"
    );
    let dtypes: Vec<_> = group.dtype.iter().copied().map(Some).collect();
    let mut specs = vec![default.clone()];
    vary(&mut specs, &distributions, |spec, it| {
        spec.distribution = *it
    });
    vary(&mut specs, &group.styles(), |spec, it| spec.style = *it);
    vary(&mut specs, &dtypes, |spec, it| spec.dtype = *it);
    vary(&mut specs, &group.size, |spec, it| {
        spec.size_bytes = it.0 * MIB
    });
    vary(&mut specs, &group.elements, |spec, it| spec.elements = it.0);
    Ok(specs)
}

fn cells(
    group: &Group,
    dataset: &CellKey,
    scenario: Scenario,
    names: &[String],
    roster: &Roster,
) -> Result<Vec<Cell>> {
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let mut keys = vec![CellKey {
        scenario: Some(scenario),
        ..dataset.clone()
    }];
    vary(&mut keys, &or(&group.cache, Cache::ALL), |key, it| {
        key.cache = Some(*it)
    });
    if scenario == Scenario::Blocks {
        let workers = or(&group.workers, &[Count(DEFAULT_WORKERS)]);
        vary(&mut keys, &workers, |key, it| {
            key.workers = Some(it.0 as usize)
        });
    }
    vary(&mut keys, names, |key, it| key.format.clone_from(it));
    let chunks = or(&group.chunk_kb, &[Count(DEFAULT_CHUNK_KB)]);
    vary(&mut keys, &chunks, |key, it| key.chunk_kb = Some(it.0));
    vary(&mut keys, &placements(group)?, |key, (backend, device)| {
        (key.backend, key.device) = (Some(*backend), device.0.clone());
    });

    let cell = |key: CellKey| {
        let reader = &roster[&key.format].contender;
        let name = reader.file_of.as_ref().unwrap_or(&reader.name);
        let writer = roster.get(name).map(|entry| &entry.contender);
        let Some(writer) = writer.filter(|writer| writer.file_of.is_none()) else {
            bail!(
                "`{}` reads the file of `{name}`, which is no contender that writes",
                reader.name
            );
        };
        Ok(Cell {
            write: only_settings_of(writer, writer.chunked, key.write()),
            key: only_settings_of(reader, writer.chunked, key),
        })
    };
    keys.into_iter().map(cell).collect()
}

/// `key` for `contender`, without the settings that mean nothing to it.
fn only_settings_of(contender: &Contender, chunked: bool, key: CellKey) -> CellKey {
    CellKey {
        format: contender.name.clone(),
        chunk_kb: key.chunk_kb.filter(|_| chunked),
        backend: key.backend.filter(|_| contender.has_backend),
        device: if contender.has_backend {
            key.device
        } else {
            String::new()
        },
        ..key
    }
}

/// The pairs of backend and device that exist.
fn placements(group: &Group) -> Result<Vec<(Backend, Device)>> {
    let mut pairs = Vec::new();
    for device in or(&group.device, &[Device(Device::CPU.into())]) {
        let backends = if device.0 == Device::CPU {
            or(&group.backend, &[Backend::Numpy])
        } else {
            let has_torch = group.backend.is_empty() || group.backend.contains(&Backend::Torch);
            ensure!(
                has_torch,
                "the device `{}` needs the backend `torch`",
                device.0
            );
            vec![Backend::Torch]
        };
        pairs.extend(
            backends
                .into_iter()
                .map(|backend| (backend, device.clone())),
        );
    }
    Ok(pairs)
}

/// Replaces each item by one copy for each value, if there are any.
fn vary<T: Clone, V>(items: &mut Vec<T>, values: &[V], set: impl Fn(&mut T, &V)) {
    if values.is_empty() {
        return;
    }
    for item in std::mem::take(items) {
        for value in values {
            let mut copy = item.clone();
            set(&mut copy, value);
            items.push(copy);
        }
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
