//! The Python contenders: their worker, which is embedded here, and the environment it runs in.

mod environment;
mod overlay;
pub mod package;
mod source;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;

pub use environment::install;
pub use overlay::Overlay;
pub use source::names;

use crate::user_cache;

/// Why a Python contender cannot run, when [`command`] finds no Python.
pub const NOT_INSTALLED: &str =
    "the Python contenders are not installed; add them with `ztbench peers install`";

/// The contenders of the scenario `startup`. They are no part of [`names`], and the worker
/// describes them only when asked.
pub const STARTUP: [&str; 4] = [
    "py_transformers",
    "py_transformers_prefetch",
    "py_transformers_zt",
    "py_transformers_runai",
];

/// The command line of the Python worker: in `python` if given, or else in the installed
/// environment. `None` if there is neither.
pub fn command(python: Option<&Path>) -> Result<Option<Vec<OsString>>> {
    let Some(python) = python.map(Path::to_owned).or_else(installed) else {
        return Ok(None);
    };
    Ok(Some(vec![python.into(), worker()?]))
}

/// The Python of the installed environment.
pub fn installed() -> Option<PathBuf> {
    environment::installed(&user_cache::folder()?)
}

/// The argument that makes Python run the worker.
pub fn worker() -> Result<OsString> {
    Ok(source::unpack(&user_cache::required()?)?.into())
}
