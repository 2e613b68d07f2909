//! Describing this machine for `run.json`.

use std::path::Path;

use sysinfo::{CpuRefreshKind, RefreshKind, System};

use crate::dataset::disk_under;
use crate::model::{GIB, Machine};
use crate::platform::{disk, host};
use crate::remote;

/// This machine, with `place` on the disk under test, and perhaps the URL of a `store` under test.
pub fn detect_machine(place: &Path, store: Option<&Path>) -> Machine {
    let cpus = RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing());
    let system = System::new_with_specifics(cpus).ok();
    let cpu = system.as_ref().and_then(|system| system.cpus().first());
    let machine = Machine {
        cpu: cpu.map_or(String::new(), |cpu| cpu.brand().trim().to_owned()),
        cores: host::cores(),
        memory_bytes: host::memory().map_or(0, |memory| memory.total),
        os: System::long_os_version().unwrap_or_default(),
        kernel: System::kernel_version().unwrap_or_default(),
        file_system: disk::file_system(place).unwrap_or_default(),
        huge_pages: host::huge_page_mode(),
        virtual_machine: host::is_virtual_machine(),
        store: store.and_then(remote::kind_of_store),
        ..Machine::default()
    };
    // The memory that the kernel leaves differs a little from one boot to the next.
    let steady = Machine {
        memory_bytes: machine.memory_bytes / GIB,
        ..machine.clone()
    };
    let fields = serde_json::to_vec(&steady).expect("a machine is plain data");
    Machine {
        // The letter keeps a spreadsheet from reading it as a number.
        id: format!("m{:08x}", crc32fast::hash(&fields)),
        disk: disk_under(place),
        ..machine
    }
}
