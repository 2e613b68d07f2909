//! The plans of `advise`: heats, in which every loader of one language reads the model once; a
//! final between the usual loader, the best of the heats, and the files that a conversion would
//! give; and a race from idle between the usual loader and what the final recommends.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::Result;

use super::axes::{Pairing, pairings};
use super::races::Entries;
use super::{
    Capacity, Cell, DatasetPlan, Entry, Group, Loader, Plan, Roster, Settings, Sweep, Workers,
};
use crate::model::{
    Cache, ContenderKey, GIB, MIB, Role, RunInfo, Sample, SampleError, Scenario, Status, Storage,
    Task,
};
use crate::peers;

/// The bytes of a model that each minute of the budget has time for.
const BYTES_PER_MINUTE: f64 = 0.22 * GIB as f64;
/// On emulated storage there is time for so many times fewer.
const SLOW_STORAGE: f64 = 4.0;
const SMALLEST_PART: u64 = 256 * MIB;
/// A final holds a few results and files in memory at once.
const COPIES_IN_MEMORY: u64 = 4;
/// One sample cannot tell loaders apart that are this close, so both reach the final.
const CLOSE: f64 = 1.3;
/// Above this size there is time for the best of each kind only.
const SMALL_MODEL: u64 = 512 * MIB;
/// Our writer's files that are worth a try.
const CONVERSIONS: [&str; 2] = ["ztensor_planes", "ztensor"];
const PYTHON_READER: &str = "py_zt";

/// What `advise` answers for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Language {
    Python,
    Rust,
}

impl Language {
    pub fn of(cell: &Cell) -> Self {
        cell.contender.backend.map_or(Self::Rust, |_| Self::Python)
    }
}

/// One loader, asked for owned tensors or for views, and how it did in the heats.
struct Candidate<'a> {
    cell: &'a Cell,
    scenario: Scenario,
    /// Cold and warm, or twice the time from a URL. A time that could not be taken is infinite.
    times: [f64; 2],
    error: Option<SampleError>,
}

impl Sweep {
    /// The heats for `model`, or for as much of it as `settings` and `capacity` allow.
    pub fn of_heats(
        model: PathBuf,
        storage: Storage,
        settings: &Settings,
        capacity: Capacity,
    ) -> Self {
        let per_minute = BYTES_PER_MINUTE
            / if storage.is_local() {
                1.0
            } else {
                SLOW_STORAGE
            };
        let by_time = ((settings.minutes() * per_minute) as u64).max(SMALLEST_PART);
        let by_memory = capacity
            .memory
            .map_or(u64::MAX, |bytes| bytes / COPIES_IN_MEMORY);
        let group = Group {
            model: vec![model],
            as_is: true,
            storage: vec![storage],
            scenario: vec![Scenario::FullLoad, Scenario::ZeroCopy],
            ..Group::default()
        };
        Self {
            name: RunInfo::ADVISE.into(),
            settings: Settings {
                runs: Some(1),
                warmup: 0,
                ..settings.clone()
            },
            part_bytes: Some(by_time.min(by_memory)),
            ..Self::of_group(group)
        }
    }

    /// A warm and a cold start-up of the model of these heats, if transformers can start it here.
    pub fn startups(&self, bytes: u64, workers: Workers) -> Result<Vec<Plan>> {
        let group = Group {
            scenario: vec![Scenario::Startup],
            formats: vec![peers::STARTUP[0].into()],
            ..self.groups[0].0.clone()
        };
        let fits = (self.part_bytes).is_none_or(|part| bytes / COPIES_IN_MEMORY <= part);
        if !fits || !group.model[0].join("config.json").is_file() {
            return Ok(Vec::new());
        }
        let mut sweep = Self::of_group(group);
        let roster = sweep.gather(&BTreeMap::new(), workers)?;
        // The warm-up brings the libraries into the page cache.
        let plans = [(Cache::Warm, 1), (Cache::Cold, 0)].map(|(cache, warmup)| {
            sweep.groups[0].0.cache = vec![cache];
            (sweep.settings.warmup, sweep.settings.runs) = (warmup, Some(1));
            Plan::new(&sweep, &roster).ok()
        });
        let can_run = |plan: &Plan| plan.reads().all(|(.., it)| it.obstacle.is_none());
        Ok(plans.into_iter().flatten().filter(can_run).collect())
    }
}

impl Plan {
    /// These heats for the loaders of `language`, or `None` if it has none that can run.
    pub fn for_language(&self, language: Language) -> Option<Self> {
        let mut heats = self.clone();
        for race in heats.datasets.iter_mut().flat_map(|it| &mut it.races) {
            race.cells.retain(|it| {
                let is_users = it.loader.entry.worker.folder.is_some();
                it.profile.role == Role::Ceiling || Language::of(it) == language || is_users
            });
        }
        heats
            .without_ceiling()
            .reads()
            .next()
            .is_some()
            .then_some(heats)
    }

