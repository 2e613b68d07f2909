//! The library's errors as Python's exceptions.

use std::io::{self, ErrorKind};

use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;
use ztensor::Error;

pyo3::import_exception!(ztensor._errors, ZTensorError);
pyo3::import_exception!(ztensor._errors, InvalidArgumentError);
pyo3::import_exception!(ztensor._errors, TensorNotFoundError);

/// `file` is for the one error that does not name its own.
pub(crate) fn exception(py: Python, error: Error, file: &str) -> PyErr {
    match error {
        Error::Io(error) => os_error(py, error),
        Error::ObjectNotFound(_) => TensorNotFoundError::new_err(format!("{file}: {error}")),
        Error::InvalidArgument(message) => InvalidArgumentError::new_err(message),
        _ => ZTensorError::new_err(error.to_string()),
    }
}

/// The library keeps an error's kind when it adds the file's name, and programs test `errno`.
fn os_error(py: Python, error: io::Error) -> PyErr {
    let code = match error.kind() {
        // What Python code raised while it supplied a tensor goes back as it is.
        _ if error.get_ref().is_some_and(|inner| inner.is::<PyErr>()) => return error.into(),
        ErrorKind::NotFound => "ENOENT",
        ErrorKind::PermissionDenied => "EACCES",
        ErrorKind::IsADirectory => "EISDIR",
        ErrorKind::NotADirectory => "ENOTDIR",
        ErrorKind::StorageFull => "ENOSPC",
        ErrorKind::QuotaExceeded => "EDQUOT",
        ErrorKind::FileTooLarge => "EFBIG",
        ErrorKind::ReadOnlyFilesystem => "EROFS",
        _ => return error.into(),
    };
    match py.import("errno").and_then(|codes| codes.getattr(code)) {
        Ok(number) => PyOSError::new_err((number.unbind(), error.to_string())),
        Err(failure) => failure,
    }
}
