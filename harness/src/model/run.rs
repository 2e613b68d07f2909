//! A run as it is stored. `run.json` holds no host name, user name or absolute path.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Row, Sample, Storage};

/// Rises when a column or field changes its meaning. New ones may appear at any time.
pub const SCHEMA_VERSION: u32 = 1;

/// What a result folder or a summary file holds.
#[derive(Clone, Debug, Default)]
pub struct Recording {
    /// `None` for a CSV file that has no `run.json` beside it.
    pub info: Option<RunInfo>,
    pub samples: Vec<Sample>,
    /// Read only where there are no samples, from which rows are otherwise derived.
    pub rows: Vec<Row>,
    /// Whether upstream's harness wrote it: no cache state, ranges or versions.
    pub from_upstream: bool,
    /// What was left out while reading, and why.
    pub warnings: Vec<String>,
}

/// How and where a run was made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunInfo {
    pub schema_version: u32,
    /// The version of `ztbench`.
    pub version: String,
    /// What `ztbench` was built from: several, with spaces between, if another build resumed.
    pub commit: Option<String>,
    /// What the run is about, if that is not `ztbench`'s own library. Where several releases raced
    /// each other there is one for each, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub subjects: Vec<Subject>,
    /// Whether `ztbench` was built without optimisation, which makes its figures worthless.
    pub debug_build: bool,
    /// The start, in RFC 3339 and UTC.
    pub date: String,
    /// The sweep's name, or the command's.
    pub sweep: String,
    pub seed: u64,
    /// The timed rounds. With a budget, it is the least number of them.
    pub runs: u32,
    pub warmup: u32,
    /// In percent. It is set, and so is the budget, unless the rounds were fixed.
    pub precision: Option<f64>,
    /// In minutes.
    pub budget: Option<f64>,
    /// The verdict rule's margin, tolerance and error level, as shares, if not the usual ones.
    pub rule: Option<[f64; 3]>,
    /// `K/N`, for a part of a sweep.
    pub shard: Option<String>,
    /// A digest of the cells and settings, equal for all shards of a sweep.
    pub plan: String,
    /// Digests of what else the samples depend on: each model's weights, and the command and
    /// environment of each of the user's contenders.
    pub inputs: BTreeMap<String, String>,
    /// False while running, and after an interruption.
    pub complete: bool,
    /// Each contender's library and version.
    pub libraries: BTreeMap<String, String>,
    /// The checkpoints that were measured.
    pub models: Vec<ModelInfo>,
    /// One, or each part's after a merge.
    pub machines: Vec<Machine>,
    /// The mount that served the emulated storage, if there was any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub emulator: Option<Emulator>,
}

/// The settings of our mount that can decide a race, and its own speed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Emulator {
    /// How far the kernel reads ahead of a reader that goes through the page cache.
    pub read_ahead_bytes: u64,
    /// The most requests that the kernel keeps in flight for read-ahead and direct transfers.
    pub queue_depth: u64,
    /// The longest request.
    pub request_bytes: u64,
    /// How fast it reads with no delay and no cap.
    pub bytes_per_second: u64,
}

impl Emulator {
    /// It has to be this many times as quick as the storage that it stands for.
    const HEADROOM: u64 = 2;

    /// Whether its own speed, and not the cap of `storage`, may have set the times.
    pub fn limits(self, storage: Storage) -> bool {
        let cap = storage.throttle().map(|it| it.total.unwrap_or(u64::MAX));
        cap.is_some_and(|cap| self.bytes_per_second / Self::HEADROOM < cap)
    }
}

/// One release of the library that a run is about.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Subject {
    /// The same for all its releases.
    pub name: String,
    /// As its maker spells it, such as `1.10.0`, `v2.0rc1` or a branch. Empty if unknown.
    pub version: String,
    /// It ends in `-dirty` if the working tree had changes.
    pub commit: Option<String>,
    /// The names of the contenders that ran this release.
    pub contenders: Vec<String>,
}

/// A checkpoint, as our reader found it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ModelInfo {
    /// As in the column `Model`.
    pub name: String,
    pub format: String,
    pub files: usize,
    pub file_bytes: u64,
    pub tensors: usize,
    /// The bytes of each type.
    pub types: BTreeMap<String, u64>,
    /// Where only a part was timed: how many tensors, from the start of the model.
    pub timed_tensors: Option<usize>,
    pub timed_bytes: Option<u64>,
    pub file_system: String,
    pub disk: Option<Disk>,
    /// Instead of those two for a URL, such as `an S3 store`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub store: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Machine {
    /// A digest of the other fields but `disk`, which the `Machine` columns refer to.
    pub id: String,
    pub cpu: String,
    /// The threads that the run could use.
    pub cores: usize,
    pub memory_bytes: u64,
    pub os: String,
    pub kernel: String,
    /// Of the disk under test.
    pub file_system: String,
    /// The transparent huge-page mode.
    pub huge_pages: Option<String>,
    /// If so, the hypervisor may have cached what looks like a cold read.
    pub virtual_machine: bool,
    /// The disk under test, if it is a block device of this machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disk: Option<Disk>,
    /// The store under test, such as `an S3 store`. The disk then only takes the downloads.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub store: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Disk {
    /// The kernel's name for it, such as `nvme0n1`.
    pub device: String,
    /// The maker's name for it, or else that of its driver.
    pub model: String,
    pub bytes: u64,
}

impl RunInfo {
    /// The sweep's name in a run of the command of that name.
    pub const ADVISE: &str = "advise";

    /// The release that the run is about: the newest of its subjects, or else our own library.
    pub fn subject(&self) -> Subject {
        self.subjects.last().cloned().unwrap_or_else(|| Subject {
            name: "ztensor".to_owned(),
            version: self.version.clone(),
            commit: self.commit.clone(),
            contenders: Vec::new(),
        })
    }
}

impl Disk {
    /// Such as `nvme0n1 (Samsung SSD 990)`.
    pub fn label(&self) -> String {
        match self.model.as_str() {
            "" => self.device.clone(),
            model => format!("{} ({model})", self.device),
        }
    }
}

impl ModelInfo {
    /// The bytes of all its tensors.
    pub fn bytes(&self) -> u64 {
        self.types.values().sum()
    }
}