    /// What is left of this final for a race from idle between its usual loader and the `chosen`
    /// contenders: each one's label, and whether it reads the file as it is. A URL has no such state.
    pub fn idle_race(&self, chosen: &[(String, bool)]) -> Option<Self> {
        let mut plan = self.clone();
        let races = &mut plan.datasets[0].races;
        races.retain(|race| race.task.cache == Some(Cache::Cold));
        let race = races.first_mut().filter(|_| !chosen.is_empty())?;
        race.task.cache = Some(Cache::Idle);
        race.cells.retain(|it| {
            let own = (it.contender.label(), it.contender.as_is);
            chosen.contains(&own) || own == (it.baseline.clone(), true)
        });
        plan.digest = plan.digest();
        Some(plan)
    }

    /// Takes the ceiling out of these heats, since it is no way to load a model.
    pub fn without_ceiling(&self) -> Self {
        let mut heats = self.clone();
        for race in heats.datasets.iter_mut().flat_map(|it| &mut it.races) {
            race.cells
                .retain(|it| it.profile.role != Role::Ceiling && it.obstacle.is_none());
        }
        heats
    }

    /// The final that follows these heats, which gave `samples`. All its races are `fastest`, so
    /// that views and owned loads can both be set against the usual loader.
    pub fn into_final(mut self, samples: &[Sample], roster: &Roster) -> Result<Self> {
        use Cache::{Cold, Reload, Remote, Warm};
        let heats = self.datasets.remove(0);
        let is_remote = (heats.reads()).any(|(race, _)| race.task.cache == Some(Remote));
        let states: &[Cache] = match is_remote {
            true => &[Remote],
            false => &[Cold, Reload, Warm],
        };
        let cold = heats
            .reads()
            .filter(|(race, it)| race.task.cache == Some(states[0]) && it.obstacle.is_none());
        let field =
            Vec::from_iter(cold.map(|(race, cell)| Candidate::of(cell, race.task, samples)));
        let (ceilings, field): (Vec<_>, Vec<_>) = field
            .iter()
            .partition(|it| it.cell.profile.role == Role::Ceiling);
        let (broken, working): (Vec<_>, Vec<_>) =
            field.into_iter().partition(|it| it.error.is_some());
        let rank = |it: &&&Candidate| {
            (
                it.cell.loader.entry.contender.usual_rank.unwrap_or(u8::MAX),
                it.scenario,
            )
        };
        let usual = working.iter().min_by_key(rank).copied();

        let storage = (heats.reads().next()).map_or(Storage::Local, |(race, _)| race.task.storage);
        let task = |cache| Task {
            storage,
            ..Task::read(Scenario::Fastest, cache)
        };
        let mut entries = Entries::default();
        let mut enter = |pairing: &Pairing, caches: &[Cache]| {
            let mut tasks = caches.iter().map(|&cache| task(cache));
            tasks.try_for_each(|task| entries.add(task, pairing).map(drop))
        };
        let finalists = usual.into_iter().chain(shortlist(&working, heats.bytes));
        // The usual loader keeps its plain name.
        let as_is = |it: &Candidate| it.as_is(usual.is_some_and(|usual| std::ptr::eq(usual, it)));
        for finalist in finalists {
            enter(&as_is(finalist), states)?;
        }
        // A loader that cannot read the model gets one row, which says why.
        let broken = Vec::from_iter(broken.into_iter().filter(|it| {
            !working
                .iter()
                .any(|other| other.cell.contender == it.cell.contender)
        }));
        for candidate in broken.iter().chain(ceilings.first()) {
            enter(&candidate.as_is(true), &states[..1])?;
        }
        for pairing in conversions(&heats, is_remote, usual.map(|it| it.cell), roster)? {
            enter(&pairing, states)?;
        }
        let has_control =
            |it: &&Cache| usual.is_some() && (**it != Reload || heats.bytes <= SMALL_MODEL);
        for &cache in states.iter().filter(has_control) {
            entries.add_control(task(cache), false);
        }

        let mut dataset = heats.clone();
        dataset.races.clear();
        let baseline = usual.map(|it| it.cell.contender.label());
        let mut dataset = entries.arrange(dataset, baseline.as_deref());
        for cell in dataset.races.iter_mut().flat_map(|race| &mut race.cells) {
            let candidate = broken.iter().find(|it| it.cell.contender == cell.contender);
            // A converted file's reader has a name of its own only in the results.
            cell.loader
                .key
                .name
                .clone_from(&cell.loader.entry.contender.name);
            cell.obstacle = cell.obstacle.take().or_else(|| candidate?.error.clone());
        }
        // The heats were the warm-up.
        (self.settings.runs, self.datasets) = (None, vec![dataset]);
        self.digest = self.digest();
        Ok(self)
    }
}

