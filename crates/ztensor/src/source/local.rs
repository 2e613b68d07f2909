//! Files and folders on this machine.

use std::fs::{self, File, Metadata};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::SystemTime;

use super::{ReadAt, SourceEntry};
use crate::Error;
use crate::fault::Fault;
use crate::platform::{self, Buffer, Mapping, PrivateMappings};

pub(crate) struct LocalFile {
    /// Absolute, since the process may change its folder.
    path: PathBuf,
    version: Version,
    /// `None` in a model with more files than a process may keep open.
    handle: Option<File>,
    direct: OnceLock<Option<File>>,
    mapping: OnceLock<Mapping>,
    private: Mutex<PrivateMappings>,
}

/// What tells one state of a file from another.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Version {
    len: u64,
    modified: Option<SystemTime>,
    /// The device and the inode.
    identity: (u64, u64),
    /// Moves on when a program writes and then puts the old `modified` back, as `cp -p` does. It
    /// also moves with the file's links and permissions.
    status_changed: (i64, i64),
}

impl Version {
    fn of(metadata: &Metadata) -> Self {
        #[cfg(unix)]
        let (identity, status_changed) = {
            use std::os::unix::fs::MetadataExt;
            (
                (metadata.dev(), metadata.ino()),
                (metadata.ctime(), metadata.ctime_nsec()),
            )
        };
        #[cfg(not(unix))]
        let (identity, status_changed) = Default::default();
        Self {
            len: metadata.len(),
            modified: metadata.modified().ok(),
            identity,
            status_changed,
        }
    }
}

impl LocalFile {
    pub(super) fn open(path: &Path, keep_open: bool) -> io::Result<Self> {
        // Checked first, because opening a named pipe would wait for a writer.
        let metadata = path.metadata()?;
        if !metadata.is_file() {
            return Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "not a regular file",
            ));
        }
        let handle = keep_open.then(|| File::open(path)).transpose()?;
        let metadata = handle.as_ref().map_or(Ok(metadata), File::metadata)?;
        Ok(Self {
            path: std::path::absolute(path)?,
            version: Version::of(&metadata),
            handle,
            direct: OnceLock::new(),
            mapping: OnceLock::new(),
            private: Mutex::default(),
        })
    }

    pub(crate) fn len(&self) -> u64 {
        self.version.len
    }

    /// Whether the file was written to, or its path now leads to another.
    pub(super) fn has_changed(&self) -> io::Result<bool> {
        Ok(Version::of(&self.path.metadata()?) != self.version)
    }

    pub(crate) fn with_handle<T>(
        &self,
        task: impl FnOnce(&File) -> io::Result<T>,
    ) -> io::Result<T> {
        if let Some(file) = &self.handle {
            return task(file);
        }
        let file = File::open(&self.path)?;
        // A new link or permission is no reason to fail a read.
        let now = Version {
            status_changed: self.version.status_changed,
            ..Version::of(&file.metadata()?)
        };
        if now != self.version {
            let file = self.path.display().to_string();
            return Err(Fault::from(Error::Changed { file }).into());
        }
        task(&file)
    }

    /// A handle that bypasses the page cache, where the system has one.
    pub(crate) fn direct(&self) -> Option<&File> {
        let file = self.handle.as_ref()?;
        self.direct
            .get_or_init(|| platform::reopen_direct(file, false))
            .as_ref()
    }

    /// A copy-on-write view of a range that is not empty.
    pub(crate) fn private_view(&self, range: Range<u64>) -> io::Result<Buffer> {
        let mut private = self.private.lock().unwrap_or_else(PoisonError::into_inner);
        self.with_handle(|file| private.take(file, self.len(), range))
    }

    pub(crate) fn mapping(&self) -> io::Result<&Mapping> {
        if let Some(mapping) = self.mapping.get() {
            return Ok(mapping);
        }
        let mapping = self.with_handle(|file| Mapping::new(file, self.len()))?;
        Ok(self.mapping.get_or_init(|| mapping))
    }
}

impl ReadAt for LocalFile {
    fn read_exact_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.with_handle(|file| platform::read_exact_at(file, offset, buffer))
    }
}

pub(super) fn list(folder: &Path) -> io::Result<Vec<SourceEntry>> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(Path::new(".").join(folder))? {
        let entry = entry?;
        let Ok(name) = entry.file_name().into_string() else {
            continue;
        };
        // A dangling link counts as a file, so that it is reported as missing.
        let target = match entry.file_type() {
            Ok(kind) if !kind.is_symlink() => entry.metadata(),
            _ => entry.path().metadata(),
        };
        entries.push(match target {
            Ok(target) if target.is_dir() => SourceEntry::folder(name),
            target => SourceEntry::file(name, target.map_or(0, |target| target.len())),
        });
    }
    Ok(entries)
}
