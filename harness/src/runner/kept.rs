//! The files that `--keep` leaves and `--reuse` reads.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use super::{Miss, Store, interrupt};

/// Beside the scratch folders, and never cleaned up.
pub const KEPT_FOLDER: &str = "ztbench-kept";

/// The kept files of one dataset. One run at a time holds them, since a second would change
/// their cache state or replace them.
#[derive(Debug)]
pub(super) struct Kept {
    folder: PathBuf,
    _lock: File,
}

impl Kept {
    /// `None` if nothing is kept under `name` and `create` is false.
    pub fn open(
        parent: &Path,
        name: &str,
        create: bool,
        mut waiting: impl FnMut(),
    ) -> Result<Option<Self>, Miss> {
        let folder = parent.join(KEPT_FOLDER).join(name);
        if !create && !folder.is_dir() {
            return Ok(None);
        }
        fs::create_dir_all(&folder)?;
        let lock = File::open(&folder)?;
        while let Err(TryLockError::WouldBlock) = lock.try_lock() {
            waiting();
            interrupt::check()?;
            thread::sleep(Duration::from_millis(100));
        }
        Ok(Some(Self {
            folder,
            _lock: lock,
        }))
    }

    /// The store called `name`, if it was kept.
    pub fn find(&self, name: &str) -> Option<PathBuf> {
        Some(self.folder.join(name)).filter(|store| store.is_dir())
    }

    /// Moves the folder `store` here. What is here under its name is always a whole store.
    pub fn keep(&self, store: &Path, name: &str) -> Result<(), Miss> {
        let replaced = store.with_file_name(".replaced");
        if let Some(old) = self.find(name) {
            fs::rename(old, &replaced)?;
        }
        fs::rename(store, self.folder.join(name))?;
        Ok(Store::remove(&replaced)?)
    }
}

/// `label` as a file name that is plain on every system.
pub fn slug(label: &str) -> String {
    let words = label.split(|c: char| !c.is_alphanumeric() && !matches!(c, '_' | '.'));
    let words: Vec<&str> = words
        .filter(|word| !word.trim_matches('.').is_empty())
        .collect();
    let slug = words.join("-");
    slug[..slug.floor_char_boundary(120)].to_owned()
}
