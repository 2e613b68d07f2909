//! Every model is opened here, wherever it lies.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;
use ztensor::{ElementType, IoMode, Progress, ReadOptions, Reader, Source, SourceFile};

use crate::error::InvalidArgumentError;
use crate::interrupt;

const BYTES_NAME: &str = "<bytes>";

/// Holds only the counts. Each opening reads the environment anew.
#[cfg(feature = "remote")]
static CLIENT: std::sync::LazyLock<ztensor_remote::Client> =
    std::sync::LazyLock::new(Default::default);

/// A file's content, or the path or the URL of a file, a shard index or a folder.
pub(crate) enum Location {
    Bytes(PyBackedBytes),
    Path(PathBuf),
}

impl FromPyObject<'_, '_> for Location {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        match object.cast::<PyBytes>() {
            Ok(bytes) => Ok(Self::Bytes(bytes.to_owned().into())),
            Err(_) => object.extract().map(Self::Path),
        }
    }
}

impl Location {
    /// About how many bytes opening it may have to get through, as it does of a compressed file.
    fn work(&self) -> u64 {
        let has_short_header =
            |path: &Path| (path.extension()).is_some_and(|it| it == "safetensors" || it == "zt");
        match self {
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::Path(path) if ztensor::is_url(path) => interrupt::UNKNOWN,
            Self::Path(path) if has_short_header(path) => 0,
            Self::Path(path) => {
                // An index is short, and names any number of files.
                let is_index = path.extension().is_some_and(|it| it == "json");
                let file = path.metadata().ok().filter(|it| it.is_file() && !is_index);
                file.map_or(interrupt::UNKNOWN, |it| it.len())
            }
        }
    }
}

pub(crate) struct Model {
    pub(crate) reader: Reader,
    /// What messages call it.
    pub(crate) name: String,
    /// Whether even a small read may take long, so that it has to watch for Ctrl-C.
    pub(crate) has_latency: bool,
}

pub(crate) fn open(
    py: Python,
    location: Location,
    read_ahead: bool,
    io_mode: &str,
    select: &str,
    cast: Option<&str>,
) -> PyResult<Model> {
    let name = match &location {
        Location::Bytes(_) => BYTES_NAME.to_owned(),
        Location::Path(path) => ztensor::display_name(path),
    };
    let io_mode = match io_mode {
        "auto" => IoMode::Auto,
        "buffered" => IoMode::Buffered,
        "direct" => IoMode::Direct,
        other => {
            return Err(InvalidArgumentError::new_err(format!(
                "{name}: an io_mode is 'auto', 'buffered' or 'direct', not '{other}'"
            )));
        }
    };
    let is_in_memory = matches!(location, Location::Bytes(_));
    let progress = Progress::new();
    let mut options = ReadOptions::new()
        .read_ahead(read_ahead)
        .io_mode(io_mode)
        .select(select)
        .progress(progress.clone());
    if let Some(cast) = cast {
        let dtype = ElementType::from_name(cast).filter(|it| it.logical().is_none());
        options = options.cast(dtype.map(ElementType::dtype).ok_or_else(|| {
            InvalidArgumentError::new_err(format!(
                "{name}: tensors can be cast to f64, f32, f16 or bf16, but not to {cast}"
            ))
        })?);
    }
    // With the GIL, so that no fork finds it half made.
    #[cfg(feature = "remote")]
    std::sync::LazyLock::force(&CLIENT);
    let reader = interrupt::run(py, &name, location.work(), &progress, || match location {
        Location::Bytes(bytes) => options.open_source(Arc::new(InMemory(bytes.into())), BYTES_NAME),
        #[cfg(feature = "remote")]
        Location::Path(path) if ztensor::is_url(&path) => {
            let client = CLIENT.clone().with_env().cancelled_by(progress.clone());
            client.open(path, &options)
        }
        Location::Path(path) => options.open(path),
    })?;
    Ok(Model {
        has_latency: !is_in_memory && !reader.is_local(),
        reader,
        name,
    })
}

/// What messages may call a path or a URL.
#[pyfunction]
pub(crate) fn display_name(path: PathBuf) -> String {
    ztensor::display_name(path)
}

/// The requests that this process has made, and the bytes of their replies.
#[pyfunction]
pub(crate) fn traffic() -> (u64, u64) {
    #[cfg(feature = "remote")]
    return (CLIENT.traffic().requests, CLIENT.traffic().bytes);
    #[cfg(not(feature = "remote"))]
    (0, 0)
}

#[pyfunction]
pub(crate) fn is_url(path: PathBuf) -> bool {
    ztensor::is_url(path)
}

/// The start of any file at a URL, such as a model's settings.
#[pyfunction]
#[cfg_attr(not(feature = "remote"), allow(unused_variables))]
pub(crate) fn fetch(py: Python, url: &str, max_len: u64) -> PyResult<Vec<u8>> {
    let (name, progress) = (ztensor::display_name(url), Progress::new());
    #[cfg(feature = "remote")]
    let client = CLIENT.clone().with_env().cancelled_by(progress.clone());
    interrupt::run(py, &name, interrupt::UNKNOWN, &progress, || {
        #[cfg(feature = "remote")]
        {
            let named = |error: io::Error| io::Error::new(error.kind(), format!("{name}: {error}"));
            let mut content = Vec::new();
            if let Some(path) = client.local_path(url.as_ref())? {
                let file = std::fs::File::open(path).map_err(named)?;
                io::Read::read_to_end(&mut io::Read::take(file, max_len), &mut content)?;
                return Ok(content);
            }
            let location = client.locate(url)?;
            let file = location.source().open(location.name()).map_err(named)?;
            content.resize(file.size().min(max_len) as usize, 0);
            if !content.is_empty() {
                file.read_at(0, &mut content).map_err(named)?;
            }
            Ok(content)
        }
        #[cfg(not(feature = "remote"))]
        Err(ztensor::Error::Unsupported(format!(
            "{name}: only a build with the feature `remote` reads URLs"
        )))
    })
}

/// A source of one file.
#[derive(Clone)]
struct InMemory(Arc<PyBackedBytes>);

impl AsRef<[u8]> for InMemory {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Source for InMemory {
    fn open(&self, name: &str) -> io::Result<Box<dyn SourceFile>> {
        match name {
            BYTES_NAME => Ok(Box::new(self.clone())),
            _ => Err(io::ErrorKind::NotFound.into()),
        }
    }
}
