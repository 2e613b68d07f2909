//! Tests of the `ztbench` binary, a module for each topic.

mod compatibility;
mod method;
mod recovery;
mod regress;
mod scripted;
mod stored_runs;
