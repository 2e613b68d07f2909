//! The content of `run.json`. It holds no host name, user name or absolute path.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use sysinfo::{CpuRefreshKind, RefreshKind, System};

use super::GIB;
use crate::platform::host;

/// How and where a run was made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunInfo {
    pub schema_version: u32,
    /// The version of `ztbench`.
    pub version: String,
    /// What `ztbench` was built from: several, with spaces between, if another build resumed.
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

impl Machine {
    /// This machine, with `scratch` on the disk under test.
    pub fn detect(scratch: &Path) -> Self {
        let cpus = RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing());
        let system = System::new_with_specifics(cpus).ok();
        let cpu = system.as_ref().and_then(|system| system.cpus().first());
        let mut machine = Self {
            id: String::new(),
            cpu: cpu
                .map(|cpu| cpu.brand().trim().to_owned())
                .unwrap_or_default(),
            cores: host::cores(),
            memory_bytes: host::memory().map_or(0, |memory| memory.total),
            os: System::long_os_version().unwrap_or_default(),
            kernel: System::kernel_version().unwrap_or_default(),
            file_system: host::file_system(scratch).unwrap_or_default(),
            huge_pages: host::huge_page_mode(),
            virtual_machine: host::is_virtual_machine(),
        };
        // The memory that the kernel leaves differs a little from one boot to the next.
        let steady = Self {
            memory_bytes: machine.memory_bytes / GIB,
            ..machine.clone()
        };
        let fields = serde_json::to_vec(&steady).expect("a machine is plain data");
        // The letter keeps a spreadsheet from reading it as a number.
        machine.id = format!("m{:08x}", crc32fast::hash(&fields));
        machine
    }
}
