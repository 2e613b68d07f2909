//! Tests of the `ztbench` binary, a module for each topic.

mod regress;
mod stored_runs;
