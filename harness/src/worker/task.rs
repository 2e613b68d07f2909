//! A job, in the terms that contenders need.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::tensor::Elements;
use super::{Loader, Tensor, ValueType, share_out};
use crate::model::{Dtype, Manifest, Role, Scenario, Slice, SpooledTensor};
use crate::platform::host::cores;
use crate::protocol::{Action, Job};
use crate::worker::contenders::{Entry, OWNED_STRATEGY, Unsupported};

const DEFAULT_CHUNK_BYTES: u64 = 1 << 20;
const SPOOL_PIECE: usize = 16 << 20;

pub struct Task {
    pub path: PathBuf,
    /// The files of the user's own model, if `path` is that.
    pub as_is: Option<Vec<PathBuf>>,
    /// `None` for a write.
    pub scenario: Option<Scenario>,
    pub goal: Goal,
    /// The tensors that a read needs, where that is not all of them.
    pub names: Option<Vec<String>>,
    /// The type in which an owned load delivers floating-point tensors.
    pub cast: Option<Dtype>,
    pub chunk_bytes: u64,
    pub strategy: Option<String>,
    /// The library is to be called as an expert would call it.
    pub is_tuned: bool,
    real_types: Vec<&'static str>,
    manifest: PathBuf,
}

/// What a read has to deliver.
pub enum Goal {
    Owned,
    Views,
    /// An owned copy of each, by the name of its tensor.
    Slices(HashMap<String, Slice>),
    Blocks(Loader),
}

/// A tensor to write, in an allocation of its own, as a library's users would hold it.
pub type Source = Tensor<'static, Elements<Vec<u64>>>;

impl Task {
    pub(super) fn new(job: Job, entry: &Entry) -> Result<Self> {
        let mut task = Self {
            path: job.path,
            as_is: job.as_is,
            scenario: None,
            goal: Goal::Owned,
            names: None,
            cast: job.cast,
            is_tuned: entry.loader.role == Role::Tuned,
            real_types: entry.library.real_types(),
            chunk_bytes: job.chunk_bytes.unwrap_or(DEFAULT_CHUNK_BYTES),
            strategy: job.strategy,
            manifest: job.manifest,
        };
        if job.action == Action::Write {
            ensure!(task.as_is.is_none(), "a model as it is can only be read");
            return Ok(task);
        }
        let scenario = job.scenario.context("a read needs a `scenario`")?;
        if !entry.loader.scenarios.contains(&scenario) {
            let name = &entry.name;
            bail!(Unsupported(format!("{name} has no way to do {scenario}")));
        }
        (task.scenario, task.names) = (Some(scenario), job.selection);
        let has_views = entry.loader.scenarios.contains(&Scenario::ZeroCopy);
        match scenario {
            Scenario::FullLoad | Scenario::Startup => {}
            Scenario::Checkpoint => bail!(Unsupported("a training state needs Python".into())),
            Scenario::TensorParallel => {
                let slices = job.slices.context("`tensor_parallel` needs `slices`")?;
                task.names = Some(slices.iter().map(|slice| slice.name.clone()).collect());
                let by_name = slices.into_iter().map(|slice| (slice.name.clone(), slice));
                task.goal = Goal::Slices(by_name.collect());
            }
            Scenario::Fastest if task.strategy.as_deref() == Some(OWNED_STRATEGY) => {}
            Scenario::Fastest if !has_views || task.cast.is_some() => {}
            Scenario::Fastest | Scenario::ZeroCopy => task.goal = Goal::Views,
            Scenario::Selective => ensure!(task.names.is_some(), "`selective` needs a `selection`"),
            Scenario::Blocks => {
                let batches = job.batches.context("`blocks` needs `batches`")?;
                let loader = Loader::new(batches, job.workers.unwrap_or(1), &task.manifest()?)?;
                task.names = Some(loader.names());
                task.goal = Goal::Blocks(loader);
            }
        }
        Ok(task)
    }

    /// Whether an owned load will do where the file has no views.
    pub fn takes_any_mode(&self) -> bool {
        self.scenario == Some(Scenario::Fastest)
    }

