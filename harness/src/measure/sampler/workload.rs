//! A dataset that is ready, with the jobs that can be run on it and their right answers.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::Result;
use crc32fast::Hasher;

use super::verify::RealTypes;
use crate::client::check_interrupt;
use crate::dataset::{BlockPlan, Checkpoint, Dataset, Layout};
use crate::measure::listing::Listing;
use crate::model::{
    BlockRead, Digest, Dtype, Manifest, Role, Scenario, Slice, SpooledTensor, Task,
};
use crate::mount::Mount;
use crate::plan::{DatasetPlan, FilePlan, Loader, Settings};
use crate::protocol::{Action, Job};
use crate::remote;

/// From this share of re-reads on, a cold `blocks` row says so.
const NOTABLE_REREADS: f64 = 0.1;

#[derive(Debug, Default)]
pub(super) struct Workload {
    /// By the real types that each keeps.
    manifests: HashMap<BTreeSet<String>, PathBuf>,
    /// For the ceiling on a model as it is: where the bytes lie.
    places: PathBuf,
    /// Each process's part.
    reads: HashMap<ReadKey, Vec<Part>>,
    /// What the ceiling delivers of a model whose tensors are not stored plainly.
    whole_files: Option<Part>,
    pub real_types: RealTypes,
    pub fingerprint: u32,
    reread_note: Option<String>,
    selection_note: Option<String>,
}

/// A scenario, its number of processes, and the type that it casts to.
type ReadKey = (Scenario, usize, Option<Dtype>);

/// What one process is asked for, and the right answer.
#[derive(Clone, Debug, Default)]
pub(super) struct Part {
    selection: Option<Vec<String>>,
    batches: Option<Vec<Vec<BlockRead>>>,
    slices: Option<Vec<Slice>>,
    pub digests: Vec<Digest>,
    /// What throughput counts.
    pub bytes: u64,
    /// How much of the dataset, at least, has to be read for it.
    pub distinct_bytes: u64,
}

/// Who is asked to do what, on which file.
#[derive(Clone, Copy)]
pub(super) struct Order<'a> {
    pub dataset: &'a DatasetPlan,
    pub task: Task,
    pub loader: &'a Loader,
    pub file: &'a FilePlan,
    pub strategy: Option<&'a str>,
}

impl Order<'_> {
    /// The checkpoint, if it is read as it is.
    pub fn as_is(&self) -> Option<&Checkpoint> {
        (self.dataset.checkpoint.as_ref()).filter(|_| self.file.writer.is_none())
    }

    fn reads_places(&self) -> bool {
        self.as_is().is_some() && self.loader.entry.profile.role == Role::Ceiling
    }
}

impl Workload {
    /// Makes the dataset ready in the new folder `folder`.
    pub fn prepare(plan: &DatasetPlan, settings: &Settings, folder: &Path) -> Result<Self> {
        fs::create_dir(folder)?;
        let layout = plan.spec.layout()?;
        let generated = plan
            .needs_spool()
            .then(|| plan.spec.generate(&folder.join("spool")));
        let generated = generated.transpose()?;
        let dataset = generated.as_ref().map_or_else(|| plan.in_place(), Ok)?;
        let real_types = layout
            .tensors
            .iter()
            .filter_map(|it| Some((it.name.clone(), (it.real.clone()?, it.shape.clone()))));
        let mut workload = Self {
            real_types: real_types.collect(),
            fingerprint: dataset.fingerprint(),
            ..Self::default()
        };
        workload.write_manifests(plan, dataset, folder)?;
        let runnable = plan.reads().filter(|(_, cell)| cell.obstacle.is_none());
        let tasks = runnable.filter_map(|(race, _)| read_of(race.task));
        for read @ (scenario, processes, cast) in BTreeSet::from_iter(tasks) {
            let cast = cast.map(|to| dataset.cast(to)).transpose()?;
            let dataset = cast.as_ref().unwrap_or(dataset);
            let parts = match scenario {
                Scenario::TensorParallel => (0..processes)
                    .map(|rank| slices(dataset, layout.slices(rank as u64, processes as u64)))
                    .collect::<Result<_>>()?,
                Scenario::Selective => vec![workload.selection(&layout, dataset, settings.seed)],
                Scenario::Blocks => vec![workload.blocks(&layout, dataset, settings)?],
                // A model that is mapped reads only the rows of its embeddings that it uses.
                Scenario::Startup => vec![Part {
                    distinct_bytes: layout.bytes() / 4,
                    ..everything(&layout, dataset)
                }],
                _ => vec![everything(&layout, dataset)],
            };
            workload.reads.insert(read, parts);
        }
        Listing::scan(folder)?.sync()?;
        Ok(workload)
    }

