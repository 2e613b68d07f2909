//! One file for each library under test, and the `table` that gives them their names.

mod entry;
mod gguf;
#[cfg(feature = "hdf5")]
mod hdf5;
#[cfg(any(feature = "hdf5", feature = "zarr"))]
mod hierarchy;
mod numpy;
mod onnx;
mod pickle;
mod raw;
mod safetensors;
mod slices;
mod table;
#[cfg(test)]
mod tests;
#[cfg(feature = "torch")]
mod torch;
mod types;
mod upstream_v1;
mod upstream_v2;
mod version;
#[cfg(feature = "zarr")]
mod zarr;
mod ztensor;

use std::fmt;

use anyhow::Result;

use crate::model::SpooledTensor;
use crate::protocol::{Contender, Measurement};
use crate::worker::{Task, Timer};

pub(crate) use entry::{Entry, OWNED_STRATEGY};
pub(crate) use table::{describe, find};

/// Adapts one library. Each method does what stays outside the timer, without touching the file
/// under test, and returns the part that is timed.
pub(crate) trait Library {
    fn prepare_write<'a>(&'a self, task: &'a Task) -> Result<Write<'a>>;

    /// Called only for scenarios that the table lists for the contender.
    fn prepare_read<'a>(&'a self, task: &'a Task) -> Result<Read<'a>>;

    /// Adds to what the table tells the runner.
    fn describe(&self, _: &mut Contender) {}
}

/// Writes without syncing, and may give a note for the row. It only borrows the tensors that it
/// has captured, so that they are freed after the timer.
pub(crate) type Write<'a> = Box<dyn FnMut() -> Result<Option<String>> + 'a>;
pub(crate) type Read<'a> = Box<dyn FnOnce(Timer) -> Result<Measurement> + 'a>;

/// The error for what a library cannot do anywhere. It makes the row `unsupported`.
#[derive(Debug)]
pub(crate) struct Unsupported(pub String);

impl fmt::Display for Unsupported {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Unsupported {}

/// Refuses `tensor` for this `reason` unless it is `acceptable`.
fn require(acceptable: bool, tensor: &SpooledTensor, reason: &str) -> Result<()> {
    let refusal = || Unsupported(format!("{reason} (tensor {:?})", tensor.name));
    Ok(acceptable.then_some(()).ok_or_else(refusal)?)
}
