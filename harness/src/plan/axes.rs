//! Multiplying the axes of one group out.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use super::group::or;
use super::values::Device;
use super::{Count, Entry, Group, Loader, MOST_CELLS, Roster};
use crate::dataset::DatasetSpec;
use crate::model::{Backend, Cache, ContenderKey, Distribution, MIB, Scenario, Style, Task};

pub(super) const NEEDS_A_STORE: &str =
    "these loads need a store; name it with --dir s3://BUCKET/PREFIX";
const DEFAULT_WORKERS: u64 = 4;
const DEFAULT_PARALLEL_PROCESSES: u64 = 2;
const DEFAULT_CHUNK_KB: u64 = 1024;

/// A reader, and the writer of its file unless that is the user's own.
#[derive(Clone, Debug)]
pub(super) struct Pairing {
    pub reader: Loader,
    pub writer: Option<Loader>,
    pub times_write: bool,
}

/// The datasets of `group` under `scenario`. `default` has the settings that are no axes.
pub(super) fn specs(
    group: &Group,
    scenario: Scenario,
    default: &DatasetSpec,
) -> Result<Vec<DatasetSpec>> {
    let mut specs = vec![default.clone()];
    let is_local = |model: &_| !ztensor::is_url(model);
    ensure!(
        scenario != Scenario::Startup
            || (group.scenario.len() == 1
                && !group.model.is_empty()
                && group.model.iter().all(is_local)),
        "`startup` needs the local folder of a `model`, and no other scenario beside it"
    );
    // A training state is written in its own way, so no other scenario could read its files.
    let is_training = |it: &Distribution| *it == Distribution::Training;
    ensure!(
        match scenario {
            Scenario::Checkpoint =>
                group.trains() && group.distributions(scenario).iter().all(is_training),
            _ => !group.dist.iter().any(is_training),
        },
        "the scenario `checkpoint` and the distribution `training` go only with each other"
    );
    if !group.model.is_empty() {
        ensure!(
            group.dist.iter().all(|&dist| dist == Distribution::Model)
                && (group.size.is_empty() && group.elements.is_empty())
                && (group.data_style.is_empty() && group.dtype.is_empty()),
            "`model` brings its own tensors: drop `dist`, `size`, `elements`, `data_style` and `dtype`"
        );
        vary(&mut specs, &group.model, |spec, path| {
            (spec.distribution, spec.style) = (Distribution::Model, Style::Real);
            spec.model = Some(path.clone());
        })?;
        return Ok(specs);
    }
    ensure!(!group.as_is, "`as_is` needs a `model`");
    let distributions = group.distributions(scenario);
    ensure!(
        group.elements.is_empty() || distributions.contains(&Distribution::Single),
        "`elements` is the size of the distribution `single` only"
    );
    vary(&mut specs, &distributions, |spec, it| {
        spec.distribution = *it
    })?;
    vary(&mut specs, &group.styles(), |spec, it| spec.style = *it)?;
    vary(&mut specs, &group.dtype, |spec, it| spec.dtype = Some(*it))?;
    vary(&mut specs, &group.size, |spec, it| {
        spec.size_bytes = it.0 * MIB
    })?;
    vary(&mut specs, &group.elements, |spec, it| spec.elements = it.0)?;
    Ok(specs)
}

/// A file that `is_remote` has no cache state or storage that could be set, whichever the group names.
pub(super) fn tasks(group: &Group, scenario: Scenario, is_remote: bool) -> Result<Vec<Task>> {
    let mut tasks = vec![Task::read(scenario, Cache::Cold)];
    ensure!(is_remote || !group.names_remote(), NEEDS_A_STORE);
    let caches = match is_remote {
        true => vec![Cache::Remote],
        false => or(&group.cache, &[Cache::Cold, Cache::Warm]),
    };
    vary(&mut tasks, &caches, |task, it| task.cache = Some(*it))?;
    if !is_remote {
        vary(&mut tasks, &group.storage, |task, it| task.storage = *it)?;
    }
    if let Some(dtype) = group.cast.iter().find(|it| !it.is_float()) {
        bail!("`cast` takes f64, f32, f16 or bf16, not {dtype}");
    }
    if let Scenario::FullLoad | Scenario::Fastest | Scenario::Selective | Scenario::Startup =
        scenario
    {
        vary(&mut tasks, &group.cast, |task, it| task.cast = Some(*it))?;
    }
    if scenario == Scenario::Blocks {
        let workers = or(&group.workers, &[Count(DEFAULT_WORKERS)]);
        vary(&mut tasks, &workers, |task, it| {
            task.workers = Some(it.0 as usize)
        })?;
    }
    let processes = match scenario {
        Scenario::TensorParallel => or(&group.processes, &[Count(DEFAULT_PARALLEL_PROCESSES)]),
        _ => group.processes.clone(),
    };
    vary(&mut tasks, &processes, |task, it| {
        task.processes = it.0 as usize
    })?;
    Ok(tasks)
}

