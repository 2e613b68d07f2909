//! A job, in the terms that contenders need.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use super::tensor::Elements;
use super::{Loader, Tensor, share_out};
use crate::model::{Manifest, Scenario, SpooledTensor};
use crate::platform::host::cores;
use crate::protocol::{Action, Job};
use crate::worker::contenders::{Entry, OWNED_STRATEGY, Unsupported};

const DEFAULT_CHUNK_BYTES: u64 = 1 << 20;
const SPOOL_PIECE: usize = 16 << 20;

pub struct Task {
    pub path: PathBuf,
    pub goal: Goal,
    /// The tensors that a read needs, where that is not all of them.
    pub names: Option<Vec<String>>,
    pub chunk_bytes: u64,
    pub strategy: Option<String>,
    manifest: PathBuf,
}

/// What a read has to deliver.
pub enum Goal {
    Owned,
    Views,
    Blocks(Loader),
}

/// A tensor to write, in an allocation of its own, as a library's users would hold it.
pub type Source = Tensor<'static, Elements<Vec<u64>>>;

impl Task {
    pub(super) fn new(job: Job, entry: &Entry) -> Result<Self> {
        let mut task = Self {
            path: job.path,
            goal: Goal::Owned,
            names: None,
            chunk_bytes: job.chunk_bytes.unwrap_or(DEFAULT_CHUNK_BYTES),
            strategy: job.strategy,
            manifest: job.manifest,
        };
        if job.action == Action::Write {
            return Ok(task);
        }
        let scenario = job.scenario.context("a read needs a `scenario`")?;
        if !entry.loader.scenarios.contains(&scenario) {
            let name = &entry.name;
            bail!(Unsupported(format!("{name} has no way to do {scenario}")));
        }
        let has_views = entry.loader.scenarios.contains(&Scenario::ZeroCopy);
        match scenario {
            Scenario::FullLoad => {}
            Scenario::TensorParallel => bail!(Unsupported("it reads no slices".into())),
            Scenario::Fastest if task.strategy.as_deref() == Some(OWNED_STRATEGY) => {}
            Scenario::Fastest if !has_views => {}
            Scenario::Fastest | Scenario::ZeroCopy => task.goal = Goal::Views,
            Scenario::Selective => {
                task.names = Some(job.selection.context("`selective` needs a `selection`")?);
            }
            Scenario::Blocks => {
                let batches = job.batches.context("`blocks` needs `batches`")?;
                let loader = Loader::new(batches, job.workers.unwrap_or(1), &task.manifest()?)?;
                task.names = Some(loader.names());
                task.goal = Goal::Blocks(loader);
            }
        }
        Ok(task)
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
            let names: std::collections::HashSet<_> = names.iter().collect();
            tensors.retain(|tensor| names.contains(&tensor.name));
        }
        Ok(tensors)
    }

    /// The names that a read needs, in the order in which a writer was given them.
    pub fn written_order(&self) -> Result<Vec<String>> {
        Ok(self.wanted()?.into_iter().map(|it| it.name).collect())
    }

    /// The tensors that a read needs: each by its name, or else `all`.
    pub fn gather<'a, T, All: IntoIterator<Item = Result<T>>>(
        &'a self,
        by_name: impl FnMut(&'a str) -> Result<T>,
        all: impl FnOnce() -> All,
    ) -> Result<Vec<T>> {
        match &self.names {
            Some(names) => names.iter().map(String::as_str).map(by_name).collect(),
            None => all().into_iter().collect(),
        }
    }

    /// Loads the tensors to write, if `accept` lets each of them through.
    pub fn source(&self, accept: impl Fn(&SpooledTensor) -> Result<()>) -> Result<Vec<Source>> {
        let manifest = self.manifest()?;
        manifest.tensors.iter().try_for_each(accept)?;
        manifest.load()
    }
}

impl Manifest {
    /// Reads every tensor from the spool. The threads that do it have ended before any timer starts.
    pub(crate) fn load(&self) -> Result<Vec<Source>> {
        let unreadable = || format!("cannot read {}", self.spool.display());
        let spool = File::open(&self.spool).with_context(unreadable)?;
        let allocate = |tensor: &SpooledTensor| {
            let data = Elements::zeroed(tensor.length as usize);
            let (name, shape) = (tensor.name.clone(), tensor.shape.iter().copied());
            Ok(Tensor::new(name, tensor.element_type()?, shape, data))
        };
        let mut sources: Vec<Source> = self.tensors.iter().map(allocate).collect::<Result<_>>()?;
        let pieces = sources
            .iter_mut()
            .zip(&self.tensors)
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
