//! Files that the caller supplies, from anywhere.

use std::io::{self, Read};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use once_cell::race::OnceBox;

use super::ReadAt;
use crate::fault::{Cause, Fault};
use crate::platform::{self, ProcessMutex};
use crate::{Error, Progress};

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
///
/// A read that finds another version of the file than the one that was opened should fail with
/// [`io::ErrorKind::StaleNetworkFileHandle`], which the caller gets as [`Error::Changed`].
pub trait SourceFile: Send + Sync {
    /// Its length in bytes.
    fn size(&self) -> u64;

    /// Fills all of `buffer` from `offset` on. The range lies in the file, and is not empty.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;

    /// The same bytes as [`read_at`](Self::read_at) gives, as they arrive. Loads from a source with
    /// latency call it, and place or decode each part while the rest is on its way. While it waits,
    /// the stream may fail with [`io::ErrorKind::Interrupted`], so that the load can be cancelled.
    fn stream(&self, offset: u64, len: u64) -> io::Result<Box<dyn Read + '_>> {
        let mut bytes = platform::zeroed_vec(len)?;
        self.read_at(offset, &mut bytes)?;
        Ok(Box::new(io::Cursor::new(bytes)))
    }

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
    /// Its name within the listed folder.
    pub name: String,
    /// `None` for a folder.
    pub size: Option<u64>,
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
    handle: AssertUnwindSafe<OnceBox<Box<dyn SourceFile>>>,
    /// Lets only one thread open it.
    opening: ProcessMutex<()>,
}

impl SuppliedFile {
    pub(super) fn open(source: &Arc<dyn Source>, name: String) -> io::Result<Self> {
        let handle = source.open(&name)?;
        let listed = Self::listed(source, name, handle.as_ref().size());
        Ok(Self {
            handle: AssertUnwindSafe(OnceBox::with_value(Box::new(handle))),
            ..listed
        })
    }

    pub(super) fn listed(source: &Arc<dyn Source>, name: String, len: u64) -> Self {
        Self {
            source: AssertUnwindSafe(source.clone()),
            name,
            len,
            handle: AssertUnwindSafe(OnceBox::new()),
            opening: ProcessMutex::default(),
        }
    }

    pub(super) fn len(&self) -> u64 {
        self.len
    }

    pub(super) fn is_open(&self) -> bool {
        self.handle.get().is_some()
    }

    pub(super) fn has_changed(&self) -> io::Result<bool> {
        match self.handle() {
            Err(error) if error.kind() == io::ErrorKind::StaleNetworkFileHandle => Ok(true),
            handle => handle?.has_changed(),
        }
    }

    /// One request, which `progress` counts and can cancel.
    pub(crate) fn stream<'a>(
        &'a self,
        offset: u64,
        len: u64,
        progress: &'a Progress,
    ) -> io::Result<impl Read + 'a> {
        let bytes = if len == 0 {
            Box::new(io::empty())
        } else {
            progress.count_request(len, false);
            let bytes = self.handle().and_then(|it| it.stream(offset, len));
            bytes.map_err(|error| self.failure(error))?
        };
        Ok(Arriving {
            file: self,
            bytes,
            progress,
        })
    }

    fn handle(&self) -> io::Result<&dyn SourceFile> {
        if self.handle.get().is_none() {
            let _turn = self.opening.lock();
            if self.handle.get().is_none() {
                let _ = self.handle.set(Box::new(self.source.open(&self.name)?));
            }
        }
        let handle = self.handle.get().map(Box::as_ref);
        let unchanged = handle.filter(|&it| SourceFile::size(it) == self.len);
        unchanged.ok_or_else(|| io::ErrorKind::StaleNetworkFileHandle.into())
    }

    /// The range is known to lie in the file, so an early end is the connection's, not the file's.
    fn failure(&self, error: io::Error) -> io::Error {
        let fault = match error.kind() {
            io::ErrorKind::StaleNetworkFileHandle => Fault::from(Error::Changed {
                file: self.source.describe(&self.name),
            }),
            _ => Cause::Io(error).into(),
        };
        fault.into()
    }
}

impl ReadAt for SuppliedFile {
    fn read_exact_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        if buffer.is_empty() {
            return Ok(());
        }
        let read = self.handle().and_then(|it| it.read_at(offset, buffer));
        read.map_err(|error| self.failure(error))
    }
}

/// The bytes of one request. It is never read past their end.
struct Arriving<'a> {
    file: &'a SuppliedFile,
    bytes: Box<dyn Read + 'a>,
    progress: &'a Progress,
}

impl Read for Arriving<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.progress.check().map_err(Fault::from)?;
        match self.bytes.read(buffer) {
            Ok(0) if !buffer.is_empty() => {
                Err(self.file.failure(io::ErrorKind::UnexpectedEof.into()))
            }
            Err(error) if error.kind() != io::ErrorKind::Interrupted => {
                Err(self.file.failure(error))
            }
            read => read,
        }
    }
}