    fn write_manifests(
        &mut self,
        plan: &DatasetPlan,
        dataset: &Dataset,
        folder: &Path,
    ) -> Result<()> {
        let write = |name: String, manifest: &Manifest| {
            fs::write(folder.join(&name), serde_json::to_vec(manifest)?)?;
            anyhow::Ok(folder.join(name))
        };
        let type_sets = BTreeSet::from_iter(plan.files.iter().map(|file| &file.real_types));
        for (index, kept) in type_sets.into_iter().enumerate() {
            let mut manifest = dataset.manifest.clone();
            for tensor in &mut manifest.tensors {
                tensor.real.take_if(|real| !kept.contains(&real.dtype));
            }
            let path = write(format!("manifest-{index}.json"), &manifest)?;
            self.manifests.insert(kept.clone(), path);
        }
        let mut cells = plan.reads().map(|(_, cell)| cell);
        let has_ceiling = cells.any(|it| it.contender.as_is && it.profile.role == Role::Ceiling);
        if let Some(checkpoint) = plan.checkpoint.as_ref().filter(|_| has_ceiling) {
            let tensors = match &checkpoint.places {
                Some(places) => places.clone(),
                None => {
                    let (tensors, digests) = whole_files(checkpoint)?;
                    self.whole_files = Some(Part {
                        digests,
                        bytes: plan.bytes,
                        distinct_bytes: plan.bytes,
                        ..Part::default()
                    });
                    tensors
                }
            };
            let spool = PathBuf::new();
            self.places = write("places.json".into(), &Manifest { spool, tensors })?;
        }
        Ok(())
    }

    fn selection(&mut self, layout: &Layout, dataset: &Dataset, seed: u64) -> Part {
        let selection = layout.select(seed);
        let names: HashSet<&String> = selection.names.iter().collect();
        let digests = dataset.digests.iter().filter(|it| names.contains(&it.name));
        self.selection_note = selection.note;
        Part {
            digests: digests.cloned().collect(),
            selection: Some(selection.names),
            bytes: selection.bytes,
            distinct_bytes: selection.bytes,
            ..Part::default()
        }
    }

    fn blocks(&mut self, layout: &Layout, dataset: &Dataset, settings: &Settings) -> Result<Part> {
        let plan: BlockPlan = layout.plan_blocks(settings.seed, settings.reads, settings.batch)?;
        let reread = plan.reread_share(layout);
        self.reread_note = (reread >= NOTABLE_REREADS).then(|| {
            let percent = 100.0 * reread;
            format!("{percent:.0}% of the bytes are re-reads, which the cache can serve")
        });
        // Reads of one tensor may overlap, so only one of them is sure to reach storage.
        let reads = plan.batches.iter().flatten();
        let rows = reads.flat_map(|it| it.tensors.iter().map(|name| (name, it.end - it.start)));
        let rows: HashMap<&String, u64> = rows.collect();
        let tensors = layout.tensors.iter();
        let distinct = tensors.filter_map(|it| Some(rows.get(&it.name)? * it.row_bytes()));
        Ok(Part {
            distinct_bytes: distinct.sum(),
            digests: dataset.block_digests(&plan)?,
            bytes: plan.delivered_bytes,
            batches: Some(plan.batches),
            ..Part::default()
        })
    }

    /// What the process numbered `rank` has to deliver.
    pub fn part(&self, order: Order, rank: usize) -> &Part {
        let whole_files = self.whole_files.as_ref().filter(|_| order.reads_places());
        whole_files.unwrap_or_else(|| {
            let parts = &self.reads[&read_of(order.task).expect("a write has no parts")];
            &parts[rank % parts.len()]
        })
    }

    /// `as_is` lists the files of the user's own model, where the worker is to find them.
    pub fn job(&self, order: Order, rank: usize, path: &Path, as_is: Option<Vec<PathBuf>>) -> Job {
        let Order { task, loader, .. } = order;
        let part = (!task.is_write()).then(|| self.part(order, rank));
        let is_in_part = order
            .as_is()
            .is_some_and(|it| it.info.timed_bytes.is_some());
        let takes_selection = is_in_part || task.scenario == Some(Scenario::Selective);
        Job {
            action: if task.is_write() {
                Action::Write
            } else {
                Action::Read
            },
            contender: loader.key.name.clone(),
            path: path.to_owned(),
            as_is,
            manifest: match order.reads_places() {
                true => self.places.clone(),
                false => self.manifests[&order.file.real_types].clone(),
            },
            scenario: (task.scenario)
                .or(order.dataset.is_training().then_some(Scenario::Checkpoint)),
            selection: part
                .filter(|_| takes_selection)
                .and_then(|it| it.selection.clone()),
            slices: part.and_then(|part| part.slices.clone()),
            hold: !task.is_write(),
            batches: part.and_then(|part| part.batches.clone()),
            workers: task.workers,
            cast: task.cast,
            chunk_bytes: loader.key.chunk_kb.map(|size| size << 10),
            backend: loader.key.backend.map(|backend| backend.to_string()),
            device: loader.key.backend.map(|_| loader.key.device.clone()),
            strategy: order.strategy.map(str::to_owned),
        }
    }

