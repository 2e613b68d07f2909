//! The cores, memory and disks of this machine.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, thread};

use rayon::prelude::*;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

/// The cores that this process may use.
pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// Bytes of memory, within this process's cgroup limit.
#[derive(Clone, Copy, Debug)]
pub struct Memory {
    pub total: u64,
    /// Free, or reclaimable from the page cache.
    pub available: u64,
}

pub fn memory() -> Option<Memory> {
    let mut system = System::new().ok()?;
    system.refresh_memory();
    let (mut total, mut available) = (system.total_memory(), system.available_memory());
    if let Ok(pid) = sysinfo::get_current_pid() {
        let nothing = ProcessRefreshKind::nothing().without_tasks();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, nothing);
        if let Some(limit) = system.process(pid).and_then(|me| me.cgroup_limits()) {
            total = total.min(limit.total_memory);
            // The cgroup's own `free_memory` counts its page cache as used.
            available = available.min(limit.total_memory.saturating_sub(limit.rss));
        }
    }
    (total > 0).then_some(Memory { total, available })
}

/// Allocates, touches and frees `bytes`, so that a hypervisor has them backed when a worker asks.
pub fn prime_memory(bytes: u64) {
    let Ok(mut memory) = memmap2::MmapMut::map_anon(bytes as usize) else {
        return;
    };
    #[cfg(target_os = "linux")]
    memory.advise(memmap2::Advice::HugePage).ok();
    memory.par_chunks_mut(32 << 20).for_each(|part| {
        part.iter_mut().step_by(4096).for_each(|byte| *byte = 1);
        std::hint::black_box(part);
    });
}

/// The bytes that this user may still write under `folder`.
#[cfg(unix)]
pub fn free_disk(folder: &Path) -> Option<u64> {
    let disk = rustix::fs::statvfs(folder).ok()?;
    // Some network and FUSE file systems report no sizes at all.
    (disk.f_blocks > 0).then(|| disk.f_bavail.saturating_mul(disk.f_frsize))
}

#[cfg(not(unix))]
pub fn free_disk(_: &Path) -> Option<u64> {
    None
}

/// Waits, for a second at most, until the disk under `folder` has no request in flight.
/// A file system mounted with `discard` keeps it busy after a deletion has returned.
pub fn wait_for_idle_disk(folder: &Path) {
    let Some(counters) = in_flight_counters(folder) else {
        return;
    };
    let start = Instant::now();
    let mut idle_looks = 0;
    while idle_looks < 3 && start.elapsed() < Duration::from_secs(1) {
        let Ok(counts) = fs::read_to_string(&counters) else {
            return;
        };
        let idle = counts.split_whitespace().all(|count| count == "0");
        idle_looks = if idle { idle_looks + 1 } else { 0 };
        thread::sleep(Duration::from_micros(500));
    }
}

#[cfg(target_os = "linux")]
fn in_flight_counters(folder: &Path) -> Option<String> {
    let device = rustix::fs::stat(folder).ok()?.st_dev;
    let (major, minor) = (rustix::fs::major(device), rustix::fs::minor(device));
    Some(format!("/sys/dev/block/{major}:{minor}/inflight"))
}

#[cfg(not(target_os = "linux"))]
fn in_flight_counters(_: &Path) -> Option<String> {
    None
}

/// The type of the file system that holds `folder`.
pub fn file_system(folder: &Path) -> Option<String> {
    let folder = folder.canonicalize().ok()?;
    // sysinfo leaves out tmpfs and network mounts, which are the ones most worth naming.
    let mounts: Vec<(String, String)> = match fs::read_to_string("/proc/self/mounts") {
        Ok(table) => (table.lines())
            .filter_map(|line| {
                let mut fields = line.split(' ').skip(1);
                Some((
                    fields.next()?.replace("\\040", " "),
                    fields.next()?.to_owned(),
                ))
            })
            .collect(),
        Err(_) => (sysinfo::Disks::new_with_refreshed_list().ok()?.iter())
            .map(|disk| {
                let (point, kind) = (disk.mount_point(), disk.file_system());
                (point.display().to_string(), kind.display().to_string())
            })
            .collect(),
    };
    let above = mounts
        .into_iter()
        .filter(|(point, _)| folder.starts_with(point));
    above
        .max_by_key(|(point, _)| point.len())
        .map(|(_, kind)| kind)
}

/// The transparent huge-page mode: `always`, `madvise` or `never`.
pub fn huge_page_mode() -> Option<String> {
    let modes = fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled").ok()?;
    Some(modes.split(['[', ']']).nth(1)?.to_owned())
}

pub fn is_virtual_machine() -> bool {
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    // ARM has no CPU flag for it, so the firmware's vendor has to tell.
    let vendor = read("/sys/class/dmi/id/sys_vendor");
    let hypervisors = ["QEMU", "Amazon EC2", "Google", "VMware", "Xen", "Parallels"];
    read("/proc/cpuinfo").contains(" hypervisor")
        || hypervisors.iter().any(|name| vendor.contains(name))
        || read("/sys/class/dmi/id/product_name").contains("Virtual")
}
