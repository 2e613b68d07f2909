//! Tests of the `ztbench` binary, a module for each topic.

mod stored_runs;
