//! How a model is opened and read.

use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::{Arc, Mutex};

use crate::catalog::Builder;
use crate::codec::Cast;
use crate::engine::Settings;
use crate::fault::Fault;
use crate::source::{Files, display_name, is_url, path_below};
use crate::{DType, Error, FileFormat, IoMode, Limits, Progress, Reader, Result, Source, formats};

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
    cast: Option<DType>,
    admits_one_rank: bool,
}

impl ReadOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The most threads that one call reads or decodes on. With 0, the default, that is one for each
    /// core, and at least 16 while waiting on a disk. A [`Source`] with latency states its own
    /// number.
    pub fn threads(mut self, threads: usize) -> Self {
        self.settings.threads = (threads > 0).then_some(threads);
        self
    }

    /// Whether reads use the page cache.
    pub fn io_mode(mut self, io_mode: IoMode) -> Self {
        self.settings.io_mode = io_mode;
        self
    }

    /// Whether loaded tensors lie in huge pages, where those are quick to get. On by default.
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

    /// Whether a series of calls for one tensor each, from storage that has to be waited for, reads
    /// the following tensors ahead. On by default.
    pub fn read_ahead(mut self, read_ahead: bool) -> Self {
        self.settings.read_ahead = read_ahead;
        self
    }

    /// Gives all `f64`, `f32`, `f16` and `bf16` tensors in this type, which must be one of those.
    ///
    /// The catalog lists them so, and reads convert them piece by piece, to the bits that torch's
    /// `.to` gives. Other tensors stay as they are. One that is converted has no view.
    pub fn cast(mut self, dtype: DType) -> Self {
        self.cast = Some(dtype);
        self
    }

    /// Whether a read fails if a [`cast`](Self::cast) makes a finite value infinite. Off by default.
    pub fn refuse_overflow(mut self, refuse: bool) -> Self {
        self.settings.refuse_overflow = refuse;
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

    /// Whether one rank's torch file of FSDP, ZeRO or Megatron opens, as for checking its CRCs. What
    /// it gives is then not the model. Off by default.
    pub fn admit_one_rank(mut self, admit: bool) -> Self {
        self.admits_one_rank = admit;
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
        match self.cast {
            Some(dtype) if Cast::supports(dtype) => builder.catalog.cast(dtype),
            Some(dtype) => {
                return Err(Error::InvalidArgument(format!(
                    "{}: tensors can be cast to f64, f32, f16 or bf16, but not to {dtype}",
                    builder.files.name(0)
                )));
            }
            None => {}
        }
        Ok(format)
    }

    fn builder(&self, source: Option<Arc<dyn Source>>) -> Builder {
        let mut builder = Builder::new(self.limits);
        builder.admits_one_rank = self.admits_one_rank;
        builder.files = Files::new(source, self.settings.progress.clone());
        builder
    }
}
