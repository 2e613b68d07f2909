//! Ctrl-C. The handler only sets a flag, so that everything unwinds and cleans up as usual.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use super::Miss;

static REQUESTED: AtomicBool = AtomicBool::new(false);

/// From now on Ctrl-C, or a request to terminate, makes waits end with [`Miss::Interrupted`].
pub fn install() {
    // Without a handler the signal kills us, and the next run cleans up.
    ctrlc::set_handler(|| REQUESTED.store(true, Ordering::Relaxed)).ok();
}

pub fn check() -> Result<(), Miss> {
    if REQUESTED.load(Ordering::Relaxed) {
        return Err(Miss::Interrupted);
    }
    Ok(())
}

/// Like `recv_timeout`, but it also ends on an interruption.
pub(super) fn receive<T>(
    receiver: &Receiver<T>,
    limit: Duration,
) -> Result<Result<T, RecvTimeoutError>, Miss> {
    let start = Instant::now();
    loop {
        check()?;
        match receiver.recv_timeout(Duration::from_millis(100)) {
            Err(RecvTimeoutError::Timeout) if start.elapsed() < limit => {}
            outcome => return Ok(outcome),
        }
    }
}

/// Runs long work on its own thread, and abandons it on an interruption.
pub fn unless_interrupted<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Miss> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || sender.send(work()).ok());
    receive(&receiver, Duration::MAX)?.map_err(|_| Miss::Failed("ztbench panicked".into()))
}
