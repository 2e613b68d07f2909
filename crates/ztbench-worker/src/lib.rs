//! Enters a Rust loader in `ztbench`'s races. It is timed, touched, counted and verified by the
//! same code as the built-in contenders.
//!
//! ```no_run
//! use ztbench_worker::{Loader, Result, Tensor};
//!
//! fn main() -> Result<()> {
//!     Loader::reading("safetensors").serve(|path, timer| {
//!         let bytes = std::fs::read(path)?;
//!         let file = safetensors::SafeTensors::deserialize(&bytes)?;
//!         let tensors = file.iter().map(|(name, it)| Tensor::new(name, it.dtype(), it.shape(), it.data()));
//!         Ok(timer.deliver(tensors))
//!     })
//! }
//! ```
//!
//! Build it with `--release`, and race it with `ztbench run --loader target/release/NAME`.
//!
//! [`Loader`] covers whole loads. A worker with several contenders or scenarios, such as
//! `ztbench`'s own, calls [`serve`] with its own type of job.

mod loader;
pub mod protocol;
mod server;
mod timer;
mod touch;
pub mod usage;

pub use anyhow::Result;
pub use loader::{Loader, Tensor, writer_of};
pub use server::{Runner, Unsupported, catch_panic, serve};
pub use timer::{Delivered, Timer};
pub use touch::touch;
