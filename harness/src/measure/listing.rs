//! The files on disk that make up what one contender wrote, or the user's model.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::platform::threads::share_out;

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
        share_out(SYNC_THREADS, self.files.iter(), |files| {
            for (path, _) in files {
                File::open(path)?.sync_all()?;
            }
            Ok(())
        })
        // The kind tells a full disk from a failure.
        .map_err(|error| error.downcast().unwrap_or_else(io::Error::other))?;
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
