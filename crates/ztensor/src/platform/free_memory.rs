//! How much more memory this process can have, by Linux's figures for the machine and its cgroups.

use std::path::{Path, PathBuf};

/// In bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FreeMemory {
    /// What can be had without swapping.
    pub(crate) available: u64,
    /// What could be had if every cache were given up and the swap space filled.
    pub(crate) at_most: u64,
}

/// How one version of cgroups is mounted, and what it calls things.
struct Version {
    file_system: &'static str,
    /// In the list of a process's cgroups, and in the options of the mount.
    controller: &'static str,
    limit: &'static str,
    /// In `memory.stat`. Its own total of its use counts the page cache, which it can give up.
    uses: [&'static str; 2],
}

const VERSIONS: [Version; 2] = [
    Version {
        file_system: "cgroup2",
        controller: "",
        limit: "memory.max",
        uses: ["anon ", "shmem "],
    },
    Version {
        file_system: "cgroup",
        controller: "memory",
        limit: "memory.limit_in_bytes",
        uses: ["total_rss ", "total_shmem "],
    },
];

/// `None` where the system does not tell.
pub(crate) fn free_memory() -> Option<FreeMemory> {
    free_memory_in(|path| std::fs::read_to_string(path).ok())
}

fn free_memory_in(read: impl Fn(&Path) -> Option<String>) -> Option<FreeMemory> {
    let machine = read(Path::new("/proc/meminfo"))?;
    let figure = |label| Some(number_after(&machine, label)? * 1024);
    let total = figure("MemTotal:")?;
    let held = ["AnonPages:", "Shmem:"].into_iter().filter_map(figure);
    let mut available = figure("MemAvailable:")?;
    // `MemAvailable` leaves out some caches that do give way, such as that of ZFS.
    let mut at_most = total.saturating_sub(held.sum()).max(available);

    let [groups, mounts] = ["/proc/self/cgroup", "/proc/self/mountinfo"]
        .map(|path| read(Path::new(path)).unwrap_or_default());
    for version in &VERSIONS {
        for folder in version.folders(&groups, &mounts) {
            let limit = read(&folder.join(version.limit)).and_then(|it| number_after(&it, ""));
            // The statistics can be slow to gather, so they are read only for a real limit.
            if let Some(limit) = limit.filter(|&limit| limit < total) {
                let stat = read(&folder.join("memory.stat")).unwrap_or_default();
                let used = version.uses.iter().filter_map(|it| number_after(&stat, it));
                let left = limit.saturating_sub(used.sum());
                (available, at_most) = (available.min(left), at_most.min(left));
            }
        }
    }
    at_most += figure("SwapFree:").unwrap_or(0);
    Some(FreeMemory { available, at_most })
}

impl Version {
    /// The folders of the process's cgroup and of its parents, as far as they are mounted.
    fn folders(&self, groups: &str, mounts: &str) -> Vec<PathBuf> {
        let is_listed = |list: &str| list.split(',').any(|it| it == self.controller);
        let group = groups.lines().find_map(|line| {
            let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
            is_listed(controllers).then_some(Path::new(group))
        });
        let folders = mounts.lines().find_map(|line| {
            let (mount, source) = line.split_once(" - ")?;
            let (mut mount, mut source) = (mount.split(' '), source.split(' '));
            let (root, place) = (mount.nth(3)?, Path::new(mount.next()?));
            let is_ours = source.next()? == self.file_system
                && (self.controller.is_empty() || is_listed(source.nth(1)?));
            let below = group?.strip_prefix(root).ok().filter(|_| is_ours)?;
            Some(below.ancestors().map(|it| place.join(it)).collect())
        });
        folders.unwrap_or_default()
    }
}

fn number_after(text: &str, label: &str) -> Option<u64> {
    let rest = text.lines().find_map(|line| line.strip_prefix(label))?;
    rest.split_whitespace().next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const MACHINE: &str =
        "MemTotal: 100 kB\nMemAvailable:   8 kB\nSwapFree: 1 kB\nAnonPages: 70 kB\nShmem: 10 kB\n";

    fn free(files: &[(&str, &str)]) -> (u64, u64) {
        let tree = files.iter().chain(&[("/proc/meminfo", MACHINE)]);
        let read = |path: &Path| Some(tree.clone().find(|it| Path::new(it.0) == path)?.1.into());
        let free = free_memory_in(read).unwrap();
        (free.available, free.at_most)
    }

    #[test]
    fn without_a_limit_the_machine_counts() {
        assert_eq!(free(&[]), (8 << 10, 21 << 10));
    }

    #[test]
    fn the_tightest_of_a_cgroup_and_its_parents_counts() {
        let with_limits = |own, parent| {
            free(&[
                ("/proc/self/cgroup", "0::/pods/web\n"),
                (
                    "/proc/self/mountinfo",
                    "1 0 8:1 / / rw - ext4 /dev/a rw\n2 1 0:9 / /cg rw shared:4 - cgroup2 none rw\n",
                ),
                ("/cg/pods/web/memory.max", own),
                (
                    "/cg/pods/web/memory.stat",
                    "anon 1000\nfile 900\nshmem 100\nanon_thp 7\n",
                ),
                ("/cg/pods/memory.max", parent),
                ("/cg/pods/memory.stat", "anon 5000\n"),
                ("/cg/pods/other/memory.max", "1\n"),
            ])
        };
        assert_eq!(with_limits("max\n", "max\n"), (8192, 21 << 10));
        assert_eq!(with_limits("4000\n", "9000\n"), (2900, 2900 + 1024));
        assert_eq!(with_limits("max\n", "9000\n"), (4000, 4000 + 1024));
        assert_eq!(with_limits("4000\n", "4500\n"), (0, 1024));
    }

    #[test]
    fn a_container_of_the_first_version_sees_its_own_cgroup_at_the_mount() {
        let mounts = "2 1 0:8 /docker/a /cg/cpu rw - cgroup cgroup rw,cpu\n\
                      3 1 0:9 /docker/a /cg/memory rw - cgroup cgroup rw,memory\n";
        let stat = "rss 1\ntotal_cache 900\ntotal_rss 3000\ntotal_shmem 100\n";
        let free = free(&[
            (
                "/proc/self/cgroup",
                "5:cpu:/docker/a\n4:memory:/docker/a/job\n0::/\n",
            ),
            ("/proc/self/mountinfo", mounts),
            (
                "/cg/memory/job/memory.limit_in_bytes",
                "9223372036854771712\n",
            ),
            ("/cg/memory/memory.limit_in_bytes", "9000\n"),
            ("/cg/memory/memory.stat", stat),
        ]);
        assert_eq!(free, (5900, 5900 + 1024));
    }
}
