//! Fills the page cache with a model while the program imports its frameworks.

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{mem, thread};

use pyo3::prelude::*;
use ztensor::Error;

use crate::error::exception;
use crate::process::ProcessLocal;

const POLL_INTERVAL: Duration = Duration::from_millis(2);

/// Starts to read a model's files into the page cache, as far as they fit, and returns at once.
///
/// `path` is a file, a shard index, a model's folder, or the name of a model in the Hugging Face
/// cache. Call it before importing torch or transformers: whatever then loads the model finds it in
/// memory. It goes on if the result is dropped, and only `wait` raises its errors.
#[pyfunction]
pub(crate) fn prefetch(path: PathBuf) -> Prefetch {
    let name = ztensor::display_name(&path);
    #[cfg(feature = "remote")]
    let path = ztensor_remote::Client::from_env().on_disk(&path);
    #[cfg(not(feature = "remote"))]
    let path = Ok(path);
    let state = match path {
        Ok(path) => State::Running(ztensor::prefetch(path)),
        Err(error) => State::Ended(Err(error)),
    };
    let state = ProcessLocal::new(Mutex::new(state));
    Prefetch { name, state }
}

/// What `prefetch` has started. A forked child finds it ended.
#[pyclass(frozen, module = "ztensor")]
pub(crate) struct Prefetch {
    name: String,
    state: ProcessLocal<Mutex<State>>,
}

enum State {
    Running(ztensor::Prefetch),
    /// With its error, until `wait` has raised that.
    Ended(ztensor::Result<()>),
}

#[pymethods]
impl Prefetch {
    /// Waits for the end, or for `timeout` seconds, and tells whether it has ended.
    #[pyo3(signature = (timeout = None))]
    fn wait(&self, py: Python, timeout: Option<f64>) -> PyResult<bool> {
        let start = Instant::now();
        while !self.has_ended(py)? {
            if timeout.is_some_and(|seconds| start.elapsed().as_secs_f64() >= seconds) {
                return Ok(false);
            }
            py.detach(|| thread::sleep(POLL_INTERVAL));
            py.check_signals()?;
        }
        Ok(true)
    }

    /// Stops it. What it has read stays in the cache.
    fn cancel(&self) {
        if let Some(State::Running(prefetch)) = self.lock().as_deref() {
            prefetch.cancel();
        }
    }
}

impl Prefetch {
    fn lock(&self) -> Option<MutexGuard<'_, State>> {
        Some((self.state.get()?.lock()).unwrap_or_else(PoisonError::into_inner))
    }

    /// No Python code runs under the lock, since that could let in a thread that waits for it.
    fn has_ended(&self, py: Python) -> PyResult<bool> {
        let Some(mut state) = self.lock() else {
            return Ok(true);
        };
        if matches!(&*state, State::Running(prefetch) if !prefetch.is_finished()) {
            return Ok(false);
        }
        let ended = mem::replace(&mut *state, State::Ended(Ok(())));
        drop(state);
        let outcome = match ended {
            State::Running(prefetch) => prefetch.wait(),
            State::Ended(outcome) => outcome,
        };
        match outcome {
            Ok(()) | Err(Error::Cancelled) => Ok(true),
            Err(error) => Err(exception(py, error, &self.name)),
        }
    }
}
