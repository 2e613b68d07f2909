//! Files that the caller supplies, from anywhere.

use std::io;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use super::ReadAt;
use crate::fault::{Cause, Fault};

/// A place that holds a model's files, such as a bucket, a web server or memory.
///
/// Names are relative to the source, with `/` between folders, and never contain `..`. Open a model
/// in it with [`ReadOptions::open_source`](crate::ReadOptions::open_source). The reader calls it
/// from many threads at once, and retries nothing.
pub trait Source: Send + Sync {
    /// Opens a file. One that does not exist gives [`io::ErrorKind::NotFound`].
    fn open(&self, name: &str) -> io::Result<Box<dyn SourceFile>>;

    /// The files and folders directly in a folder. The source's own folder has the empty name.
    fn list(&self, folder: &str) -> io::Result<Vec<SourceEntry>> {
        let _ = folder;
        Err(io::Error::new(
            io::ErrorKind::Unsupported,
            "folders cannot be listed here, so name a file or a shard index",
        ))
    }

    /// What messages call a file or a folder, such as its URL.
    fn describe(&self, name: &str) -> String {
        name.to_owned()
    }

    /// How long a request waits for its first byte. The longer that is, the more the reader fetches
    /// in vain to save a request. With zero, the default, it treats the source like a local file.
    fn latency(&self) -> Duration {
        Duration::ZERO
    }

    /// The size that long reads are cut into, and short ones merged up to. The default is 8 MiB.
    fn request_size(&self) -> u64 {
        8 << 20
    }

    /// How many requests to make at once, where there is latency to hide. The default is 32.
    fn concurrency(&self) -> usize {
        32
    }
}

/// One open file of a [`Source`].
pub trait SourceFile: Send + Sync {
    /// Its length in bytes.
    fn size(&self) -> u64;

    /// Fills all of `buffer` from `offset` on. The range lies in the file, and is not empty.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;

    /// Whether the file is no longer the one that was opened.
    fn has_changed(&self) -> io::Result<bool> {
        Ok(false)
    }
}

/// Bytes in memory, such as a `Vec<u8>` or an `Arc<[u8]>`.
impl<T: AsRef<[u8]> + Send + Sync> SourceFile for T {
    fn size(&self) -> u64 {
        self.as_ref().len() as u64
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let rest = usize::try_from(offset)
            .ok()
            .and_then(|offset| self.as_ref().get(offset..));
        io::Read::read_exact(&mut rest.unwrap_or_default(), buffer)
    }
}

/// A file or a folder that [`Source::list`] found.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SourceEntry {
    pub(crate) name: String,
    /// `None` for a folder.
    pub(crate) size: Option<u64>,
}

impl SourceEntry {
    /// A file, by its name within the listed folder.
    pub fn file(name: impl Into<String>, size: u64) -> Self {
        Self {
            name: name.into(),
            size: Some(size),
        }
    }

    /// A folder, by its name within the listed folder.
    pub fn folder(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            size: None,
        }
    }
}

/// What a source says of its speed, asked once.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Link {
    pub(crate) latency: Duration,
    pub(crate) request_size: u64,
    pub(crate) concurrency: usize,
}

impl Link {
    /// `None` for a source without latency.
    pub(super) fn of(source: &dyn Source) -> Option<Self> {
        let link = Self {
            latency: source.latency(),
            request_size: source.request_size().clamp(64 << 10, 1 << 30),
            concurrency: source.concurrency().max(1),
        };
        (!link.latency.is_zero()).then_some(link)
    }

    /// The bytes that are cheaper to fetch than to skip. Requests wait side by side, so a further
    /// one costs only its share of the latency, at the rate of a usual connection.
    pub(crate) fn cheap_gap(self) -> u64 {
        const BYTES_PER_MICROSECOND: u128 = 100;
        let gap = self.latency.as_micros() * BYTES_PER_MICROSECOND / self.concurrency as u128;
        gap.clamp(4096, self.request_size.into()) as u64
    }
}

/// A `Reader` may cross `catch_unwind`. It keeps no state that a panic in a source could spoil.
pub(super) type SharedSource = AssertUnwindSafe<Arc<dyn Source>>;

/// A file of a source. One that a listing gave is only opened when it is first read.
pub(crate) struct SuppliedFile {
    source: SharedSource,
    name: String,
    len: u64,
    handle: Mutex<Option<Arc<dyn SourceFile>>>,
}

impl SuppliedFile {
    pub(super) fn open(source: &Arc<dyn Source>, name: String) -> io::Result<Self> {
        let handle: Arc<dyn SourceFile> = source.open(&name)?.into();
        let listed = Self::listed(source, name, handle.as_ref().size());
        Ok(Self {
            handle: Mutex::new(Some(handle)),
            ..listed
        })
    }

    pub(super) fn listed(source: &Arc<dyn Source>, name: String, len: u64) -> Self {
        Self {
            source: AssertUnwindSafe(source.clone()),
            name,
            len,
            handle: Mutex::default(),
        }
    }

    pub(super) fn len(&self) -> u64 {
        self.len
    }

    pub(super) fn has_changed(&self) -> io::Result<bool> {
        let handle = self.handle()?;
        Ok(handle.as_ref().size() != self.len || handle.as_ref().has_changed()?)
    }

    fn handle(&self) -> io::Result<Arc<dyn SourceFile>> {
        let mut handle = self.handle.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(match &*handle {
            Some(open) => open.clone(),
            None => handle.insert(self.source.open(&self.name)?.into()).clone(),
        })
    }
}

impl ReadAt for SuppliedFile {
    fn read_exact_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        if buffer.is_empty() {
            return Ok(());
        }
        let read = self.handle().and_then(|handle| {
            if handle.as_ref().size() != self.len {
                return Err(super::changed());
            }
            handle.as_ref().read_at(offset, buffer)
        });
        // The range is known to lie in the file, so an early end is the connection's, not the file's.
        read.map_err(|error| Fault::from(Cause::Io(error)).into())
    }
}
