//! Starting a worker, and talking to it.

mod command;
mod launcher;
mod pipes;
mod worker;

pub use command::{Description, WorkerCommand};
pub use launcher::Launcher;
pub use worker::{Limits, Worker};

use crate::model::SampleError;
use crate::platform::signals;

/// Every wait calls this, so that Ctrl-C ends it.
pub fn check_interrupt() -> Result<(), SampleError> {
    match signals::stop_requested() {
        true => Err(SampleError::Interrupted),
        false => Ok(()),
    }
}
