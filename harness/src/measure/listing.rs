//! The files on disk that make up what one contender wrote, or the user's model.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::{io, thread};

use walkdir::WalkDir;

/// Enough for the file system to commit many small files together.
const SYNC_THREADS: usize = 16;

#[derive(Debug, Default)]
pub(super) struct Listing {
    /// Each with the length, from its start, that counts.
    pub files: Vec<(PathBuf, u64)>,
    folders: Vec<PathBuf>,
}

impl Listing {
    pub fn of_files(files: Vec<(PathBuf, u64)>) -> Self {
        Self {
            files,
            folders: Vec::new(),
        }
    }

    /// Lists everything under `folder`. Links are not followed.
    pub fn scan(folder: &Path) -> io::Result<Self> {
        let mut listing = Self::default();
        for entry in WalkDir::new(folder) {
            let entry = entry?;
            if entry.file_type().is_dir() {
                listing.folders.push(entry.into_path());
            } else if entry.file_type().is_file() {
                let length = entry.metadata()?.len();
                listing.files.push((entry.into_path(), length));
            }
        }
        Ok(listing)
    }

    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|(_, length)| length).sum()
    }

    /// Returns once every file, and its name, is on disk.
    pub fn sync(&self) -> io::Result<()> {
        let sync = |files: &[(PathBuf, u64)]| {
            (files.iter()).try_for_each(|(path, _)| File::open(path)?.sync_all())
        };
        let mut parts = (self.files).chunks(self.files.len().div_ceil(SYNC_THREADS).max(1));
        let first = parts.next().unwrap_or_default();
        thread::scope(|scope| {
            let start = |part| thread::Builder::new().spawn_scoped(scope, move || sync(part));
            let others: Vec<_> = parts.map(start).collect::<io::Result<_>>()?;
            sync(first)?;
            (others.into_iter()).try_for_each(|other| other.join().expect("syncing does not panic"))
        })?;
        self.folders.iter().for_each(|folder| sync_folder(folder));
        Ok(())
    }
}

/// Deletes `folder` if it is there, and commits that, so that no later timing pays for it.
pub(super) fn remove_folder(folder: &Path) -> io::Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        outcome => outcome?,
    }
    folder.parent().into_iter().for_each(sync_folder);
    Ok(())
}

/// Some systems cannot sync a folder, and need not.
pub(super) fn sync_folder(folder: &Path) {
    File::open(folder).and_then(|folder| folder.sync_all()).ok();
}
