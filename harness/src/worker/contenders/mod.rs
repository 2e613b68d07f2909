//! One module for each library under test, and the `table` that gives them their names.

mod calls;
mod entry;
mod gguf;
#[cfg(feature = "hdf5")]
mod hdf5;
#[cfg(any(feature = "hdf5", feature = "zarr"))]
mod hierarchy;
mod mapped;
mod numpy;
mod onnx;
mod pickle;
mod raw;
mod safetensors;
mod saved;
mod table;
#[cfg(test)]
mod tests;
#[cfg(feature = "torch")]
mod torch;
#[cfg(feature = "hdf5")]
#[path = "../../../examples/tuning/hdf5.rs"]
mod tuned_hdf5;
#[path = "../../../examples/tuning/mod.rs"]
mod tuning;
mod types;
mod upstream_v1;
mod upstream_v2;
mod version;
#[cfg(feature = "zarr")]
mod zarr;
mod ztensor;

use std::path::Path;

use anyhow::Result;

use crate::model::{Cache, Scenario, SpooledTensor};
use crate::protocol::{Contender, Measurement, Strategy};
use crate::worker::{Call, Task, Timer, Work};

pub(crate) use entry::Entry;
pub(crate) use table::{describe, find};
pub(crate) use ztbench_worker::Unsupported;

pub(crate) const OWNED_STRATEGY: &str = "owned";
const VIEW_STRATEGY: &str = "view";

/// Adapts one library. Each method does what stays outside the timer, without touching the file
/// under test, and returns the part that is timed.
pub(crate) trait Library {
    fn prepare_write<'a>(&'a self, task: &'a Task) -> Result<Write<'a>>;

    /// Called only for scenarios that the table lists for the contender.
    fn prepare_read<'a>(&'a self, task: &'a Task) -> Result<Read<'a>>;

    /// The line of code that does `work` as it is timed.
    fn call(&self, work: Work, task: &Task) -> Call;

    /// What the library is told to open, of a model as it is.
    fn opened_files<'a>(&self, task: &'a Task) -> Vec<&'a Path> {
        task.files().collect()
    }

    /// The names of the real types that it writes and reads.
    fn real_types(&self) -> Vec<&'static str> {
        Vec::new()
    }

    /// Its several ways to do the same work, the one that usually wins first.
    fn strategies(&self) -> Vec<Strategy> {
        Vec::new()
    }

    /// Whether its owned loads follow [`Task::cast`].
    fn casts(&self) -> bool {
        false
    }

    /// Whether it reads every kind of URL that `remote` does.
    fn takes_urls(&self) -> bool {
        false
    }

    /// Adds to what the table tells the runner.
    fn describe(&self, _: &mut Contender) {}
}

/// Writes without syncing, and may give a note for the row. It only borrows the tensors that it
/// has captured, so that they are freed after the timer.
pub(crate) type Write<'a> = Box<dyn FnMut() -> Result<Option<String>> + 'a>;
pub(crate) type Read<'a> = Box<dyn FnOnce(Timer) -> Result<Measurement> + 'a>;

/// A strategy for `scenarios`, or without any for a write, in these cache states, or without any
/// in all.
fn strategy(name: &str, scenarios: &[Scenario], caches: &[Cache]) -> Vec<Strategy> {
    let tasks = match scenarios {
        [] => vec!["write".to_owned()],
        _ => scenarios.iter().map(ToString::to_string).collect(),
    };
    let one = |cache| Strategy {
        name: name.to_owned(),
        tasks: tasks.clone(),
        cache,
        slow_storage: false,
    };
    match caches {
        [] => vec![one(None)],
        _ => caches.iter().copied().map(Some).map(one).collect(),
    }
}

/// The strategies for `fastest` of a library whose owned reads can beat its views in `caches`.
fn view_then_owned(caches: &[Cache]) -> Vec<Strategy> {
    let each =
        [VIEW_STRATEGY, OWNED_STRATEGY].map(|name| strategy(name, &[Scenario::Fastest], caches));
    each.concat()
}

/// Refuses `tensor` for this `reason` unless it is `acceptable`.
fn require(acceptable: bool, tensor: &SpooledTensor, reason: &str) -> Result<()> {
    let refusal = || Unsupported(format!("{reason} (tensor {:?})", tensor.name));
    Ok(acceptable.then_some(()).ok_or_else(refusal)?)
}
