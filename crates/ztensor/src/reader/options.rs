//! How a model is opened and read.

use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Mutex;

use crate::catalog::Builder;
use crate::fault::Fault;
use crate::{Limits, Reader, Result, formats};

/// Whether reads and writes go through the operating system's page cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum IoMode {
    /// Cached data is read from the cache. Large uncached reads, and large writes, bypass it.
    #[default]
    Auto,
    /// Always use the cache, so that the next load of the file is warm.
    Buffered,
    /// Bypass the cache wherever the file system allows.
    Direct,
}

/// Settings for a [`Reader`]. Every combination gives the same bytes.
///
/// ```no_run
/// use ztensor::{IoMode, ReadOptions};
///
/// let reader = ReadOptions::new().threads(4).io_mode(IoMode::Buffered).open("model.gguf")?;
/// # Ok::<(), ztensor::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ReadOptions {
    pub(crate) threads: Option<usize>,
    pub(crate) io_mode: IoMode,
    pub(crate) huge_pages: bool,
    pub(crate) simd: bool,
    pub(crate) verify: bool,
    limits: Limits,
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self {
            threads: None,
            io_mode: IoMode::Auto,
            huge_pages: true,
            simd: true,
            verify: true,
            limits: Limits::default(),
        }
    }
}

impl ReadOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The most threads that one call uses. With 0, the default, that is one for each core, and
    /// at least eight while waiting on a disk.
    pub fn threads(self, threads: usize) -> Self {
        Self {
            threads: (threads > 0).then_some(threads),
            ..self
        }
    }

    /// Whether reads use the page cache.
    pub fn io_mode(self, io_mode: IoMode) -> Self {
        Self { io_mode, ..self }
    }

    /// Whether loaded tensors lie in huge pages where the system has them. On by default.
    pub fn huge_pages(self, huge_pages: bool) -> Self {
        Self { huge_pages, ..self }
    }

    /// Whether byte planes are merged with vector instructions beyond the build's baseline, where
    /// the CPU has them. On by default.
    pub fn simd(self, simd: bool) -> Self {
        Self { simd, ..self }
    }

    /// Whether owned reads check stored checksums. On by default.
    pub fn verify_checksums(self, verify: bool) -> Self {
        Self { verify, ..self }
    }

    /// What a file may ask for.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// As [`Reader::open`].
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Reader> {
        let mut builder = Builder::new(self.limits);
        let format = formats::parse_path(path.as_ref(), &mut builder)?;
        Reader::assemble(builder, format, None, self.clone())
    }

    /// As [`Reader::new`].
    pub fn open_stream<R: Read + Seek>(&self, mut stream: R) -> Result<Reader<R>> {
        let mut builder = Builder::new(self.limits);
        let len = stream
            .seek(SeekFrom::End(0))
            .map_err(|error| Fault::from(error).in_file(&builder.files.name(0)))?;
        let stream = Mutex::new(stream);
        let input = builder.files.adopt_stream(&stream, len);
        let format = formats::parse_file(&input, &mut builder)?;
        drop(input);
        Reader::assemble(builder, format, Some(stream), self.clone())
    }
}
