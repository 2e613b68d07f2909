//! What another process and its descendants have used, as seen from outside.

#[derive(Clone, Copy, Debug, Default)]
pub struct TreeUsage {
    pub cpu_ns: u64,
    /// The sum of the living processes' peaks.
    pub peak_bytes: u64,
    /// The same without the pages of the files that are mapped now.
    pub private_bytes: u64,
}

impl TreeUsage {
    /// A worker may stand behind a wrapper script, or load in processes of its own.
    #[cfg(target_os = "linux")]
    pub fn of(root: u32) -> Option<Self> {
        use procfs::process::{Process, all_processes};

        let all = all_processes().ok()?.filter_map(|it| it.ok()?.stat().ok());
        let (mut tree, mut others): (Vec<_>, Vec<_>) = all.partition(|it| it.pid as u32 == root);
        let mut usage = Self::default();
        while let Some(stat) = tree.pop() {
            tree.extend(others.extract_if(.., |it| it.ppid == stat.pid));
            // Of children that have ended, only whole clock ticks are known.
            let ended = (stat.cutime + stat.cstime) as u64 * 1_000_000_000;
            usage.cpu_ns += ended / procfs::ticks_per_second() + cpu_ns(stat.pid).unwrap_or(0);
            if let Ok(status) = Process::new(stat.pid).and_then(|it| it.status()) {
                let [peak, file, shared] = [status.vmhwm, status.rssfile, status.rssshmem]
                    .map(|kib| kib.unwrap_or(0) * 1024);
                usage.peak_bytes += peak;
                usage.private_bytes += peak.saturating_sub(file + shared);
            }
        }
        (usage.peak_bytes > 0).then_some(usage)
    }

    #[cfg(not(target_os = "linux"))]
    pub fn of(_: u32) -> Option<Self> {
        None
    }

    /// The processor time since `earlier`, with the peaks as they are now.
    pub fn since(self, earlier: Self) -> Self {
        let cpu_ns = self.cpu_ns.saturating_sub(earlier.cpu_ns);
        Self { cpu_ns, ..self }
    }
}

/// `/proc` counts in ticks of 10 ms, which is longer than many a sample.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn cpu_ns(pid: libc::pid_t) -> Option<u64> {
    let mut clock = 0;
    let mut time = std::mem::MaybeUninit::<libc::timespec>::zeroed();
    // SAFETY: both pointers are to live values of the types that the calls fill in, and `timespec`
    // is a struct of integers that starts zeroed.
    let time = unsafe {
        let is_read = libc::clock_getcpuclockid(pid, &raw mut clock) == 0
            && libc::clock_gettime(clock, time.as_mut_ptr()) == 0;
        is_read.then(|| time.assume_init())?
    };
    Some(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}
