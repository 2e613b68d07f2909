//! The plans of `regress` and `history`, in which each new cell races the old one that it replaces.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::races::obstacle;
use super::sweep::required;
use super::{CONTROL, Cell, DatasetPlan, Entry, Loader, Plan, Roster, Sweep};
use crate::client::WorkerCommand;
use crate::model::{Role, SampleError, Subject};
use crate::protocol::Contender;

/// Ends the name of a contender of the base build.
pub const BASE_SUFFIX: &str = "@base";

/// One side of a race between releases.
#[derive(Clone, Debug)]
pub struct Release {
    pub subject: Subject,
    /// Ends the names of its contenders.
    pub suffix: String,
    /// The contenders that differ between releases, or why this one has none.
    pub roster: Result<Roster, String>,
}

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

    /// Leaves out each cell that would be the same in every release, and says why: `reason`.
    ///
    /// It is an error if that leaves none for a contender that was `asked` for.
    pub fn keep_compared(
        &mut self,
        asked: &[String],
        differs: impl Fn(&Entry) -> bool,
        reason: &str,
    ) -> Result<()> {
        for dataset in &mut self.datasets {
            for race in &mut dataset.races {
                race.cells.retain(|cell| {
                    let is_twin = cell.profile.role == Role::Control;
                    if !differs(&cell.loader.entry) && !is_twin {
                        let (name, task) = (cell.contender.label(), race.task.label());
                        let cells = self.left_out.entry(reason.to_owned()).or_default();
                        cells.insert(format!("{name} {task}, {}", dataset.key.label()));
                    }
                    differs(&cell.loader.entry) && !is_twin
                });
            }
        }
        for name in asked.iter().filter(|name| *name != CONTROL) {
            let is_it = |cell: &String| {
                cell.split(' ')
                    .next()
                    .is_some_and(|it| it.eq_ignore_ascii_case(name))
            };
            let why = self.left_out.iter().find(|it| it.1.iter().any(is_it));
            ensure!(
                self.reads().any(|(.., it)| it.contender.answers_to(name)),
                "`{name}` cannot be compared: {}",
                why.map_or("it has no cell", |it| it.0)
            );
        }
        Ok(())
    }

    /// Replaces each cell by one for each of `releases`, oldest first, which races the one before.
    pub fn across(mut self, releases: &[Release]) -> Result<Self> {
        let names = BTreeSet::from_iter(self.reads().map(|(.., it)| &it.contender.name));
        let subject = |it: &Release| Subject {
            contenders: Vec::from_iter(names.iter().map(|&name| name.clone() + &it.suffix)),
            ..it.subject.clone()
        };
        self.subjects = releases.iter().map(subject).collect();
        for dataset in &mut self.datasets {
            multiply_cells(dataset, releases);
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
    /// The contenders that a group names, and not as optional.
    pub fn asked_for(&self) -> Vec<String> {
        let groups = self.groups.iter().map(|(group, _)| group);
        let naming = groups.filter(|group| !(group.as_is && group.names_nobody()));
        naming.flat_map(required).collect()
    }

    /// Makes `old` and `new` the contenders of every group.
    pub fn replace_contenders(&mut self, [old, new]: [&str; 2]) {
        self.settings.baseline = Some(old.to_owned());
        for (group, _) in &mut self.groups {
            (group.formats, group.optional) = (vec![old.to_owned(), new.to_owned()], Vec::new());
        }
    }
}

impl Release {
    /// Its counterpart of `loader`.
    fn loader(&self, loader: &Loader) -> Loader {
        let name = &loader.key.name;
        let found = self
            .roster
            .as_ref()
            .map_err(Clone::clone)
            .and_then(|roster| {
                let absent = || format!("there is no contender `{name}`");
                roster.get(name).ok_or_else(absent)
            });
        let mut entry = found.map(|it| Entry::clone(it)).unwrap_or_else(|reason| {
            let contender = Contender {
                version: String::new(),
                unavailable: Some(reason),
                ..loader.entry.contender.clone()
            };
            Entry::new(contender, WorkerCommand::default())
        });
        // Each side takes its default strategy, since two trials could choose differently.
        entry.contender.strategies.clear();
        Loader::new(Arc::new(entry), loader.key.clone())
    }
}

fn multiply_cells(dataset: &mut DatasetPlan, releases: &[Release]) {
    let mut files = HashMap::new();
    let mut races = std::mem::take(&mut dataset.races);
    for race in &mut races {
        for planned in std::mem::take(&mut race.cells) {
            let files = files.entry(planned.file);
            let files = files.or_insert_with(|| multiply_file(dataset, planned.file, releases));
            // A release that cannot run is passed over, so that no step is lost beside it.
            let (mut last, mut last_working) = (None, None);
            for (release, &file) in releases.iter().zip(&*files) {
                let mut cell = planned.clone();
                (cell.loader, cell.file) = (release.loader(&planned.loader), file);
                cell.contender.name += &release.suffix;
                cell.profile.library = cell.loader.entry.profile.library.clone();
                let writer = dataset.files[file].writer.as_ref();
                // Whatever keeps a release from running is its own lack, and not the machine's.
                cell.obstacle = obstacle(dataset, race.task, &cell.loader, writer)
                    .map(|obstacle| SampleError::Unsupported(obstacle.to_string()));
                let label = cell.contender.label();
                cell.baseline = last_working.clone().or(last).unwrap_or(label.clone());
                if cell.obstacle.is_none() {
                    last_working = Some(label.clone());
                }
                last = Some(label);
                race.cells.push(cell);
            }
        }
    }
    dataset.races = races;
}

/// The file of each release: one that it writes itself, or else the one that all share.
fn multiply_file(dataset: &mut DatasetPlan, file: usize, releases: &[Release]) -> Vec<usize> {
    let planned = dataset.files[file].clone();
    let mut rosters = releases.iter().flat_map(|it| &it.roster);
    let differs = |writer: &&Loader| rosters.any(|it| it.get(&writer.key.name).is_some());
    let Some(writer) = planned.writer.as_ref().filter(differs) else {
        return vec![file; releases.len()];
    };
    let copies = releases.iter().enumerate().map(|(index, release)| {
        let (mut copy, writer) = (planned.clone(), release.loader(writer));
        copy.real_types.retain(|name| writer.entry.takes(name));
        copy.writer = Some(writer);
        // Paths of equal length, since even that can shift a timing.
        copy.name += &format!("+{index:03}");
        copy
    });
    let end = dataset.files.len();
    dataset.files.extend(copies);
    // The newest takes the place of the planned one.
    dataset.files.swap_remove(file);
    Vec::from_iter((end..dataset.files.len()).chain([file]))
}
