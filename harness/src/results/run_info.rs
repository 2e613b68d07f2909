//! The content of `run.json`. It holds no host name, user name or absolute path.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// How and where a run was made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunInfo {
    pub schema_version: u32,
    /// The version of `ztbench`.
    pub version: String,
    pub commit: Option<String>,
    /// Whether `ztbench` was built without optimisation, which makes its figures worthless.
    pub debug_build: bool,
    /// The start, in RFC 3339 and UTC.
    pub date: String,
    /// The sweep's name, or `run`.
    pub sweep: String,
    pub seed: u64,
    pub runs: u32,
    pub warmup: u32,
    /// `K/N`, for a part of a sweep.
    pub shard: Option<String>,
    /// A digest of the cells and settings, equal for all shards of a sweep.
    pub plan: String,
    /// False while running, and after an interruption.
    pub complete: bool,
    /// Each contender's library and version.
    pub libraries: BTreeMap<String, String>,
    /// One, or each part's after a merge.
    pub machines: Vec<Machine>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Machine {
    /// A digest of the other fields, which the `Machine` columns refer to.
    pub id: String,
    pub cpu: String,
    /// The threads that the run could use.
    pub cores: usize,
    pub memory_bytes: u64,
    pub os: String,
    pub kernel: String,
    /// Of the scratch folder.
    pub file_system: String,
    /// The transparent huge-page mode.
    pub huge_pages: Option<String>,
    /// If so, the hypervisor may have cached what looks like a cold read.
    pub virtual_machine: bool,
}
