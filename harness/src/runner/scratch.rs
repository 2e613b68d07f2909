//! A run's own folder on the disk under test.
//!
//! Each holds a marker file that stays locked while its run lives. The kernel drops that lock
//! however the run ends, so a marker that can be locked is that of a dead run.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{io, thread};

use anyhow::{Context, Result};

const PREFIX: &str = "ztbench-scratch-";
const RANDOM_CHARACTERS: usize = 8;
const MARKER: &str = ".ztbench-owner";

/// Removed, with everything in it, when dropped.
#[derive(Debug)]
pub struct Scratch {
    path: PathBuf,
    _lock: File,
}

impl Scratch {
    /// Makes a new folder under `parent`, and removes those that dead runs left there.
    pub fn create(parent: &Path) -> Result<Self> {
        Self::try_create(parent)
            .with_context(|| format!("cannot make a scratch folder in {}", parent.display()))
    }

    fn try_create(parent: &Path) -> io::Result<Self> {
        fs::create_dir_all(parent)?;
        let parent = parent.canonicalize()?;
        // Keeps another run from seeing our folder before its marker is locked.
        let turn = take_turn(&parent);
        for entry in fs::read_dir(&parent)?.flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                remove_if_stale(&entry.path(), turn.is_some()).ok();
            }
        }
        let mut builder = tempfile::Builder::new();
        let folder = builder
            .prefix(PREFIX)
            .rand_bytes(RANDOM_CHARACTERS)
            .tempdir_in(&parent)?;
        let lock = File::create_new(folder.path().join(MARKER))?;
        // Where locks do not work, nobody can take us for dead either.
        lock.lock().ok();
        Ok(Self {
            path: folder.keep(),
            _lock: lock,
        })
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
        // A second try, in case an abandoned thread made a file during the first.
        if let Err(error) = remove(&self.path).or_else(|_| fs::remove_dir_all(&self.path)) {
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

fn remove_if_stale(folder: &Path, nobody_is_starting: bool) -> io::Result<()> {
    let name = folder.file_name().and_then(|name| name.to_str());
    let random = name.and_then(|name| name.strip_prefix(PREFIX));
    if random.is_none_or(|random| random.len() != RANDOM_CHARACTERS) {
        return Ok(());
    }
    match File::options().write(true).open(folder.join(MARKER)) {
        Ok(marker) if marker.try_lock().is_ok() => remove(folder),
        // A run that died just before making its marker, or just after removing it, left an
        // empty folder. With anything in it, the folder is not ours and this fails.
        Err(_) if nobody_is_starting => fs::remove_dir(folder),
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

#[cfg(all(test, unix))]
mod tests {
    use super::*;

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
        put("ztbench-scratch-deaddead/.ztbench-owner");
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
