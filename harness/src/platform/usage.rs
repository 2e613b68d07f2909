//! What this process has used so far.

use std::fs;
use std::mem::MaybeUninit;

/// Running totals over all threads. `None` where the system does not say.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub cpu_ns: Option<u64>,
    pub minor_faults: Option<u64>,
    pub major_faults: Option<u64>,
    pub disk_read_bytes: Option<u64>,
}

impl Usage {
    pub fn now() -> Self {
        let usage = rusage();
        let ns =
            |time: libc::timeval| time.tv_sec as u64 * 1_000_000_000 + time.tv_usec as u64 * 1000;
        Self {
            cpu_ns: usage.map(|usage| ns(usage.ru_utime) + ns(usage.ru_stime)),
            minor_faults: usage.map(|usage| usage.ru_minflt as u64),
            major_faults: usage.map(|usage| usage.ru_majflt as u64),
            disk_read_bytes: proc_number("/proc/self/io", "read_bytes:"),
        }
    }

    pub fn since(self, earlier: Self) -> Self {
        let growth = |now: Option<u64>, then: Option<u64>| now?.checked_sub(then?);
        Self {
            cpu_ns: growth(self.cpu_ns, earlier.cpu_ns),
            minor_faults: growth(self.minor_faults, earlier.minor_faults),
            major_faults: growth(self.major_faults, earlier.major_faults),
            disk_read_bytes: growth(self.disk_read_bytes, earlier.disk_read_bytes),
        }
    }
}

/// The most memory that was ever resident. `ru_maxrss` would include the parent's.
pub fn peak_memory_bytes() -> Option<u64> {
    proc_number("/proc/self/status", "VmHWM:").map(|kib| kib * 1024)
}

#[allow(unsafe_code)]
fn rusage() -> Option<libc::rusage> {
    let mut usage = MaybeUninit::zeroed();
    // SAFETY: the pointer is to room for one `rusage`, a struct of integers that starts zeroed.
    unsafe {
        (libc::getrusage(libc::RUSAGE_SELF, usage.as_mut_ptr()) == 0).then(|| usage.assume_init())
    }
}

fn proc_number(path: &str, key: &str) -> Option<u64> {
    let text = fs::read_to_string(path).ok()?;
    let rest = text.lines().find_map(|line| line.strip_prefix(key))?;
    rest.split_whitespace().next()?.parse().ok()
}
