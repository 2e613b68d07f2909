//! Tests of the `ztbench` binary, a module for each topic.

mod as_is;
mod compatibility;
#[cfg(target_os = "linux")]
mod conditions;
mod layers;
mod method;
mod recovery;
mod regress;
#[cfg(feature = "remote")]
mod remote;
mod revisions;
mod sampling;
mod scripted;
#[cfg(feature = "remote")]
#[path = "../../../crates/ztensor-remote/tests/it/server.rs"]
mod server;
mod stored_runs;
