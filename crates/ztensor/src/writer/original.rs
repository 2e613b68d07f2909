//! A file that is being edited into a new one.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;

use crate::fault::Outcome;
use crate::source::Files;

/// Locked against other edits: two at once would each replace the file, and one would be lost.
pub(super) struct Original {
    file: File,
    /// Notices those who take no lock, such as a save over the path.
    watch: Files,
}

impl Original {
    pub(super) fn lock(path: &Path) -> Outcome<Self> {
        let mut watch = Files::default();
        watch.open(path)?;
        // NFS only locks a file that is open for writing.
        let writable = File::options().read(true).write(true).open(path);
        let file = writable.or_else(|_| File::open(path))?;
        // Any other error means that the file system has no locks.
        let is_locked = matches!(file.try_lock(), Err(TryLockError::WouldBlock));
        // An edit that ended between the open and the lock has left another file at the path.
        if is_locked || watch.check_unchanged().is_err() {
            let busy = "another writer is appending to this file or editing it";
            return Err(io::Error::new(io::ErrorKind::ResourceBusy, busy).into());
        }
        Ok(Self { file, watch })
    }

    pub(super) fn file(&self) -> &File {
        &self.file
    }

    pub(super) fn check_unchanged(&self) -> Outcome<()> {
        Ok(self.watch.check_unchanged()?)
    }
}
