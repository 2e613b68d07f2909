//! Temporary files, under names that let a later save remove those of a process that was killed.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io};

use tempfile::TempPath;

use crate::platform::process::{self, ProcessMutex};

const MARK: &str = ".zt-";
/// A file of another machine or container counts as abandoned once nobody has written to it for so long.
const MAX_IDLE: Duration = Duration::from_secs(24 * 60 * 60);
/// A folder with more entries than this is not listed to its end.
const MAX_LISTED: usize = 10_000;
/// Saves in quick succession spend at most one part in this many on listing their folder.
const SWEEP_PAUSE: u32 = 50;

/// One kind of temporary file. Its names are `PREFIX.zt-SPACE-PROCESS-RANDOM.EXTENSION`.
#[derive(Clone, Copy)]
pub(super) struct Temporary<'a> {
    pub(super) folder: &'a Path,
    pub(super) prefix: &'a OsStr,
    pub(super) extension: &'static str,
}

impl<'a> Temporary<'a> {
    pub(super) fn hidden(folder: &'a Path, extension: &'static str) -> Self {
        Self {
            folder,
            prefix: OsStr::new(""),
            extension,
        }
    }

    /// `make` creates the file, and is called again if its name is taken.
    pub(super) fn create<T>(
        self,
        make: impl FnMut(&Path) -> io::Result<T>,
    ) -> io::Result<(T, TempPath)> {
        let (space, process) = (process::process_space().unwrap_or(0), std::process::id());
        let mut prefix = OsString::from(self.prefix);
        prefix.push(format!("{MARK}{space:08x}-{process}-"));
        Ok(tempfile::Builder::new()
            .prefix(&prefix)
            .suffix(&format!(".{}", self.extension))
            .make_in(self.folder, make)?
            .into_parts())
    }

    /// The files of this kind that nobody will finish.
    pub(super) fn abandoned(self) -> Vec<PathBuf> {
        let is_abandoned = |entry: &fs::DirEntry| {
            let name = entry.file_name();
            let rest = (name.as_encoded_bytes()).strip_prefix(self.prefix.as_encoded_bytes())?;
            let rest = str::from_utf8(rest).ok()?.strip_prefix(MARK)?;
            let owner = rest.strip_suffix(self.extension)?.strip_suffix('.')?;
            let mut numbers = owner.split('-');
            let space = numbers.next().map(|it| u32::from_str_radix(it, 16));
            if let (Some(Ok(space)), Some(Ok(id))) = (space, numbers.next().map(str::parse))
                && process::process_space() == Some(space)
            {
                return Some(process::has_ended(id));
            }
            Some(entry.metadata().ok()?.modified().ok()?.elapsed().ok()? > MAX_IDLE)
        };
        let entries = fs::read_dir(self.folder).into_iter().flatten().flatten();
        let found = entries.take(MAX_LISTED);
        let found = found.filter(|entry| is_abandoned(entry) == Some(true));
        found.map(|entry| entry.path()).collect()
    }

    pub(super) fn remove_abandoned(self) {
        for path in self.abandoned() {
            // It may be another user's, and is no reason to fail this save.
            let _ = fs::remove_file(path);
        }
    }

    /// As [`remove_abandoned`](Self::remove_abandoned), unless that was done here a moment ago.
    pub(super) fn sweep(self) {
        /// The folder that was swept last, and when it is due again.
        static LAST: ProcessMutex<Option<(PathBuf, Instant)>> = ProcessMutex::new();
        let start = Instant::now();
        if !matches!(&*LAST.lock(), Some((folder, due)) if folder == self.folder && start < *due) {
            self.remove_abandoned();
            let pause = (start.elapsed() * SWEEP_PAUSE).min(Duration::from_secs(1));
            *LAST.lock() = Some((self.folder.to_owned(), Instant::now() + pause));
        }
    }
}
