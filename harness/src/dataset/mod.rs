//! The tensors under test: described by a [`DatasetSpec`], and made once into a spool file.
//!
//! ```text
//! DatasetSpec ─ layout() → Layout (no data; enough for a dry run) → Selection, BlockPlan
//!             └ generate() → Dataset (a spool file, its manifest and the right digests)
//! ```

mod blocks;
mod cast;
mod hub;
mod layout;
mod model;
mod parallel;
mod rows;
mod selection;
mod shapes;
mod spool;
#[cfg(test)]
mod tests;
mod values;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand_chacha::ChaCha8Rng;

use crate::model::{Digest, Distribution, Dtype, Manifest, SampleError, Style};
use crate::platform::signals;

pub use blocks::BlockPlan;
pub use hub::find_model;
pub use layout::Layout;
pub use model::{Checkpoint, disk_under};
pub use selection::Selection;

/// Everything that decides the bytes of a dataset.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct DatasetSpec {
    pub distribution: Distribution,
    pub style: Style,
    /// `None` leaves the choice to the style and the distribution.
    pub dtype: Option<Dtype>,
    /// Ignored by `llama-1b`, `single` and `model`.
    pub size_bytes: u64,
    /// For `single`.
    pub elements: u64,
    /// For `model`, which ignores all the other fields.
    pub model: Option<PathBuf>,
    /// For `model`: keep only its first tensors, up to about this many bytes.
    pub part_bytes: Option<u64>,
    pub seed: u64,
}

impl Default for DatasetSpec {
    fn default() -> Self {
        Self {
            distribution: Distribution::default(),
            style: Style::default(),
            dtype: None,
            size_bytes: 512 << 20,
            elements: 1_000_000_000,
            model: None,
            part_bytes: None,
            seed: 0,
        }
    }
}

impl DatasetSpec {
    /// Names, types and shapes, without making any data. An error means a bad spec.
    pub fn layout(&self) -> Result<Layout> {
        match self.distribution {
            Distribution::Model => model::layout(self.model_path()?, self.part_bytes),
            _ => shapes::layout(self),
        }
    }

    /// Writes the tensors to the file `spool`, and syncs it so that its write-back cannot
    /// disturb a measurement.
    pub fn generate(&self, spool: &Path) -> Result<Dataset> {
        let layout = self.layout()?;
        let crcs = spool::fill(self, &layout, spool)
            .with_context(|| format!("cannot write the dataset to {}", spool.display()))?;
        Ok(Dataset::new(layout, crcs, spool.to_owned()))
    }

    /// A checkpoint with its right answers, and without a spool file.
    pub fn read_in_place(&self) -> Result<Dataset> {
        let (layout, path) = (self.layout()?, self.model_path()?);
        let crcs = model::read(path, self.part_bytes, &layout, None)?;
        Ok(Dataset {
            model: Some(path.to_owned()),
            ..Dataset::new(layout, crcs, PathBuf::new())
        })
    }

    fn model_path(&self) -> Result<&Path> {
        let path = self.model.as_deref();
        path.context("the distribution `model` needs the path of a checkpoint")
    }
}

/// A dataset on disk.
#[derive(Clone, Debug)]
pub struct Dataset {
    /// What workers are given.
    pub manifest: Manifest,
    /// The right answers, in the manifest's order.
    pub digests: Vec<Digest>,
    /// Where the values lie if there is no spool file.
    pub model: Option<PathBuf>,
}

impl Dataset {
    fn new(layout: Layout, crcs: Vec<u32>, spool: PathBuf) -> Self {
        let digests = layout.tensors.iter().zip(crcs);
        Self {
            digests: digests.map(|(tensor, crc)| tensor.digest(crc)).collect(),
            manifest: Manifest {
                spool,
                tensors: layout.tensors,
            },
            model: None,
        }
    }

    /// Differs between any two datasets, so that one's files and samples never pass for another's.
    pub fn fingerprint(&self) -> u32 {
        crc32fast::hash(&serde_json::to_vec(&self.digests).expect("digests are plain data"))
    }
}

/// Long work calls this for each piece, so that Ctrl-C ends it.
fn check_interrupt() -> Result<()> {
    ensure!(!signals::stop_requested(), SampleError::Interrupted);
    Ok(())
}

/// What a stream of random numbers is for, so that no two uses of a seed share one.
#[derive(Clone, Copy)]
enum Stream {
    Values { tensor: u64, draw: u32, piece: u64 },
    Selection,
    Blocks,
}

/// Both generators have fixed, portable output. ChaCha tells near keys apart; xoshiro is fast.
fn rng(seed: u64, stream: Stream) -> Xoshiro256PlusPlus {
    let words = match stream {
        Stream::Values {
            tensor,
            draw,
            piece,
        } => [seed, u64::from(draw) << 8, tensor, piece],
        Stream::Selection => [seed, 1, 0, 0],
        Stream::Blocks => [seed, 2, 0, 0],
    };
    let key = bytemuck::cast(words.map(u64::to_le_bytes));
    Xoshiro256PlusPlus::from_rng(&mut ChaCha8Rng::from_seed(key))
}
