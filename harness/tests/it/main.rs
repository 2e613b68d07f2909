//! Tests of the `ztbench` binary, a module for each topic.

mod as_is;
mod compatibility;
mod layers;
mod method;
mod recovery;
mod regress;
mod sampling;
mod scripted;
mod stored_runs;