/// The files that the model could be converted to, each read in the language of the `usual` loader.
fn conversions(
    heats: &DatasetPlan,
    is_remote: bool,
    usual: Option<&Cell>,
    roster: &Roster,
) -> Result<Vec<Pairing>> {
    let (Some(model), Some(usual)) = (&heats.checkpoint, usual) else {
        return Ok(Vec::new());
    };
    let count = match model.info.format.as_str() {
        // The converted file would lack the graph.
        "onnx" => 0,
        _ if is_remote && heats.store.is_none() => 0,
        // Plainly stored tensors would be the same bytes to the same loader after a plain conversion.
        _ if model.places.is_some() && heats.bytes > SMALL_MODEL => 1,
        _ => 2,
    };
    let untimed = Group {
        time_writes: Some(false),
        ..Group::default()
    };
    let python = roster
        .get(PYTHON_READER)
        .filter(|it| it.contender.unavailable.is_none());
    let mut found = Vec::new();
    for writer in CONVERSIONS[..count]
        .iter()
        .filter_map(|name| roster.get(name))
    {
        for mut pairing in pairings(&untimed, writer, roster)? {
            if Language::of(usual) == Language::Python {
                let Some(python) = python else { continue };
                let mut entry = Entry::clone(python);
                entry.profile.file.clone_from(&writer.profile.file);
                entry.profile.file_of.clone_from(&writer.contender.name);
                let key = ContenderKey {
                    name: writer.contender.name.replace("ztensor", PYTHON_READER),
                    as_is: false,
                    ..usual.contender.clone()
                };
                pairing.reader = Loader::new(entry.into(), key);
            }
            pairing.reader.asked_for = Some(Scenario::FullLoad);
            found.push(pairing);
        }
    }
    Ok(found)
}

impl<'a> Candidate<'a> {
    fn of(cell: &'a Cell, task: Task, samples: &[Sample]) -> Self {
        let is_own = |it: &&Sample| {
            it.cell.contender == cell.contender && it.cell.task.scenario == task.scenario
        };
        let own = || samples.iter().filter(is_own).filter(|it| !it.trial);
        let time = |cache| {
            own()
                .filter(|it| it.cell.task.cache == Some(cache))
                .find_map(Sample::counted_ns)
        };
        let states = match task.cache {
            Some(Cache::Remote) => [Cache::Remote; 2],
            _ => [Cache::Cold, Cache::Warm],
        };
        let times = states.map(|it| time(it).map_or(f64::INFINITY, |ns| ns as f64));
        // A loader that always gives views has not given owned tensors.
        let is_other_kind =
            own().any(|it| it.mode.is_some() && task.class(it.mode) != task.class(None));
        let error = own()
            .max_by_key(|it| it.status)
            .and_then(|worst| match worst.status {
                _ if is_other_kind => Some(SampleError::Unsupported(
                    "it gives the other kind of result".into(),
                )),
                Status::Failed => Some(SampleError::Failed(worst.note.clone())),
                Status::Unsupported => Some(SampleError::Unsupported(worst.note.clone())),
                Status::Skipped if times == [f64::INFINITY; 2] => {
                    Some(SampleError::Skipped(worst.note.clone()))
                }
                _ => None,
            });
        Self {
            cell,
            scenario: task.scenario.unwrap_or_default(),
            times,
            error,
        }
    }

    fn as_is(&self, keeps_name: bool) -> Pairing {
        let mut reader = Loader {
            asked_for: Some(self.scenario),
            ..self.cell.loader.clone()
        };
        reader.key.views_only = self.scenario == Scenario::ZeroCopy && !keeps_name;
        Pairing {
            reader,
            writer: None,
            times_write: false,
        }
    }
}

/// The user's own loaders, and for owned loads and for views the quickest over both states, with
/// the nearest of those that came close.
fn shortlist<'a>(field: &[&'a Candidate<'a>], bytes: u64) -> Vec<&'a Candidate<'a>> {
    let is_users = |&it: &usize| field[it].cell.loader.entry.worker.folder.is_some();
    let mut chosen = BTreeSet::from_iter((0..field.len()).filter(is_users));
    for scenario in [Scenario::FullLoad, Scenario::ZeroCopy] {
        let kind = Vec::from_iter((0..field.len()).filter(|&it| field[it].scenario == scenario));
        let least = |among: &mut dyn Iterator<Item = &usize>, score: &dyn Fn(usize) -> f64| {
            among
                .copied()
                .min_by(|&a, &b| score(a).total_cmp(&score(b)))
        };
        let best = [0, 1].map(|state| {
            kind.iter()
                .map(|&it| field[it].times[state])
                .fold(f64::INFINITY, f64::min)
        });
        // A state that nobody could be timed in counts for nobody.
        let behind = |it: usize, state: usize| (field[it].times[state] / best[state]).max(1.0);
        let overall = |it: usize| behind(it, 0) * behind(it, 1);
        chosen.extend(least(&mut kind.iter(), &overall));
        if scenario == Scenario::FullLoad || bytes <= SMALL_MODEL {
            let is_close =
                |&&it: &&usize| !chosen.contains(&it) && behind(it, 0).min(behind(it, 1)) <= CLOSE;
            let close = Vec::from_iter(kind.iter().filter(is_close).copied());
            let states = if bytes <= SMALL_MODEL { 0..2 } else { 1..2 };
            chosen.extend(
                states.filter_map(|state| least(&mut close.iter(), &|it| behind(it, state))),
            );
        }
    }
    chosen.into_iter().map(|it| field[it]).collect()
}
