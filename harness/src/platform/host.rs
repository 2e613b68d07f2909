//! The cores and memory of this machine.

use std::{fs, thread};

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

/// The CPU time that the host has taken from this virtual machine so far, in clock ticks' steps.
#[cfg(target_os = "linux")]
pub fn stolen_ns() -> Option<u64> {
    use procfs::CurrentSI;
    Some(procfs::KernelStats::current().ok()?.total.steal_ms()? * 1_000_000)
}

#[cfg(not(target_os = "linux"))]
pub fn stolen_ns() -> Option<u64> {
    None
}

/// What tells this running system from every other, where it has such a name.
#[cfg(target_os = "linux")]
pub fn boot_id() -> Option<String> {
    Some(
        procfs::sys::kernel::random::boot_id()
            .ok()?
            .trim()
            .to_owned(),
    )
}

#[cfg(not(target_os = "linux"))]
pub fn boot_id() -> Option<String> {
    None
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
