//! The benchmark harness: typed cells, one sampling loop, and samples as the only truth.
//!
//! ```text
//! flags, scenario file → plan → measure ⇄ workers → store → analysis → render
//! ```
//!
//! This library exists for the `ztbench` binary, its tests and its benches. The supported
//! interfaces are the command line, scenario files, the worker protocol and the result files.

// The worker offers every contender the same tools, and a build without some leaves some unused.
#![cfg_attr(not(all(feature = "hdf5", feature = "zarr")), allow(dead_code))]

#[cfg(not(unix))]
compile_error!("ztbench needs a Unix system; on Windows, build only `-p ztensor -p ztensor-cli`");

pub mod analysis;
pub mod cli;
pub mod client;
pub mod dataset;
pub mod measure;
pub mod model;
pub mod mount;
pub mod peers;
pub mod plan;
pub mod platform;
pub mod protocol;
pub mod publish;
pub mod remote;
pub mod render;
pub mod stats;
pub mod store;
pub mod text;
pub mod user_cache;
pub mod worker;
