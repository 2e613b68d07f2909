//! How a file is written.

use std::io::{BufWriter, Write};
use std::path::Path;

use super::{FileSink, Writer, append};
use crate::fault::Fault;
use crate::{IoMode, Result};

/// Settings for a [`Writer`]. Every combination gives the same file.
#[derive(Clone, Debug)]
#[must_use]
pub struct WriteOptions {
    pub(super) sync: bool,
    pub(super) threads: Option<usize>,
    pub(super) io_mode: IoMode,
    pub(super) simd: bool,
}

impl Default for WriteOptions {
    fn default() -> Self {
        Self {
            sync: true,
            threads: None,
            io_mode: IoMode::Auto,
            simd: true,
        }
    }
}

impl WriteOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether `finish` waits until the file is on disk. On by default. Without it, a killed
    /// process still leaves the old file or the new one, but a power cut may leave neither.
    pub fn sync(self, sync: bool) -> Self {
        Self { sync, ..self }
    }

    /// The most threads that compress, and the most that write. With 1, the calling thread does
    /// everything. With 0, the default, the library chooses.
    pub fn threads(self, threads: usize) -> Self {
        Self {
            threads: (threads > 0).then_some(threads),
            ..self
        }
    }

    /// Whether writes use the page cache.
    pub fn io_mode(self, io_mode: IoMode) -> Self {
        Self { io_mode, ..self }
    }

    /// Whether byte planes are split with vector instructions beyond the build's baseline, where
    /// the CPU has them. On by default.
    pub fn simd(self, simd: bool) -> Self {
        Self { simd, ..self }
    }

    /// As [`Writer::create`].
    pub fn create(&self, path: impl AsRef<Path>) -> Result<Writer> {
        let name = path.as_ref().display().to_string();
        let sink = FileSink::create(path.as_ref(), self)
            .map_err(|error| Fault::from(error).in_file(&name))?;
        self.to_sink(name, sink, 0)
    }

    /// As [`Writer::append`].
    pub fn append(&self, path: impl AsRef<Path>) -> Result<Writer> {
        let name = path.as_ref().display().to_string();
        let (sink, written, manifest) =
            append::resume(path.as_ref(), self).map_err(|fault| fault.in_file(&name))?;
        Ok(Writer {
            manifest,
            ..self.to_sink(name, sink, written)?
        })
    }

    /// As [`Writer::new`].
    pub fn to_stream<W: Write>(&self, stream: W) -> Result<Writer<W>> {
        Writer::start(
            "<stream>".to_owned(),
            BufWriter::with_capacity(64 << 10, stream),
            0,
            self,
            |mut stream| stream.flush(),
        )
    }

    fn to_sink(&self, name: String, sink: FileSink, written: u64) -> Result<Writer> {
        // The sink has buffers of its own.
        Writer::start(
            name,
            BufWriter::with_capacity(0, sink),
            written,
            self,
            FileSink::publish,
        )
    }
}
