//! Opens tensor files over HTTP, in S3 and on the Hugging Face hub, as sources for [`ztensor`].
//!
//! ```no_run
//! let reader = ztensor_remote::open("hf://HuggingFaceTB/SmolLM2-135M-Instruct")?;
//! let tensors = reader.load_all()?;
//! # Ok::<(), ztensor::Error>(())
//! ```
//!
//! Every call blocks, and may come from any thread or from a forked process. The repository's
//! `docs/library/remote.md` is the manual.

#![deny(missing_docs)]

mod client;
mod failure;
mod files;
mod hub;
mod object;
mod s3;
mod settings;
mod transport;
mod untagged;
mod web;

use std::path::Path;

pub use client::{Client, Location};
pub use s3::Bucket;
pub use transport::Traffic;
use ztensor::{ReadOptions, Reader, Result};

/// Opens a URL or a local path, with the settings that the environment holds.
pub fn open(model: impl AsRef<Path>) -> Result<Reader> {
    Client::from_env().open(model, &ReadOptions::new())
}

/// Runs the manual's examples.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/library/remote.md")]
mod manual {}
