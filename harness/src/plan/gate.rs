//! The plans of `regress`, in which each new cell races the old one that it replaces.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::races::obstacle;
use super::{Cell, DatasetPlan, Entry, Loader, Plan, Roster, Sweep};
use crate::client::WorkerCommand;
use crate::model::{Role, SampleError};
use crate::protocol::Contender;

/// Ends the name of a contender of the base build.
pub const BASE_SUFFIX: &str = "@base";

impl Plan {
    /// Races the contender `new` against `old`, in place of the contenders of every group.
    pub fn of_two(sweep: &Sweep, roster: &Roster, [old, new]: [&str; 2]) -> Result<Self> {
        let mut plan = Self::new(sweep, roster)?;
        for dataset in &mut plan.datasets {
            for race in &mut dataset.races {
                let olds = race.cells.iter().map(|cell| &cell.contender);
                let olds = Vec::from_iter(olds.filter(|it| it.name == old).cloned());
                for cell in &mut race.cells {
                    let it = &cell.contender;
                    // Of several chunk sizes or backends, each meets its like.
                    let like = olds.iter().min_by_key(|old| {
                        (
                            old.chunk_kb != it.chunk_kb,
                            old.backend != it.backend,
                            old.device != it.device,
                        )
                    });
                    cell.baseline = like.filter(|_| it.name == new).unwrap_or(it).label();
                }
            }
            let label = dataset.key.label();
            dataset.races.retain(|race| {
                let has = |name| race.cells.iter().any(|cell| cell.contender.name == name);
                let lacking = [old, new].into_iter().find(|&name| !has(name));
                let task = race.task.label();
                if let Some(name) = lacking {
                    let cells = plan.left_out.entry(format!("{name} has no such cell"));
                    cells.or_default().insert(format!("{new} {task}, {label}"));
                }
                lacking.is_none()
            });
        }
        plan.into_gate()
    }

    /// Races each cell that `ours` runs against the same cell of the `base` build. The same Python
    /// or outside program would run on both sides, so their cells are left out.
    pub fn against_build(mut self, ours: &WorkerCommand, base: &Roster) -> Result<Self> {
        for dataset in &mut self.datasets {
            let is_ours = |it: &Loader| it.entry.worker == *ours;
            for race in &mut dataset.races {
                race.cells.retain(|cell| {
                    let writer = dataset.files[cell.file].writer.as_ref();
                    let keep = is_ours(&cell.loader) && writer.is_none_or(is_ours);
                    if !keep && cell.profile.role != Role::Control {
                        let reason = "not built into ztbench, so both sides would run the same \
                                      program; gate it with --old and --new";
                        let (name, task) = (cell.contender.label(), race.task.label());
                        let cells = self.left_out.entry(reason.to_owned()).or_default();
                        cells.insert(format!("{name} {task}, {}", dataset.key.label()));
                    }
                    keep && cell.profile.role != Role::Control
                });
            }
            add_base_cells(dataset, base);
        }
        self.into_gate()
    }

    fn into_gate(mut self) -> Result<Self> {
        for dataset in &mut self.datasets {
            dataset.races.retain(|race| !race.cells.is_empty());
        }
        let reason = self.left_out.keys().next().map_or("", String::as_str);
        let name = &self.name;
        ensure!(
            self.reads().next().is_some(),
            "`{name}` has no cell to compare: {reason}"
        );
        (self.is_gate, self.settings.runs) = (true, None);
        self.digest = self.digest();
        Ok(self)
    }

    /// The number of verdicts that a gate can give, among which its error level is divided.
    pub fn gated_cells(&self) -> usize {
        let races = self.datasets.iter().flat_map(|dataset| &dataset.races);
        let cells = races.flat_map(|race| &race.cells);
        let is_gated =
            |cell: &&Cell| cell.obstacle.is_none() && cell.baseline != cell.contender.label();
        cells.filter(is_gated).count()
    }
}

impl Sweep {
    /// Makes `old` and `new` the contenders of every group.
    pub fn replace_contenders(&mut self, [old, new]: [&str; 2]) {
        self.settings.baseline = Some(old.to_owned());
        for (group, _) in &mut self.groups {
            (group.formats, group.optional) = (vec![old.to_owned(), new.to_owned()], Vec::new());
        }
    }
}

fn add_base_cells(dataset: &mut DatasetPlan, base: &Roster) {
    // Each side takes its default strategy, since two trials could choose differently.
    let driven_alike = |entry: &Entry, loader: &Loader| {
        let mut entry = entry.clone();
        entry.contender.strategies.clear();
        Loader::new(Arc::new(entry), loader.key.clone())
    };
    let in_base = |loader: &Loader| {
        let name = &loader.key.name;
        let absent = || {
            let contender = Contender {
                unavailable: Some(format!("there is no contender `{name}`")),
                ..loader.entry.contender.clone()
            };
            Arc::new(Entry::new(contender, WorkerCommand::default()))
        };
        driven_alike(&base.get(name).cloned().unwrap_or_else(absent), loader)
    };
    let mut base_files = HashMap::new();
    let mut races = std::mem::take(&mut dataset.races);
    for race in &mut races {
        for mut cell in std::mem::take(&mut race.cells) {
            let mut old = cell.clone();
            old.loader = in_base(&cell.loader);
            old.contender.name += BASE_SUFFIX;
            old.profile
                .library
                .clone_from(&old.loader.entry.profile.library);
            old.file = *base_files.entry(cell.file).or_insert_with(|| {
                let mut file = dataset.files[cell.file].clone();
                let Some(writer) = file.writer.take() else {
                    return cell.file;
                };
                let writer = in_base(&writer);
                file.real_types.retain(|name| writer.entry.takes(name));
                file.writer = Some(writer);
                // Paths of equal length, since even that can shift a timing.
                dataset.files[cell.file].name += "+new";
                file.name += "+old";
                dataset.files.push(file);
                dataset.files.len() - 1
            });
            let writer = dataset.files[old.file].writer.as_ref();
            // Whatever keeps the base from running is the base's lack, and not the machine's.
            old.obstacle = obstacle(dataset, race.task, &old.loader, writer)
                .map(|obstacle| obstacle.to_string())
                .map(SampleError::Unsupported);
            cell.obstacle = (cell.obstacle).map(|it| SampleError::Unsupported(it.to_string()));
            cell.loader = driven_alike(&cell.loader.entry, &cell.loader);
            (cell.baseline, old.baseline) = (old.contender.label(), old.contender.label());
            race.cells.extend([old, cell]);
        }
    }
    dataset.races = races;
}
