//! From the contenders that were entered for each task to a dataset's races and files.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Result, ensure};

use super::axes::Pairing;
use super::built_in::CHECKPOINT;
use super::{CONTROL, Cell, DatasetPlan, FilePlan, Loader, MOST_CELLS_IN_A_RACE, Race};
use crate::model::{Cache, ContenderKey, Role, SampleError, Scenario, Task, choose_baseline};
use crate::remote;
use crate::text::slug;

#[derive(Default)]
pub(super) struct Entries {
    tasks: BTreeMap<Task, Entered>,
    /// The writes in which the control is timed.
    control_writes: BTreeSet<Task>,
}

#[derive(Default)]
struct Entered {
    pairings: Vec<Pairing>,
    places: HashMap<ContenderKey, usize>,
    has_control: bool,
}

impl Entries {
    /// Gives the number of cells that this adds.
    pub fn add(&mut self, task: Task, pairing: &Pairing) -> Result<usize> {
        let Entered {
            pairings, places, ..
        } = self.tasks.entry(task).or_default();
        if let Some(&place) = places.get(&pairing.reader.key) {
            pairings[place].times_write |= pairing.times_write;
            return Ok(0);
        }
        ensure!(
            pairings.len() < MOST_CELLS_IN_A_RACE,
            "more than {MOST_CELLS_IN_A_RACE} cells share one dataset and task, which is the limit"
        );
        places.insert(pairing.reader.key.clone(), pairings.len());
        pairings.push(pairing.clone());
        Ok(1)
    }

    pub fn add_control(&mut self, task: Task, times_write: bool) {
        self.tasks.entry(task).or_default().has_control = true;
        self.control_writes
            .extend(times_write.then(|| task.write()));
    }

    /// Fills in the races and files of `dataset`.
    pub fn arrange(self, mut dataset: DatasetPlan, baseline: Option<&str>) -> DatasetPlan {
        let baseline = baseline.or(dataset.is_training().then_some(CHECKPOINT[0]));
        let mut files = Files::default();
        let mut writes = BTreeMap::<Task, Vec<Cell>>::new();
        let mut timed = BTreeSet::new();
        for (task, entered) in self.tasks {
            let mut cells = Vec::new();
            for pairing in &entered.pairings {
                let cell = read_cell(&dataset, task, pairing, &mut files);
                let is_timed = cell.times_write && cell.obstacle.is_none();
                if is_timed && timed.insert((task.write(), cell.contender.clone())) {
                    let real_types = shared_types(&dataset, Task::WRITE, &[&pairing.reader]);
                    writes.entry(task.write()).or_default().push(Cell {
                        file: files.add(pairing.writer.as_ref(), real_types),
                        ..cell.clone()
                    });
                }
                cells.push(cell);
            }
            let baseline = dataset.baseline(task).or(baseline);
            let race = line_up(task, cells, baseline, entered.has_control, &mut files);
            dataset.races.extend(race);
        }
        let writes = writes.into_iter().filter_map(|(task, cells)| {
            let baseline = dataset.baseline(task).or(baseline);
            let has_control = self.control_writes.contains(&task);
            line_up(task, cells, baseline, has_control, &mut files)
        });
        let writes = Vec::from_iter(writes);
        dataset.races.splice(..0, writes);
        dataset.files = files.plans;
        dataset
    }
}

/// Gives the cells their baseline, and that its twin.
fn line_up(
    task: Task,
    mut cells: Vec<Cell>,
    wanted: Option<&str>,
    has_control: bool,
    files: &mut Files,
) -> Option<Race> {
    let mut runnable = Vec::from_iter(cells.iter().filter(|cell| cell.obstacle.is_none()));
    if runnable.is_empty() {
        runnable.extend(&cells);
    }
    let rank = |cell: &Cell| {
        cell.loader
            .entry
            .contender
            .usual_rank
            .filter(|_| cell.contender.as_is)
    };
    let usual = runnable
        .iter()
        .filter_map(|&cell| Some((rank(cell)?, cell)));
    let usual = usual
        .min_by_key(|(rank, _)| *rank)
        .map(|(_, cell)| cell.contender.label());
    let wanted = wanted.filter(|name| runnable.iter().any(|it| it.contender.answers_to(name)));
    let candidates = Vec::from_iter(runnable.iter().map(|it| (&it.contender, &it.profile)));
    let place = choose_baseline(&candidates, wanted.or(usual.as_deref()).unwrap_or_default())?;

    let mut twin = runnable[place].clone();
    let label = twin.contender.label();
    if has_control {
        twin.contender = ContenderKey {
            as_is: twin.contender.as_is,
            ..ContenderKey::named(CONTROL)
        };
        (twin.profile.role, twin.file) = (Role::Control, files.copy(twin.file));
        cells.push(twin);
    }
    cells
        .iter_mut()
        .for_each(|cell| cell.baseline.clone_from(&label));
    Some(Race { task, cells })
}

