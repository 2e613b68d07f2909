//! What the runner and its workers say of contenders and jobs. The messages that carry these are
//! those of [`ztbench_worker::protocol`], and `docs/harness/protocol.md` is the reference.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
pub use ztbench_worker::protocol::{BlockTimes, Measurement, VERSION, send};

use crate::model::{Backend, BlockRead, Cache, Dtype, Role, Scenario, Slice, Storage};

pub type Request = ztbench_worker::protocol::Request<Job>;
pub type Reply = ztbench_worker::protocol::Reply<Contender>;

/// What a worker says about one of its contenders.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Contender {
    pub name: String,
    #[serde(default)]
    pub library: String,
    #[serde(default)]
    pub version: String,
    /// The format of its file, as `zt info` names it, such as `safetensors`.
    #[serde(default)]
    pub format: String,
    /// How that file is encoded, if not plainly, such as `zstd 3`.
    #[serde(default)]
    pub encoding: String,
    /// The library and the way in which it is called, in words, such as `safetensors, tuned`.
    #[serde(default)]
    pub loader: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub role: Option<Role>,
    /// The formats that it reads as others wrote them. `*` stands for those that no other
    /// contender with its loader lists.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reads: Vec<String>,
    /// Set if it is a usual way to load those formats. The lowest that can run is the baseline.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usual_rank: Option<u8>,
    /// The [real types](crate::model::RealType) that it takes. `gguf.*` stands for all blocks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub real_types: Vec<String>,
    /// The schemes of the URLs that it takes as [`Job::path`], such as `s3`. For any other, the
    /// runner downloads the file, and adds that time to the load's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub url_schemes: Vec<String>,
    /// Its worker answers `fork`, which saves each sample the imports.
    #[serde(default)]
    pub forks: bool,
    /// Names of the scenarios that it can do: text, since a newer worker may know more of them.
    #[serde(default)]
    pub scenarios: Vec<String>,
    /// Ends the name of the file that it writes, without the dot.
    #[serde(default)]
    pub extension: String,
    /// It writes nothing, and reads the file of this other contender.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file_of: Option<String>,
    /// Its file is not written by the library under test, so no write time is reported.
    #[serde(default)]
    pub untimed_write: bool,
    /// It takes [`Job::chunk_bytes`].
    #[serde(default)]
    pub chunked: bool,
    /// It takes [`Job::cast`].
    #[serde(default)]
    pub casts: bool,
    /// It takes [`Job::backend`] and [`Job::device`].
    #[serde(default)]
    pub has_backend: bool,
    /// The backend that it gives without converting, if it has only one. A model as it is gets
    /// this one by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub own_backend: Option<Backend>,
    /// It gives [`Self::own_backend`] whichever is asked for.
    #[serde(default)]
    pub only_own_backend: bool,
    /// Why it cannot run here, such as a missing package. Its rows are `skipped`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unavailable: Option<String>,
    /// Where it has several ways to do a task, the runner races them before the timed rounds, and
    /// asks for the winner with [`Job::strategy`]. The first stays unless another beats it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub strategies: Vec<Strategy>,
}

/// One of several ways in which a contender can do the same work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Strategy {
    pub name: String,
    /// What it can do: names of scenarios, and `write`.
    pub tasks: Vec<String>,
    /// The only cache state to try it in. Without one it is tried in all but `remote`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache: Option<Cache>,
    /// Set if it is made for slow storage. On emulated storage, those replace the others.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub slow_storage: bool,
}

impl Contender {
    /// The names of its strategies for a read, or for a write if there is no scenario. Where it
    /// has none for `idle`, those for `cold` serve.
    pub fn strategies_for(
        &self,
        scenario: Option<Scenario>,
        cache: Option<Cache>,
        storage: Storage,
    ) -> Vec<&str> {
        let task = scenario.map_or("write", Scenario::name);
        let named = |cache: Option<Cache>, slow_storage: bool| {
            let is_local = !matches!(cache, Some(Cache::Remote | Cache::Idle));
            (self.strategies.iter())
                .filter(|it| {
                    it.slow_storage == slow_storage && it.tasks.iter().any(|it| it == task)
                })
                .filter(|it| it.cache == cache || (it.cache.is_none() && is_local))
                .map(|strategy| strategy.name.as_str())
                .collect::<Vec<_>>()
        };
        let cold = cache.map(|it| if it.is_cold() { Cache::Cold } else { it });
        let is_slow = !storage.is_local();
        [
            (cache, is_slow),
            (cold, is_slow),
            (cache, false),
            (cold, false),
        ]
        .into_iter()
        .map(|(cache, slow_storage)| named(cache, slow_storage))
        .find(|names| !names.is_empty())
        .unwrap_or_default()
    }

    pub fn supports(&self, scenario: Scenario) -> bool {
        self.scenarios.iter().any(|name| name == scenario.name())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Write,
    #[default]
    Read,
}

/// One sample to take.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub action: Action,
    pub contender: String,
    /// The file or folder to write or read. Its parent holds nothing else, so side files go
    /// there: the runner syncs, measures, evicts and deletes that whole folder. For a read, it may be
    /// a URL with one of the [`Contender::url_schemes`].
    pub path: PathBuf,
    /// Set if `path` is the user's own model, which may be a file, an index or a folder, and is
    /// only read: the files that hold it. The manifest lists its tensors as our reader finds them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub as_is: Option<Vec<PathBuf>>,
    /// A JSON file that holds the [`Manifest`](crate::model::Manifest).
    pub manifest: PathBuf,
    /// Set for every read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scenario: Option<Scenario>,
    /// The tensors to deliver, where that is not all of them: for `selective`, and for a model
    /// that is timed as it is, but in part.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selection: Option<Vec<String>>,
    /// For `tensor_parallel`: what this process has to own, each part contiguous in memory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slices: Option<Vec<Slice>>,
    /// For a read: answer `go` with `stopped`, and keep the result until `release`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hold: bool,
    /// For `blocks`: the reads of each batch. Each thread takes the next whole batch.
    ///
    /// A batch is delivered as one flat `f32` buffer: read after read, and within a read tensor
    /// after tensor. The worker keeps every batch until the timer stops, and then reports each
    /// as a digest named by its index (`"0"`, `"1"`, ...) with the shape `[values]`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub batches: Option<Vec<Vec<BlockRead>>>,
    /// For `blocks`: the number of threads.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workers: Option<usize>,
    /// For a chunked contender: the size to aim at, in whole rows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chunk_bytes: Option<u64>,
    /// For a contender that casts: the type in which to deliver floating-point tensors.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cast: Option<Dtype>,
    /// `numpy` or `torch`, for a contender that has backends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backend: Option<String>,
    /// `cpu`, `cuda` or `cuda:N`, for a contender that has backends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub device: Option<String>,
    /// The name of one of [`Contender::strategies`]. Without it, the worker chooses.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub strategy: Option<String>,
}
