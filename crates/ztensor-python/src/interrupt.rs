//! Runs the library's calls without the GIL, and stops them on Ctrl-C.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{panic, thread};

use pyo3::prelude::*;
use ztensor::Progress;

use crate::error::exception;

pub(crate) const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);
/// Less work than this is over before a signal matters, and would not repay a thread.
const LONG_WORK: u64 = 16 << 20;
/// For work whose length is not known.
pub(crate) const UNKNOWN: u64 = u64::MAX;

/// Does `work`, which moves about `bytes` of `file` and reports to `progress`.
///
/// Python runs signal handlers only on its main thread, and only when asked. So long work gets a
/// thread of its own, while this one asks. If a handler raises, the work is cancelled.
pub(crate) fn run<T: Send>(
    py: Python,
    file: &str,
    bytes: u64,
    progress: &Progress,
    work: impl FnOnce() -> ztensor::Result<T> + Send,
) -> PyResult<T> {
    let outcome = match bytes < LONG_WORK {
        true => py.detach(work),
        false => py.detach(|| watch(progress, work))?,
    };
    outcome.map_err(|error| exception(py, error, file))
}

fn watch<T: Send>(progress: &Progress, work: impl FnOnce() -> T + Send) -> PyResult<T> {
    thread::scope(|scope| {
        let (running, ended) = mpsc::channel::<()>();
        let worker = thread::Builder::new().spawn_scoped(scope, move || {
            let _running = running;
            work()
        })?;
        while ended.recv_timeout(SIGNAL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            // There is no interpreter to ask once it has begun to shut down.
            if let Some(Err(signal)) = Python::try_attach(|py| py.check_signals()) {
                progress.cancel();
                return Err(signal);
            }
        }
        Ok(worker.join().unwrap_or_else(|it| panic::resume_unwind(it)))
    })
}