    /// The file under test, or the files of a model other than its index.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        let files = self
            .as_is
            .as_deref()
            .unwrap_or(std::slice::from_ref(&self.path));
        let is_index = |file: &Path| files.len() > 1 && file.extension() == Some("json".as_ref());
        files
            .iter()
            .map(PathBuf::as_path)
            .filter(move |file| !is_index(file))
    }

    /// The file under test, for a library that knows no shards.
    pub fn only_file(&self) -> Result<&Path> {
        match Vec::from_iter(self.files())[..] {
            [file] => Ok(file),
            _ => bail!(Unsupported(
                "the library reads no model of several files".into()
            )),
        }
    }

    /// Read only on demand, so that it adds nothing to the peak memory of most reads.
    pub fn manifest(&self) -> Result<Manifest> {
        let parse = || anyhow::Ok(serde_json::from_slice(&fs::read(&self.manifest)?)?);
        parse().with_context(|| format!("cannot read {}", self.manifest.display()))
    }

    /// The manifest's entries for the tensors that a read needs, for formats that list none.
    pub fn wanted(&self) -> Result<Vec<SpooledTensor>> {
        let mut tensors = self.manifest()?.tensors;
        if let Some(names) = &self.names {
            let names: HashSet<_> = names.iter().collect();
            tensors.retain(|tensor| names.contains(&tensor.name));
        }
        Ok(tensors)
    }

    /// The names that a read needs, in the order in which a writer was given them.
    pub fn written_order(&self) -> Result<Vec<String>> {
        Ok(self.wanted()?.into_iter().map(|it| it.name).collect())
    }

    /// The tensors of the open `files` that a read needs: each by its name, or else `all` of each.
    pub fn gather<'a, File, T, All: IntoIterator<Item = Result<T>>>(
        &'a self,
        files: &'a [File],
        by_name: impl Fn(&'a File, &'a str) -> Option<Result<T>>,
        all: impl Fn(&'a File) -> All,
    ) -> Result<Vec<T>> {
        let find = |name: &'a String| {
            let found = files.iter().find_map(|file| by_name(file, name));
            found.with_context(|| format!("the file has no tensor {name:?}"))?
        };
        match &self.names {
            Some(names) => names.iter().map(find).collect(),
            None => files.iter().flat_map(all).collect(),
        }
    }

    /// Loads the tensors to write, if `accept` lets each of them through.
    pub fn source(&self, accept: impl Fn(&SpooledTensor) -> Result<()>) -> Result<Vec<Source>> {
        let manifest = self.manifest()?;
        manifest.tensors.iter().try_for_each(accept)?;
        self.load(&manifest)
    }

    /// Reads every tensor from the spool. The threads that do it have ended before any timer starts.
    pub fn load(&self, manifest: &Manifest) -> Result<Vec<Source>> {
        let unreadable = || format!("cannot read {}", manifest.spool.display());
        let spool = File::open(&manifest.spool).with_context(unreadable)?;
        let allocate = |tensor: &SpooledTensor| {
            let data = Elements::zeroed(tensor.length as usize);
            let dtype = ValueType::of(tensor, &self.real_types)?;
            let shape = match (dtype, &tensor.real) {
                (ValueType::Real(_), Some(real)) => &real.shape,
                _ => &tensor.shape,
            };
            Ok(Tensor::new(
                tensor.name.clone(),
                dtype,
                shape.iter().copied(),
                data,
            ))
        };
        let mut sources: Vec<Source> = manifest
            .tensors
            .iter()
            .map(allocate)
            .collect::<Result<_>>()?;
        let pieces = sources
            .iter_mut()
            .zip(&manifest.tensors)
            .flat_map(|(source, tensor)| {
                let offsets = (tensor.offset..).step_by(SPOOL_PIECE);
                source.data.as_mut().chunks_mut(SPOOL_PIECE).zip(offsets)
            });
        share_out(cores(), Vec::from_iter(pieces).into_iter(), |pieces| {
            for (piece, offset) in pieces {
                spool
                    .read_exact_at(piece, offset)
                    .with_context(unreadable)?;
            }
            Ok(())
        })?;
        Ok(sources)
    }
}
