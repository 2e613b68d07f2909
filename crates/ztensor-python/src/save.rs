//! Saves a whole model in one call.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyString};
use ztensor::{Checkpoint, FileFormat, Progress, SaveOptions, WriteOptions};

use crate::error::{InvalidArgumentError, ZTensorError, exception};
use crate::interrupt;
use crate::metadata::{self, ModelMetadata};
use crate::new_bytes::NewBytes;
use crate::new_tensor::{self, Entry, RawEntry};
use crate::process::ProcessLocal;

const FORMATS: [FileFormat; 4] = [
    FileFormat::Zt,
    FileFormat::SafeTensors,
    FileFormat::Gguf,
    FileFormat::Npz,
];

/// `_saving.SaveOptions`, with every key.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Choices<'py> {
    compression: Bound<'py, PyAny>,
    checksum: Option<String>,
    format: Option<String>,
    max_shard_size: Option<u64>,
    sync: bool,
}

/// A model and how it is to be written. Each way to write it also gives the library's warnings.
#[pyclass(frozen, module = "ztensor._native")]
pub(crate) struct Save {
    /// What messages call the destination.
    name: String,
    entries: Vec<Entry>,
    metadata: ModelMetadata,
    options: SaveOptions,
    progress: Progress,
}

#[pymethods]
impl Save {
    #[new]
    fn new(
        name: String,
        entries: Vec<RawEntry>,
        attributes: Option<Bound<PyDict>>,
        choices: Choices,
    ) -> PyResult<Self> {
        let progress = Progress::new();
        let write = WriteOptions::new().sync(choices.sync);
        let mut values = attributes.iter().flat_map(|it| it.values());
        // Metadata that is not text is one more thing that only `.zt` has.
        let fallback = match values.all(|value| value.is_instance_of::<PyString>()) {
            true => FileFormat::SafeTensors,
            false => FileFormat::Zt,
        };
        let mut options = SaveOptions::new()
            .fallback_format(fallback)
            .compress(new_tensor::compression(&choices.compression)?)
            .write_options(write.progress(progress.clone()));
        if let Some(checksum) = choices.checksum {
            options = options.checksum(new_tensor::checksum(&checksum)?);
        }
        if let Some(wanted) = choices.format {
            let format = FORMATS.into_iter().find(|it| it.to_string() == wanted);
            options = options.format(format.ok_or_else(|| {
                InvalidArgumentError::new_err(format!(
                    "{name}: a format is 'zt', 'safetensors', 'gguf' or 'npz', not '{wanted}'"
                ))
            })?);
        }
        if let Some(bytes) = choices.max_shard_size {
            options = (options.max_shard_size(bytes)).fallback_format(FileFormat::SafeTensors);
        }
        let attributes = attributes.map(|given| match options.format_for(&name) {
            FileFormat::Zt | FileFormat::Gguf => metadata::typed(&given),
            _ => Ok(given),
        });
        let attributes = attributes.transpose()?;
        let entries = entries.into_iter().map(|raw| Entry::new(raw, &name));
        Ok(Self {
            entries: entries.collect::<PyResult<_>>()?,
            metadata: ModelMetadata::new(attributes.as_ref(), &name)?,
            name,
            options,
            progress,
        })
    }

    fn to_file(&self, py: Python, path: PathBuf) -> PyResult<Vec<String>> {
        Ok(self
            .run(py, |model| self.options.save(model, path))?
            .warnings)
    }

    fn to_bytes(&self, py: Python) -> PyResult<(Py<PyBytes>, Vec<String>)> {
        let (mut sized, mut grown) = (None, Growing(Vec::new()));
        let saved = self.run(py, |model| {
            self.options.save_sized(model, |size| match size {
                Some(len) => {
                    let bytes = new_tensor::attached(|py| NewBytes::new(py, len))?;
                    Ok(sized.insert(bytes) as &mut dyn Write)
                }
                None => Ok(&mut grown),
            })
        })?;
        let copied = || {
            let mut bytes = NewBytes::new(py, saved.bytes)?;
            py.detach(|| bytes.write_all(&grown.0))?;
            PyResult::Ok(bytes)
        };
        Ok((sized.map_or_else(copied, Ok)?.finish(), saved.warnings))
    }

    fn in_background(&self, py: Python, path: PathBuf) -> PyResult<BackgroundSave> {
        let saving = self.run(py, |model| self.options.save_in_background(model, path))?;
        Ok(BackgroundSave {
            name: self.name.clone(),
            saving: ProcessLocal::new(Mutex::new(Some(saving))),
        })
    }
}

impl Save {
    fn run<T: Send>(
        &self,
        py: Python,
        save: impl FnOnce(&Checkpoint) -> ztensor::Result<T> + Send,
    ) -> PyResult<T> {
        let lens = self.entries.iter().map(Entry::byte_len);
        let bytes = lens.fold(0, u64::saturating_add);
        interrupt::run(py, &self.name, bytes, &self.progress, || {
            let mut model = Checkpoint::from_iter(self.entries.iter().map(Entry::tensor));
            self.metadata.apply_to(&mut model);
            save(&model)
        })
    }
}

/// A `Vec` for which running out of memory is an error, and not the end of the interpreter.
struct Growing(Vec<u8>);

impl Write for Growing {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.try_reserve(bytes.len())?;
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[pyclass(frozen, module = "ztensor._native")]
pub(crate) struct BackgroundSave {
    name: String,
    saving: ProcessLocal<Mutex<Option<ztensor::BackgroundSave>>>,
}

#[pymethods]
impl BackgroundSave {
    fn wait(&self, py: Python) -> PyResult<Vec<String>> {
        let saving = self.saving.get();
        let saving = saving.and_then(|it| it.lock().unwrap_or_else(PoisonError::into_inner).take());
        let saving = saving.ok_or_else(|| ZTensorError::new_err("there is no save to wait for"))?;
        let saved = py.detach(|| saving.wait());
        Ok(saved
            .map_err(|error| exception(py, error, &self.name))?
            .warnings)
    }
}

#[pyfunction]
pub(crate) fn release_snapshot_memory(py: Python) {
    py.detach(ztensor::release_snapshot_memory);
}
