//! How a model is opened and read.

use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::{Arc, Mutex};

use crate::catalog::Builder;
use crate::engine::Settings;
use crate::fault::Fault;
use crate::source::{Files, display_name, is_url, path_below};
use crate::{Error, FileFormat, IoMode, Limits, Progress, Reader, Result, Source, formats};

/// Settings for a [`Reader`]. Every combination gives the same bytes.
///
/// ```no_run
/// use ztensor::{IoMode, ReadOptions};
///
/// let reader = ReadOptions::new().threads(4).io_mode(IoMode::Buffered).open("model.gguf")?;
/// # Ok::<(), ztensor::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ReadOptions {
    settings: Settings,
    limits: Limits,
    select: String,
}

impl ReadOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The most threads that one call reads or decodes on. With 0, the default, that is one for each
    /// core, and at least 16 while waiting on a disk. A [`Source`] with latency states its own
    /// number. A cold load through the page cache adds half as many again, which only wait.
    pub fn threads(mut self, threads: usize) -> Self {
        self.settings.threads = (threads > 0).then_some(threads);
        self
    }

    /// Whether reads use the page cache.
    pub fn io_mode(mut self, io_mode: IoMode) -> Self {
        self.settings.io_mode = io_mode;
        self
    }

    /// Whether loaded tensors lie in huge pages where the system has them. On by default.
    pub fn huge_pages(mut self, huge_pages: bool) -> Self {
        self.settings.huge_pages = huge_pages;
        self
    }

    /// Whether byte planes are merged with vector instructions beyond the build's baseline, where
    /// the CPU has them. On by default.
    pub fn simd(mut self, simd: bool) -> Self {
        self.settings.simd = simd;
        self
    }

    /// Whether owned reads check stored checksums. On by default.
    pub fn verify_checksums(mut self, verify: bool) -> Self {
        self.settings.verify = verify;
        self
    }

    /// What a file may ask for.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Opens only the tensors under this key, and without it in their names: with `"state_dict"`,
    /// `state_dict.fc.bias` is `fc.bias`. A key with no tensor under it is an error.
    pub fn select(mut self, key: impl Into<String>) -> Self {
        self.select = key.into();
        self
    }

    /// Reports the opening, and every read after it, to `progress`, which can also cancel them.
    pub fn progress(mut self, progress: Progress) -> Self {
        self.settings.progress = progress;
        self
    }

    /// As [`Reader::open`].
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Reader> {
        let path = path.as_ref();
        if is_url(path) && !path.exists() {
            return Err(Error::Unsupported(format!(
                "{}: this is a URL, which only `ztensor_remote` opens, or a program that was built \
                 with its feature `remote`",
                display_name(path)
            )));
        }
        self.open_path(None, path)
    }

    /// Opens a file, a shard index or a model's folder within `source`. The empty name is the
    /// source's own folder. Such a reader has no views.
    pub fn open_source(&self, source: Arc<dyn Source>, name: &str) -> Result<Reader> {
        if path_below(Path::new(""), name).is_err() {
            return Err(Error::InvalidArgument(format!(
                "{name:?} is not a name within the source"
            )));
        }
        self.open_path(Some(source), Path::new(name))
    }

    /// As [`Reader::new`].
    pub fn open_stream<R: Read + Seek>(&self, mut stream: R) -> Result<Reader<R>> {
        let mut builder = self.builder(None);
        let len = stream
            .seek(SeekFrom::End(0))
            .map_err(|error| Fault::from(error).in_file(&builder.files.name(0)))?;
        let stream = Mutex::new(stream);
        let input = builder.files.adopt_stream(&stream, len);
        let format = formats::parse_file(&input, &mut builder);
        drop(input);
        let format = self.narrow(format, &mut builder);
        Reader::assemble(builder, format, Some(stream), self.settings.clone())
    }

    fn open_path(&self, source: Option<Arc<dyn Source>>, path: &Path) -> Result<Reader> {
        let mut builder = self.builder(source);
        let format = formats::parse_path(path, &mut builder);
        let format = self.narrow(format, &mut builder);
        Reader::assemble(builder, format, None, self.settings.clone())
    }

    fn narrow(&self, format: Result<FileFormat>, builder: &mut Builder) -> Result<FileFormat> {
        let format = format?;
        let selected = (builder.finish_state()).and_then(|()| builder.select(&self.select));
        selected.map_err(|fault| fault.in_file(&builder.files.name(0)))?;
        Ok(format)
    }

    fn builder(&self, source: Option<Arc<dyn Source>>) -> Builder {
        let mut builder = Builder::new(self.limits);
        builder.files = Files::new(source, self.settings.progress.clone());
        builder
    }
}
