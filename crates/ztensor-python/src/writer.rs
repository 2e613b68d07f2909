//! Writes a `.zt` file one tensor at a time, and edits one.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;
use pyo3::types::PyDict;
use ztensor::{Error, NewTensor, Progress, WriteOptions};

use crate::array::Memory;
use crate::error::ZTensorError;
use crate::interrupt::{self, UNKNOWN};
use crate::metadata;
use crate::new_tensor::{self, Entry, RawEntry};
use crate::process::ProcessLocal;

#[pyclass(frozen, module = "ztensor._native")]
pub(crate) struct Writer {
    name: String,
    progress: Progress,
    /// Empty once it is finished or discarded.
    writer: ProcessLocal<Mutex<Option<ztensor::Writer>>>,
}

#[pymethods]
impl Writer {
    #[new]
    fn new(py: Python, path: PathBuf, append: bool) -> PyResult<Self> {
        let (name, progress) = (ztensor::display_name(&path), Progress::new());
        let bytes = if append { UNKNOWN } else { 0 };
        let options = WriteOptions::new().progress(progress.clone());
        let writer = interrupt::run(py, &name, bytes, &progress, || match append {
            true => options.append(path),
            false => options.create(path),
        })?;
        Ok(Self {
            name,
            progress,
            writer: ProcessLocal::new(Mutex::new(Some(writer))),
        })
    }

    fn add(
        &self,
        py: Python,
        entry: RawEntry,
        compression: &Bound<PyAny>,
        checksum: Option<&str>,
    ) -> PyResult<()> {
        let compression = new_tensor::compression(compression)?;
        let checksum = checksum.map(new_tensor::checksum).transpose()?;
        let entry = Entry::new(entry, &self.name)?;
        self.run(py, entry.byte_len(), |writer| {
            let tensor = entry.tensor().compress(compression);
            let tensor = checksum.into_iter().fold(tensor, NewTensor::checksum);
            Some(writer.as_mut()?.add_tensor(&tensor))
        })
    }

    fn set_attributes(&self, py: Python, attributes: Bound<PyDict>) -> PyResult<()> {
        let attributes = metadata::from_dict(Some(&metadata::typed(&attributes)?), &self.name)?;
        self.run(py, 0, |writer| {
            Some(writer.as_mut()?.set_attributes(attributes))
        })
    }

    fn finish(&self, py: Python) -> PyResult<u64> {
        let bytes = self.progress.total();
        self.run(py, bytes, |writer| Some(writer.take()?.finish()))
    }

    fn discard(&self, py: Python) {
        if let Some(writer) = self.writer.get() {
            py.detach(|| drop(writer.lock().unwrap_or_else(PoisonError::into_inner).take()));
        }
    }
}

impl Writer {
    /// `work` gives `None` if it finds no writer.
    fn run<T: Send>(
        &self,
        py: Python,
        bytes: u64,
        work: impl FnOnce(&mut Option<ztensor::Writer>) -> Option<ztensor::Result<T>> + Send,
    ) -> PyResult<T> {
        let name = &self.name;
        let writer = self.writer.get().ok_or_else(|| {
            ZTensorError::new_err(format!("{name}: a writer cannot be used after a fork"))
        })?;
        let refuse = |state| Error::InvalidArgument(format!("{name}: the writer is {state}"));
        interrupt::run(py, name, bytes, &self.progress, || {
            if self.progress.is_cancelled() {
                return Err(refuse("interrupted, and has left the file as it was"));
            }
            let outcome = work(&mut writer.lock().unwrap_or_else(PoisonError::into_inner));
            outcome.unwrap_or_else(|| Err(refuse("already finished")))
        })
    }
}

#[pyfunction]
pub(crate) fn remove_tensors(
    py: Python,
    input: PathBuf,
    output: PathBuf,
    names: Vec<String>,
) -> PyResult<()> {
    let names = Vec::from_iter(names.iter().map(String::as_str));
    edit(py, &ztensor::display_name(&input), |options| {
        options.rewrite(&input, output, &names)?.finish().map(drop)
    })
}

#[pyfunction]
pub(crate) fn replace_values(py: Python, path: PathBuf, entry: RawEntry) -> PyResult<()> {
    let file = ztensor::display_name(&path);
    let entry = Entry::new(entry, &file)?;
    edit(py, &file, |options| {
        options.replace_values(&path, &entry.tensor())
    })
}

#[pyfunction]
pub(crate) fn replace_tensor(py: Python, path: PathBuf, name: &str, data: Memory) -> PyResult<()> {
    edit(py, &ztensor::display_name(&path), |options| {
        options.replace_tensor(&path, name, data.bytes())
    })
}

fn edit(
    py: Python,
    file: &str,
    change: impl FnOnce(WriteOptions) -> ztensor::Result<()> + Send,
) -> PyResult<()> {
    let progress = Progress::new();
    let options = WriteOptions::new().progress(progress.clone());
    interrupt::run(py, file, UNKNOWN, &progress, || change(options))
}
