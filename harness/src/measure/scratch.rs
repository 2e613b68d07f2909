//! A run's own folder on the disk under test.
//!
//! Each holds a marker file that stays locked while its run lives. The kernel drops that lock
//! however the run ends, so a marker that can be locked is that of a dead run. A shared file system
//! may keep its locks on each host, so the marker also says whose locks count.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::{Duration, UNIX_EPOCH};
use std::{io, thread};

use anyhow::{Context, Result};
use sysinfo::System;

use super::bucket::Prefix;
use crate::model::{Emulator, SampleError};
use crate::mount;
use crate::platform::{disk, host};
use crate::user_cache::fingerprint;

const PREFIX: &str = "ztbench-scratch-";
const RANDOM_CHARACTERS: usize = 8;
const MARKER: &str = ".ztbench-owner";

/// Removed, with everything in it, when dropped.
#[derive(Debug)]
pub struct Scratch {
    path: PathBuf,
    _lock: File,
    /// Its counterpart in the store under test.
    pub(super) prefix: Option<Prefix>,
    emulator: OnceLock<Result<Emulator, SampleError>>,
}

impl Scratch {
    /// Makes a new folder under `parent`, and removes those that dead runs left there.
    pub fn create(parent: &Path) -> Result<Self> {
        Self::try_create(parent)
            .with_context(|| format!("cannot make a scratch folder in {}", parent.display()))
    }

    /// Also takes a new prefix below the URL `store`.
    pub fn extend_to(&mut self, store: &Path) -> Result<()> {
        let prefix = Prefix::create(store, PREFIX).context("cannot write to the store at --dir")?;
        self.prefix = Some(prefix);
        Ok(())
    }

    fn try_create(parent: &Path) -> io::Result<Self> {
        fs::create_dir_all(parent)?;
        let parent = parent.canonicalize()?;
        // Keeps another run from seeing our folder before its marker is locked.
        let turn = take_turn(&parent);
        let (owner, is_local) = (Owner::this(), disk::is_local(&parent));
        for entry in fs::read_dir(&parent)?.flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                remove_if_stale(&entry.path(), &owner, is_local, turn.is_some()).ok();
            }
        }
        let mut builder = tempfile::Builder::new();
        let folder = builder
            .prefix(PREFIX)
            .rand_bytes(RANDOM_CHARACTERS)
            .tempdir_in(&parent)?;
        let mut lock = File::create_new(folder.path().join(MARKER))?;
        // Where locks do not work, nobody can take us for dead either.
        lock.lock().ok();
        writeln!(lock, "{} {}", owner.host, owner.boot)?;
        Ok(Self {
            path: folder.keep(),
            _lock: lock,
            prefix: None,
            emulator: OnceLock::new(),
        })
    }

    /// The facts of our mount, which the first call measures, or why there can be none.
    pub fn emulator(&self) -> Result<Emulator, SampleError> {
        (self.emulator.get_or_init(|| mount::calibrate(&self.path))).clone()
    }

    /// An absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The folder that the user chose.
    pub fn parent(&self) -> &Path {
        self.path.parent().expect("it was made inside a folder")
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if let Err(error) = remove(&self.path) {
            eprintln!("warning: cannot remove {}: {error}", self.path.display());
        }
    }
}

/// Locks `folder`, or gives up after a while: any program may hold a lock on a shared folder.
fn take_turn(folder: &Path) -> Option<File> {
    let lock = File::open(folder).ok()?;
    for _ in 0..500 {
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => thread::sleep(Duration::from_millis(10)),
            outcome => return outcome.ok().map(|()| lock),
        }
    }
    None
}

/// The running system that holds a marker's lock, as digests.
struct Owner {
    host: String,
    boot: String,
}

impl Owner {
    fn this() -> Self {
        let digest = |name: Option<String>| fingerprint(name.as_deref());
        Self {
            host: digest(System::host_name().ok()),
            boot: digest(host::boot_id()),
        }
    }

    /// Whether the run that made `marker` would hold a lock that we can see, if it lived.
    fn would_see_lock(&self, marker: &Path) -> io::Result<bool> {
        let text = fs::read_to_string(marker)?;
        let Some((host, boot)) = text.trim().split_once(' ') else {
            return Ok(false);
        };
        let started = UNIX_EPOCH + Duration::from_secs(System::boot_time().unwrap_or(0));
        Ok(host == self.host && (boot == self.boot || marker.metadata()?.modified()? < started))
    }
}

fn remove_if_stale(
    folder: &Path,
    owner: &Owner,
    is_local: bool,
    nobody_is_starting: bool,
) -> io::Result<()> {
    let name = folder.file_name().and_then(|name| name.to_str());
    let random = name.and_then(|name| name.strip_prefix(PREFIX));
    if random.is_none_or(|random| random.len() != RANDOM_CHARACTERS) {
        return Ok(());
    }
    let path = folder.join(MARKER);
    match File::options().write(true).open(&path) {
        Ok(marker) if owner.would_see_lock(&path)? && marker.try_lock().is_ok() => remove(folder),
        // A run that died just before making its marker, or just after removing it, left an
        // empty folder. With anything in it, the folder is not ours and this fails.
        Err(_) if nobody_is_starting && is_local => fs::remove_dir(folder),
        _ => Ok(()),
    }
}

/// The marker goes last, so that a kill on the way leaves a folder that is still known as ours.
fn remove(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            fs::remove_dir_all(entry.path())?;
        } else if entry.file_name() != MARKER {
            fs::remove_file(entry.path())?;
        }
    }
    fs::remove_file(folder.join(MARKER))?;
    match fs::remove_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_on_another_host_is_left_alone_although_its_lock_cannot_be_seen() {
        let owner = Owner::this();
        let is_removed = |marker: &str, is_local| {
            let parent = tempfile::tempdir().unwrap();
            let folder = parent.path().join("ztbench-scratch-abcdefgh");
            fs::create_dir(&folder).unwrap();
            fs::write(folder.join(MARKER), marker).unwrap();
            remove_if_stale(&folder, &owner, is_local, true).unwrap();
            !folder.exists()
        };
        let Owner { host, boot } = &owner;
        assert!(is_removed(&format!("{host} {boot}\n"), false));
        assert!(!is_removed(&format!("other {boot}\n"), false));
        assert!(!is_removed(&format!("{host} namesake\n"), false));
        assert!(!is_removed("", true));
    }

    #[test]
    fn only_the_folders_of_dead_runs_are_removed() {
        let parent = tempfile::tempdir().unwrap();
        let put = |path: &str| {
            let path = parent.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(&path, "x").unwrap();
            path
        };
        let live = Scratch::create(parent.path()).unwrap();
        fs::write(live.path().join("data"), "x").unwrap();
        fs::copy(
            live.path().join(MARKER),
            put("ztbench-scratch-deaddead/.ztbench-owner"),
        )
        .unwrap();
        put("ztbench-scratch-deaddead/store/data");
        let others = [
            live.path().join("data"),
            put("notes.txt"),
            put("ztbench-scratch-usersown/data"),
            put("copy/.ztbench-owner"),
        ];
        let link = parent.path().join("ztbench-scratch-linklink");
        std::os::unix::fs::symlink(parent.path().join("copy"), link).unwrap();

        let second = Scratch::create(parent.path()).unwrap();
        let second_path = second.path().to_owned();
        drop(second);

        assert!(!parent.path().join("ztbench-scratch-deaddead").exists());
        assert!(!second_path.exists());
        for path in others {
            assert!(path.exists(), "{}", path.display());
        }
    }
}
