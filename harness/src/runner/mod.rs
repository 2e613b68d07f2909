//! Spawns workers, sets the cache state, checks digests and records samples.
//!
//! It imports no contender: all that it knows of them comes from their workers' descriptions.
//!
//! ```text
//! sweep (datasets) → wave (rounds) → sampler (one sample) → process (one worker)
//! ```

mod cache;
pub mod interrupt;
mod kept;
mod ledger;
mod miss;
mod process;
mod progress;
mod sampler;
mod scratch;
mod store;
mod strategy;
mod sweep;
mod verify;
mod wave;
mod workload;

pub use kept::{KEPT_FOLDER, slug};
pub use miss::Miss;
pub use process::WorkerCommand;
pub use progress::rough_time;
pub use sampler::{Expected, Loaded, Sampler, Written};
pub use scratch::Scratch;
pub use store::Store;
pub use strategy::quickest;
pub use sweep::{Options, run, wave_size};
pub use workload::Workload;
