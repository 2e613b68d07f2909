//! Multiplying the axes of one group out.

use std::path::Path;

use anyhow::{Result, bail, ensure};

use super::group::or;
use super::values::Device;
use super::{Cell, Count, Group, Roster};
use crate::dataset::DatasetSpec;
use crate::model::{Backend, Cache, Distribution, Scenario, Style};
use crate::protocol::Contender;
use crate::results::{CellKey, MIB};

const DEFAULT_WORKERS: u64 = 4;
const DEFAULT_CHUNK_KB: u64 = 1024;

/// The datasets of `group` under `scenario`.
pub(super) fn specs(group: &Group, scenario: Scenario, seed: u64) -> Result<Vec<DatasetSpec>> {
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

/// The cells of `group` for `names` on one dataset. Some may be equal.
pub(super) fn cells(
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
    vary(
        &mut keys,
        &or(&group.cache, &[Cache::Cold, Cache::Warm]),
        |key, it| key.cache = Some(*it),
    );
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
            times_write: reader.file_of.is_none()
                && !writer.untimed_write
                && group.time_writes != Some(false),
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
