//! What this process has used so far.

use std::mem::MaybeUninit;
use std::ops::Range;

/// Running totals over all threads. `None` where the system does not say.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub cpu_ns: Option<u64>,
    pub minor_faults: Option<u64>,
    pub major_faults: Option<u64>,
    pub disk_read_bytes: Option<u64>,
}

impl Usage {
    /// Asking about the disk takes processor time, so it comes first here and last in `growth`.
    pub fn now() -> Self {
        let disk_read_bytes = disk_read_bytes();
        Self {
            disk_read_bytes,
            ..Self::of_processor()
        }
    }

    /// What has been used since these totals were taken.
    pub fn growth(self) -> Self {
        let now = Self::of_processor();
        let growth = |now: Option<u64>, then: Option<u64>| now?.checked_sub(then?);
        Self {
            cpu_ns: growth(now.cpu_ns, self.cpu_ns),
            minor_faults: growth(now.minor_faults, self.minor_faults),
            major_faults: growth(now.major_faults, self.major_faults),
            disk_read_bytes: growth(disk_read_bytes(), self.disk_read_bytes),
        }
    }

    fn of_processor() -> Self {
        let usage = rusage();
        let ns =
            |time: libc::timeval| time.tv_sec as u64 * 1_000_000_000 + time.tv_usec as u64 * 1000;
        Self {
            cpu_ns: usage.map(|usage| ns(usage.ru_utime) + ns(usage.ru_stime)),
            minor_faults: usage.map(|usage| usage.ru_minflt as u64),
            major_faults: usage.map(|usage| usage.ru_majflt as u64),
            disk_read_bytes: None,
        }
    }
}

/// The most memory that was ever resident. `ru_maxrss` would include the parent's.
#[derive(Clone, Copy, Debug)]
pub struct PeakMemory {
    pub total: u64,
    /// Without the pages of the files that are mapped now. Linux keeps only one peak, so the
    /// pages of a mapping that has been dropped since then still count.
    pub private: u64,
}

#[cfg(target_os = "linux")]
pub fn peak_memory() -> Option<PeakMemory> {
    let status = procfs::process::Process::myself().ok()?.status().ok()?;
    // The pages of a file on tmpfs count as shared memory.
    let (total, mapped) = (status.vmhwm?, status.rssfile? + status.rssshmem?);
    Some(PeakMemory {
        total: total * 1024,
        private: total.saturating_sub(mapped) * 1024,
    })
}

#[cfg(not(target_os = "linux"))]
pub fn peak_memory() -> Option<PeakMemory> {
    None
}

/// The addresses at which files are mapped. Shared memory only looks like one.
#[cfg(target_os = "linux")]
pub(crate) fn mapped_files() -> Vec<Range<usize>> {
    use procfs::process::{MMapPath, MemoryMap, Process};
    let is_file = |map: &MemoryMap| match &map.pathname {
        MMapPath::Path(path) => {
            let path = path.to_string_lossy();
            !(path.starts_with("/dev/zero") || path.starts_with("/memfd:"))
        }
        _ => false,
    };
    let maps = Process::myself().and_then(|it| it.maps());
    let files = maps.into_iter().flatten().filter(is_file);
    files
        .map(|map| map.address.0 as usize..map.address.1 as usize)
        .collect()
}

/// Where the system does not say, any address may be a file's.
#[cfg(not(target_os = "linux"))]
pub(crate) fn mapped_files() -> Vec<Range<usize>> {
    Vec::from_iter([0..usize::MAX])
}

/// `CLOCK_MONOTONIC`, which all processes share.
pub fn monotonic_ns() -> u64 {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

#[allow(unsafe_code)]
fn rusage() -> Option<libc::rusage> {
    let mut usage = MaybeUninit::zeroed();
    // SAFETY: the pointer is to room for one `rusage`, a struct of integers that starts zeroed.
    unsafe {
        (libc::getrusage(libc::RUSAGE_SELF, usage.as_mut_ptr()) == 0).then(|| usage.assume_init())
    }
}

#[cfg(target_os = "linux")]
fn disk_read_bytes() -> Option<u64> {
    let io = procfs::process::Process::myself().ok()?.io().ok()?;
    Some(io.read_bytes)
}

#[cfg(not(target_os = "linux"))]
fn disk_read_bytes() -> Option<u64> {
    None
}
