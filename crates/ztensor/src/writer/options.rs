//! How a file is written.

use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use super::naming::refuse_unless_zt;
use super::zt::{self, Existing, NewValues};
use super::{FileSink, NewTensor, Writer};
use crate::fault::Fault;
use crate::source::STREAM_NAME;
use crate::{IoMode, Limits, Progress, Result};

pub(super) const STREAM_BUFFER_LEN: usize = 64 << 10;

/// Settings for a [`Writer`] or a save. Every combination gives the same file.
#[derive(Clone, Debug)]
#[must_use]
pub struct WriteOptions {
    pub(super) sync: bool,
    pub(super) threads: Option<usize>,
    pub(super) io_mode: IoMode,
    pub(super) simd: bool,
    pub(super) limits: Limits,
    pub(super) progress: Progress,
}

impl Default for WriteOptions {
    fn default() -> Self {
        Self {
            sync: true,
            threads: None,
            io_mode: IoMode::Auto,
            simd: true,
            limits: Limits::default(),
            progress: Progress::new(),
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

    /// The rank, nesting and header size that a file may have. By default a writer refuses what a
    /// reader with the default limits would.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Reports the work to `progress`, which can cancel it. The destination then stays as it was.
    pub fn progress(self, progress: Progress) -> Self {
        Self { progress, ..self }
    }

    /// As [`Writer::create`].
    pub fn create(&self, path: impl AsRef<Path>) -> Result<Writer> {
        refuse_unless_zt(path.as_ref())?;
        self.create_under_any_name(path.as_ref())
    }

    pub(super) fn create_under_any_name(&self, path: &Path) -> Result<Writer> {
        let name = crate::display_name(path);
        let sink =
            FileSink::create(path, self).map_err(|error| Fault::from(error).in_file(&name))?;
        self.to_sink(name, sink, 0)
    }

    /// Writes any other file of a model, such as its configuration, as safely as a save writes the
    /// weights. Returns its size.
    pub fn write_file(&self, path: impl AsRef<Path>, mut content: impl Read) -> Result<u64> {
        let mut write = || {
            let mut sink = FileSink::create(path.as_ref(), self)?;
            let len = io::copy(&mut content, &mut sink)?;
            sink.publish().map(|()| len)
        };
        write().map_err(|error| Fault::from(error).in_file(&crate::display_name(&path)))
    }

    /// As [`Writer::append`].
    pub fn append(&self, path: impl AsRef<Path>) -> Result<Writer> {
        Existing::open(path.as_ref(), self)?.append(path.as_ref(), self)
    }

    /// Starts the file `output` as a copy of the `.zt` 1.1 or 1.2 file `input`, without the named
    /// tensors. The two may be one path. A tensor that is added under a removed name takes its place
    /// in the order.
    ///
    /// What is kept is copied as it is stored, with its compression and its checksums.
    pub fn rewrite(
        &self,
        input: impl AsRef<Path>,
        output: impl AsRef<Path>,
        without: &[&str],
    ) -> Result<Writer> {
        if input.as_ref() != output.as_ref() {
            refuse_unless_zt(output.as_ref())?;
        }
        Existing::open(input.as_ref(), self)?.rewrite(output.as_ref(), without, self)
    }

    /// As [`replace_tensor`](crate::replace_tensor).
    pub fn replace_tensor(&self, path: impl AsRef<Path>, name: &str, bytes: &[u8]) -> Result<()> {
        zt::replace(path.as_ref(), name, NewValues::Bytes(bytes), self)
    }

    /// As [`replace_tensor`](crate::replace_tensor), with the name and the values of `tensor`. They
    /// must have the stored type, and the stored shape or one dimension.
    pub fn replace_values(&self, path: impl AsRef<Path>, tensor: &NewTensor) -> Result<()> {
        zt::replace(path.as_ref(), tensor.name(), NewValues::Typed(tensor), self)
    }

    /// As [`Writer::new`].
    pub fn to_stream<W: Write>(&self, stream: W) -> Result<Writer<W>> {
        let out = BufWriter::with_capacity(STREAM_BUFFER_LEN, stream);
        Writer::start(STREAM_NAME.to_owned(), out, 0, self, |mut stream| {
            stream.flush()
        })
        .map_err(|fault| fault.in_file(STREAM_NAME))
    }

    pub(super) fn to_sink(&self, name: String, sink: FileSink, written: u64) -> Result<Writer> {
        // The sink has buffers of its own.
        let out = BufWriter::with_capacity(0, sink);
        Writer::start(name.clone(), out, written, self, FileSink::publish)
            .map_err(|fault| fault.in_file(&name))
    }
}
