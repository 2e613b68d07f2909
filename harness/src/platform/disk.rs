//! The file system and the device under a path. A path that does not exist yet stands for the
//! nearest folder above it that does.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, thread};

fn existing(path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    path.ancestors().find_map(|path| path.canonicalize().ok())
}

/// The bytes that this user may still write under `path`.
pub fn free_bytes(path: &Path) -> Option<u64> {
    let disk = rustix::fs::statvfs(existing(path)?).ok()?;
    // Some network and FUSE file systems report no sizes at all.
    (disk.f_blocks > 0).then(|| disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// Equal for paths on one file system.
pub fn file_system_id(path: &Path) -> Option<u64> {
    use std::os::unix::fs::MetadataExt;
    Some(existing(path)?.metadata().ok()?.dev())
}

/// The type of the file system, such as `ext4`.
pub fn file_system(path: &Path) -> Option<String> {
    let path = existing(path)?;
    let above = (mounts()?.into_iter()).filter(|(point, _)| path.starts_with(point));
    let nearest = above.max_by_key(|(point, _)| point.as_os_str().len());
    nearest.map(|(_, kind)| kind)
}

/// sysinfo leaves out tmpfs and network mounts, which are the ones most worth naming.
#[cfg(target_os = "linux")]
fn mounts() -> Option<Vec<(PathBuf, String)>> {
    let mounts = procfs::mounts().ok()?.into_iter();
    // The crate undoes the kernel's other escapes, but not that of a space.
    let mount = |it: procfs::MountEntry| (it.fs_file.replace("\\040", " ").into(), it.fs_vfstype);
    Some(mounts.map(mount).collect())
}

#[cfg(not(target_os = "linux"))]
fn mounts() -> Option<Vec<(PathBuf, String)>> {
    let disks = sysinfo::Disks::new_with_refreshed_list().ok()?;
    let mount = |it: &sysinfo::Disk| {
        (
            it.mount_point().into(),
            it.file_system().display().to_string(),
        )
    };
    Some(disks.iter().map(mount).collect())
}

/// Whether files under `path` take up memory.
pub fn is_in_memory(path: &Path) -> bool {
    matches!(
        file_system(path).as_deref(),
        Some("tmpfs" | "ramfs" | "devtmpfs")
    )
}

/// Whether no other host can have mounted the file system.
pub fn is_local(path: &Path) -> bool {
    const LOCAL: [&str; 11] = [
        "apfs", "bcachefs", "btrfs", "ext2", "ext3", "ext4", "f2fs", "overlay", "tmpfs", "xfs",
        "zfs",
    ];
    file_system(path).is_some_and(|kind| LOCAL.contains(&kind.as_str()))
}

/// The block device's name, its maker's or driver's name, and its size in bytes.
pub fn device(path: &Path) -> Option<(String, String, u64)> {
    let mut folder = device_folder(path)?.canonicalize().ok()?;
    if folder.join("partition").exists() {
        folder.pop();
    }
    let read = |file| {
        Some(
            fs::read_to_string(folder.join(file))
                .ok()?
                .trim()
                .to_owned(),
        )
    };
    let name = |path: &Path| Some(path.file_name()?.display().to_string());
    let driver = || name(&folder.join("device/driver").read_link().ok()?);
    let model = read("device/model")
        .or_else(|| read("dm/name"))
        .or_else(driver);
    let sectors: u64 = read("size")?.parse().ok()?;
    Some((name(&folder)?, model.unwrap_or_default(), sectors * 512))
}

/// Waits, for a second at most, until the disk has no request in flight.
/// A file system mounted with `discard` keeps it busy after a deletion has returned.
pub fn wait_until_idle(path: &Path) {
    let Some(counters) = device_folder(path).map(|folder| folder.join("inflight")) else {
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
fn device_folder(path: &Path) -> Option<PathBuf> {
    let device = file_system_id(path)?;
    let (major, minor) = (rustix::fs::major(device), rustix::fs::minor(device));
    Some(format!("/sys/dev/block/{major}:{minor}").into())
}

#[cfg(not(target_os = "linux"))]
fn device_folder(_: &Path) -> Option<PathBuf> {
    None
}