fn read_cell(dataset: &DatasetPlan, task: Task, pairing: &Pairing, files: &mut Files) -> Cell {
    let Pairing { reader, writer, .. } = pairing;
    let mut profile = reader.entry.profile.clone();
    let real_types = match (writer, &dataset.checkpoint) {
        (Some(writer), _) => shared_types(dataset, task, &[reader, writer]),
        (None, checkpoint) => {
            profile.file_of.clear();
            profile.file = checkpoint.iter().map(|it| it.info.format.clone()).collect();
            dataset.real_types.clone()
        }
    };
    let url = match writer {
        Some(_) => (dataset.store.as_ref()).filter(|_| task.cache == Some(Cache::Remote)),
        None => dataset.checkpoint.as_ref().map(|it| &it.path),
    };
    let scheme = url.and_then(|url| remote::scheme(url));
    let downloads =
        (scheme.as_ref()).is_some_and(|it| !reader.entry.contender.url_schemes.contains(it));
    if downloads {
        profile.loader += ", after a download";
    }
    let has_no_views =
        scheme.is_some() && !downloads && reader.task(task).scenario == Some(Scenario::ZeroCopy);
    let no_views =
        has_no_views.then(|| SampleError::Unsupported("a remote file has no views".into()));
    Cell {
        contender: reader.key.clone(),
        profile,
        loader: reader.clone(),
        file: files.add(writer.as_ref(), real_types),
        baseline: String::new(),
        // A write to the local disk says nothing about a store.
        times_write: pairing.times_write && scheme.is_none(),
        downloads,
        obstacle: obstacle(dataset, task, reader, writer.as_ref()).or(no_views),
    }
}

/// Whether `task` can be done on values of the real type `name`, and not only on their bytes.
fn suits(task: Task, name: &str) -> bool {
    match task.scenario {
        Some(Scenario::Blocks) => false,
        Some(Scenario::TensorParallel) => !name.starts_with("gguf."),
        _ => true,
    }
}

fn shared_types(dataset: &DatasetPlan, task: Task, loaders: &[&Loader]) -> BTreeSet<String> {
    let is_shared =
        |name: &&String| suits(task, name) && loaders.iter().all(|it| it.entry.takes(name));
    dataset
        .real_types
        .iter()
        .filter(is_shared)
        .cloned()
        .collect()
}

/// Why a cell cannot run, if that is known without trying.
pub(super) fn obstacle(
    dataset: &DatasetPlan,
    task: Task,
    reader: &Loader,
    writer: Option<&Loader>,
) -> Option<SampleError> {
    let unavailable = |it: &Loader| it.entry.contender.unavailable.clone();
    if let Some(reason) = unavailable(reader).or_else(|| unavailable(writer?)) {
        return Some(SampleError::Skipped(reason));
    }
    let scenario = reader.task(task).scenario?;
    let reason = match scenario {
        _ if task.cast.is_some() && !reader.entry.contender.casts => "it does not cast".into(),
        _ if reader.entry.contender.supports(scenario) => {
            as_is_obstacle(dataset, task, reader).filter(|_| writer.is_none())?
        }
        Scenario::ZeroCopy => "the library gives no views of this file".into(),
        Scenario::Blocks => "the library reads no row ranges from this file".into(),
        _ => format!("the contender does not offer `{scenario}`"),
    };
    Some(SampleError::Unsupported(reason))
}

fn as_is_obstacle(dataset: &DatasetPlan, task: Task, reader: &Loader) -> Option<String> {
    use Scenario::{Fastest, FullLoad, ZeroCopy};
    let checkpoint = dataset.checkpoint.as_ref()?;
    let is_whole = matches!(task.scenario, Some(FullLoad | ZeroCopy | Fastest))
        && checkpoint.info.timed_bytes.is_none();
    if task.cache == Some(Cache::Saved) {
        Some("`saved` writes the file, and a model as it is is never written".into())
    } else if let Some(name) = dataset.real_types.iter().find(|name| !suits(task, name)) {
        Some(format!(
            "this scenario does not take {name} tensors as they are"
        ))
    } else if reader.entry.profile.role == Role::Ceiling && checkpoint.places.is_none() && !is_whole
    {
        Some("the tensors are not stored plainly, so the bytes of a part cannot be told".into())
    } else {
        None
    }
}

/// Each file once.
#[derive(Default)]
struct Files {
    plans: Vec<FilePlan>,
    places: HashMap<(Option<ContenderKey>, BTreeSet<String>), usize>,
    copies: HashMap<usize, usize>,
}

impl Files {
    fn add(&mut self, writer: Option<&Loader>, real_types: BTreeSet<String>) -> usize {
        let key = (writer.map(|it| it.key.clone()), real_types.clone());
        *self.places.entry(key).or_insert_with(|| {
            self.plans.push(FilePlan {
                name: writer.map_or(String::new(), |it| folder_name(&it.key, &real_types)),
                writer: writer.cloned(),
                real_types,
            });
            self.plans.len() - 1
        })
    }

    /// A second copy of a written file. The user's own file is shared.
    fn copy(&mut self, original: usize) -> usize {
        if self.plans[original].writer.is_none() {
            return original;
        }
        *self.copies.entry(original).or_insert_with(|| {
            let mut copy = self.plans[original].clone();
            copy.name += "+control";
            self.plans.push(copy);
            self.plans.len() - 1
        })
    }
}

fn folder_name(writer: &ContenderKey, real_types: &BTreeSet<String>) -> String {
    let types = crate::user_cache::fingerprint(real_types.iter().map(String::as_str));
    let parts = [
        Some(writer.name.clone()),
        writer.chunk_kb.map(|size| format!("{size}k")),
        (writer.backend).map(|backend| format!("{backend}+{}", slug(&writer.device))),
        (!real_types.is_empty()).then_some(types),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join("+")
}