/// The ways in which `group` runs `entry`. Some may be equal.
pub(super) fn pairings(group: &Group, entry: &Arc<Entry>, roster: &Roster) -> Result<Vec<Pairing>> {
    let reader = &entry.contender;
    let writer = match reader.file_of.as_ref() {
        _ if group.as_is => None,
        None => Some(entry),
        Some(name) => match roster.get(name).filter(|it| it.contender.file_of.is_none()) {
            None => bail!(
                "`{}` reads the file of `{name}`, which is no contender that writes",
                reader.name
            ),
            writer => writer,
        },
    };
    let mut keys = vec![ContenderKey {
        as_is: group.as_is,
        ..ContenderKey::default()
    }];
    if writer.is_some_and(|writer| writer.contender.chunked) {
        let chunks = or(&group.chunk_kb, &[Count(DEFAULT_CHUNK_KB)]);
        vary(&mut keys, &chunks, |key, it| key.chunk_kb = Some(it.0))?;
    }
    vary(&mut keys, &placements(group)?, |key, (backend, device)| {
        (key.backend, key.device) = (Some(*backend), device.0.clone());
    })?;

    let prefers_own_backend = group.as_is && group.backend.is_empty();
    let loader = |entry: &Arc<Entry>, key: &ContenderKey| {
        let (it, mut key) = (&entry.contender, key.clone());
        key.name.clone_from(&it.name);
        if !it.has_backend {
            (key.backend, key.device) = (None, String::new());
        } else if it.only_own_backend || (prefers_own_backend && key.is_on_cpu()) {
            key.backend = it.own_backend.or(key.backend);
        }
        Loader::new(entry.clone(), key)
    };
    let times_write = !group.as_is && reader.file_of.is_none() && !reader.untimed_write;
    let pairing = |key| Pairing {
        reader: loader(entry, key),
        writer: writer.map(|writer| loader(writer, key)),
        times_write: times_write && group.time_writes != Some(false),
    };
    Ok(keys.iter().map(pairing).collect())
}

/// The pairs of backend and device that exist.
fn placements(group: &Group) -> Result<Vec<(Backend, Device)>> {
    let mut pairs = Vec::new();
    for device in or(&group.device, &[Device(Device::CPU.into())]) {
        let backends = if device.0 == Device::CPU {
            let default = if group.trains() {
                Backend::Torch
            } else {
                Backend::Numpy
            };
            or(&group.backend, &[default])
        } else {
            let has_torch = group.backend.is_empty() || group.backend.contains(&Backend::Torch);
            let name = &device.0;
            ensure!(has_torch, "the device `{name}` needs the backend `torch`");
            vec![Backend::Torch]
        };
        pairs.extend(backends.into_iter().map(|it| (it, device.clone())));
    }
    Ok(pairs)
}

pub(super) fn check_count(cells: usize) -> Result<()> {
    ensure!(
        cells <= MOST_CELLS,
        "this makes more than {MOST_CELLS} cells, which is the limit; split the sweep"
    );
    Ok(())
}

/// Replaces each item by one copy for each value, if there are any.
fn vary<T: Clone, V>(items: &mut Vec<T>, values: &[V], set: impl Fn(&mut T, &V)) -> Result<()> {
    if values.is_empty() {
        return Ok(());
    }
    check_count(items.len().saturating_mul(values.len()))?;
    for item in std::mem::take(items) {
        for value in values {
            let mut copy = item.clone();
            set(&mut copy, value);
            items.push(copy);
        }
    }
    Ok(())
}
