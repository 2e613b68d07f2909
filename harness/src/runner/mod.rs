//! Spawns workers, sets the cache state, checks digests and records samples.
//!
//! It imports no contender: all that it knows of them comes from their workers' descriptions.

mod cache;
pub mod interrupt;
mod miss;
mod process;
mod sampler;
mod scratch;
mod store;
mod verify;

pub use miss::Miss;
pub use process::WorkerCommand;
pub use sampler::{Expected, Loaded, Sampler, Written};
pub use scratch::Scratch;
pub use store::Store;