    /// Makes the ceiling's manifest name each file by its path through `mount`.
    pub fn redirect(&self, job: &mut Job, mount: &Mount) -> io::Result<()> {
        if job.manifest != self.places {
            return Ok(());
        }
        job.manifest = self
            .places
            .with_file_name(mount.name())
            .with_extension("json");
        if !job.manifest.exists() {
            let mut places: Manifest = serde_json::from_slice(&fs::read(&self.places)?)?;
            for file in places.tensors.iter_mut().filter_map(|it| it.file.as_mut()) {
                *file = mount.path_of(file);
            }
            fs::write(&job.manifest, serde_json::to_vec(&places)?)?;
        }
        Ok(())
    }

    /// What the rows of `task` should say about the workload.
    pub fn note(&self, task: Task) -> Option<&str> {
        match (task.scenario?, task.cache?) {
            (Scenario::Selective, _) => self.selection_note.as_deref(),
            (Scenario::Blocks, cache) if cache.is_cold() => self.reread_note.as_deref(),
            _ => None,
        }
    }

    /// Well above the bytes that the digests of any right reply take, however it escapes them.
    pub fn longest_reply(&self) -> usize {
        let of_part = |part: &Part| {
            let digests = part.digests.iter();
            let digests = digests.map(|it| 6 * it.name.len() + 24 * it.shape.len() + 128);
            digests.sum::<usize>() + 32 * part.batches.iter().flatten().flatten().count()
        };
        let parts = self.reads.values().flatten().chain(&self.whole_files);
        parts.map(of_part).max().unwrap_or(0)
    }
}

/// The key of a task's parts. Only `tensor_parallel` gives each process a part of its own.
fn read_of(task: Task) -> Option<ReadKey> {
    let (scenario, processes) = match task.scenario? {
        Scenario::TensorParallel => (Scenario::TensorParallel, task.processes),
        Scenario::ZeroCopy | Scenario::Fastest | Scenario::Checkpoint => (Scenario::FullLoad, 1),
        scenario => (scenario, 1),
    };
    Some((scenario, processes, task.cast))
}

fn everything(layout: &Layout, dataset: &Dataset) -> Part {
    let is_part = (layout.checkpoint.as_ref()).is_some_and(|it| it.info.timed_bytes.is_some());
    Part {
        selection: is_part.then(|| layout.tensors.iter().map(|it| it.name.clone()).collect()),
        digests: dataset.digests.clone(),
        bytes: layout.bytes(),
        distinct_bytes: layout.bytes(),
        ..Part::default()
    }
}

fn slices(dataset: &Dataset, slices: Vec<Slice>) -> Result<Part> {
    let (digests, sizes): (_, Vec<u64>) = dataset.slice_digests(&slices)?.into_iter().unzip();
    Ok(Part {
        digests,
        slices: Some(slices),
        bytes: sizes.iter().sum(),
        distinct_bytes: sizes.iter().sum(),
        ..Part::default()
    })
}

/// Each file of `checkpoint` as one tensor of bytes.
fn whole_files(checkpoint: &Checkpoint) -> Result<(Vec<SpooledTensor>, Vec<Digest>)> {
    let paths = Vec::from_iter(checkpoint.files.iter().map(|(path, _)| path.clone()));
    let crcs = match ztensor::is_url(&checkpoint.path) {
        true => remote_crcs(&checkpoint.path, &paths)?,
        false => paths
            .iter()
            .map(|it| local_crc(it))
            .collect::<Result<_>>()?,
    };
    let describe = |(index, ((path, length), crc)): (usize, (&(PathBuf, u64), Hasher))| {
        let tensor = SpooledTensor {
            name: format!("file {index}"),
            dtype: Dtype::U8.name().to_owned(),
            shape: vec![*length],
            length: *length,
            file: Some(path.clone()),
            ..SpooledTensor::default()
        };
        let digest = tensor.digest(crc.finalize());
        (tensor, digest)
    };
    Ok(checkpoint
        .files
        .iter()
        .zip(crcs)
        .enumerate()
        .map(describe)
        .unzip())
}

fn local_crc(path: &Path) -> Result<Hasher> {
    let (mut file, mut crc, mut buffer) = (File::open(path)?, Hasher::new(), vec![0; 1 << 20]);
    while let count @ 1.. = file.read(&mut buffer)? {
        check_interrupt()?;
        crc.update(&buffer[..count]);
    }
    Ok(crc)
}

fn remote_crcs(url: &Path, names: &[PathBuf]) -> Result<Vec<Hasher>> {
    let pieces = Mutex::new(BTreeMap::new());
    remote::fetch(
        &*remote::locate(url)?.source(),
        names,
        |index, offset, bytes| {
            let mut crc = Hasher::new();
            crc.update(bytes);
            let mut pieces = pieces.lock().expect("inserting does not panic");
            pieces.insert((index, offset), crc);
            Ok(check_interrupt()?)
        },
    )?;
    let mut crcs = vec![Hasher::new(); names.len()];
    for ((index, _), piece) in pieces.into_inner().expect("inserting does not panic") {
        crcs[index].combine(&piece);
    }
    Ok(crcs)
}
