//! One file of a model, wherever it lies.

use std::io;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::headers::HeaderCache;
use super::supplied::SuppliedFile;
use super::{LocalFile, ReadAt};

pub(crate) struct DataFile {
    /// On disk, or within its source.
    pub(super) path: PathBuf,
    /// What errors call it.
    pub(super) name: String,
    pub(super) place: Place,
    /// Only filled while the model is being opened, and only from a source with latency.
    pub(super) headers: Mutex<HeaderCache>,
}

pub(super) enum Place {
    Local(LocalFile),
    Supplied(SuppliedFile),
}

impl DataFile {
    pub(super) fn len(&self) -> u64 {
        match &self.place {
            Place::Local(file) => file.len(),
            Place::Supplied(file) => file.len(),
        }
    }

    pub(super) fn local(&self) -> Option<&LocalFile> {
        match &self.place {
            Place::Local(file) => Some(file),
            Place::Supplied(_) => None,
        }
    }

    pub(super) fn has_changed(&self) -> io::Result<bool> {
        let changed = match &self.place {
            Place::Local(file) => file.has_changed(),
            Place::Supplied(file) => file.has_changed(),
        };
        match changed {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(true),
            other => other,
        }
    }

    pub(super) fn headers(&self) -> MutexGuard<'_, HeaderCache> {
        self.headers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ReadAt for DataFile {
    fn read_exact_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        match &self.place {
            Place::Local(file) => file.read_exact_at(offset, buffer),
            Place::Supplied(file) => file.read_exact_at(offset, buffer),
        }
    }
}
