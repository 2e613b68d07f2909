//! The folder that holds what one contender wrote: one file, or a tree of them.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::{io, thread};

/// Enough for the file system to commit many small files together.
const SYNC_THREADS: usize = 16;

#[derive(Debug, Default)]
pub struct Store {
    /// Each with its length.
    pub(super) files: Vec<(PathBuf, u64)>,
    folders: Vec<PathBuf>,
}

impl Store {
    /// Lists everything under `folder`. Links are not followed.
    pub fn scan(folder: &Path) -> io::Result<Self> {
        let mut store = Self::default();
        let mut pending = vec![folder.to_owned()];
        while let Some(folder) = pending.pop() {
            for entry in fs::read_dir(&folder)? {
                let entry = entry?;
                let metadata = entry.metadata()?;
                if metadata.is_dir() {
                    pending.push(entry.path());
                } else if metadata.is_file() {
                    store.files.push((entry.path(), metadata.len()));
                }
            }
            store.folders.push(folder);
        }
        Ok(store)
    }

    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|(_, length)| length).sum()
    }

    /// Returns once every file, and its name, is on disk.
    pub fn sync(&self) -> io::Result<()> {
        let sync = |files: &[(PathBuf, u64)]| {
            let mut open = File::options();
            // Windows flushes only a handle that may write.
            open.read(true).write(cfg!(windows));
            files
                .iter()
                .try_for_each(|(path, _)| open.open(path)?.sync_all())
        };
        let mut parts = self
            .files
            .chunks(self.files.len().div_ceil(SYNC_THREADS).max(1));
        let first = parts.next().unwrap_or_default();
        thread::scope(|scope| {
            let others: Vec<_> = parts.map(|part| scope.spawn(move || sync(part))).collect();
            sync(first)?;
            (others.into_iter()).try_for_each(|other| other.join().expect("syncing does not panic"))
        })?;
        self.folders.iter().for_each(|folder| sync_folder(folder));
        Ok(())
    }

    /// Deletes `folder` if it is there, and commits that, so that no later timing pays for it.
    pub fn remove(folder: &Path) -> io::Result<()> {
        match fs::remove_dir_all(folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            outcome => outcome?,
        }
        folder.parent().into_iter().for_each(sync_folder);
        Ok(())
    }
}

/// Some systems cannot sync a folder, and need not.
pub(super) fn sync_folder(folder: &Path) {
    File::open(folder).and_then(|folder| folder.sync_all()).ok();
}
