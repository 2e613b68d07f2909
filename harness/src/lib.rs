//! The benchmark harness: stages joined by files.
//!
//! ```text
//! scenario file → plan → runner ⇄ workers → samples.csv → summary → charts, report, verdicts
//! ```
//!
//! This library exists for the `ztbench` binary, its tests and its benches. The supported
//! interfaces are the command line, scenario files, the worker protocol and the result files.

// The worker offers every contender the same tools, and a build without some leaves some unused.
#![cfg_attr(not(all(feature = "hdf5", feature = "zarr")), allow(dead_code))]

pub mod cli;
pub mod dataset;
pub mod model;
pub mod peers;
pub mod plan;
pub mod platform;
pub mod protocol;
pub mod publish;
pub mod regress;
pub mod report;
pub mod results;
pub mod runner;
pub mod stats;
pub mod text;
pub mod user_cache;
pub mod worker;
