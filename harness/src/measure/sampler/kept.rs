//! The files that `--keep` leaves and `--reuse` reads.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use crate::client::check_interrupt;
use crate::measure::listing::remove_folder;
use crate::model::SampleError;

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
    ) -> Result<Option<Self>, SampleError> {
        let folder = parent.join(KEPT_FOLDER).join(name);
        if !create && !folder.is_dir() {
            return Ok(None);
        }
        fs::create_dir_all(&folder)?;
        let lock = File::open(&folder)?;
        while let Err(TryLockError::WouldBlock) = lock.try_lock() {
            waiting();
            check_interrupt()?;
            thread::sleep(Duration::from_millis(100));
        }
        Ok(Some(Self {
            folder,
            _lock: lock,
        }))
    }

    /// The file's folder called `name`, if it was kept.
    pub fn find(&self, name: &str) -> Option<PathBuf> {
        Some(self.folder.join(name)).filter(|written| written.is_dir())
    }

    /// Moves the folder `written` here. What is here under its name is always whole.
    pub fn keep(&self, written: &Path, name: &str) -> Result<(), SampleError> {
        let replaced = written.with_file_name(".replaced");
        if let Some(old) = self.find(name) {
            fs::rename(old, &replaced)?;
        }
        fs::rename(written, self.folder.join(name))?;
        Ok(remove_folder(&replaced)?)
    }
}
