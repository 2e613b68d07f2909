//! One file of a model.

use std::fs::{File, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::ReadAt;
use crate::platform::{self, Mapping};

pub(crate) struct DataFile {
    pub(crate) path: PathBuf,
    metadata: Metadata,
    handle: Handle,
    direct: OnceLock<Option<File>>,
    mapping: OnceLock<Mapping>,
}

enum Handle {
    Open(File),
    /// The absolute path, for a model with more files than a process may keep open.
    Closed(PathBuf),
}

impl DataFile {
    pub(super) fn open(path: &Path, keep_open: bool) -> io::Result<Self> {
        // Checked first, because opening a named pipe would wait for a writer.
        if !path.metadata()?.is_file() {
            return Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "not a regular file",
            ));
        }
        let file = File::open(path)?;
        Ok(Self {
            path: path.to_owned(),
            metadata: file.metadata()?,
            handle: if keep_open {
                Handle::Open(file)
            } else {
                Handle::Closed(std::path::absolute(path)?)
            },
            direct: OnceLock::new(),
            mapping: OnceLock::new(),
        })
    }

    pub(crate) fn len(&self) -> u64 {
        self.metadata.len()
    }

    pub(crate) fn with_handle<T>(
        &self,
        task: impl FnOnce(&File) -> io::Result<T>,
    ) -> io::Result<T> {
        let file = match &self.handle {
            Handle::Open(file) => return task(file),
            Handle::Closed(path) => File::open(path)?,
        };
        let now = file.metadata()?;
        if now.len() != self.len() || now.modified().ok() != self.metadata.modified().ok() {
            return Err(io::Error::other("the file has changed since it was opened"));
        }
        task(&file)
    }

    /// A handle that bypasses the page cache, where the system has one.
    pub(crate) fn direct(&self) -> Option<&File> {
        let Handle::Open(file) = &self.handle else {
            return None;
        };
        self.direct
            .get_or_init(|| platform::reopen_direct(file, false))
            .as_ref()
    }

    pub(crate) fn mapping(&self) -> io::Result<&Mapping> {
        if let Some(mapping) = self.mapping.get() {
            return Ok(mapping);
        }
        let mapping = self.with_handle(|file| Mapping::new(file, self.len()))?;
        Ok(self.mapping.get_or_init(|| mapping))
    }
}

impl ReadAt for DataFile {
    fn read_exact_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.with_handle(|file| platform::read_exact_at(file, offset, buffer))
    }
}
