//! Benchmark harness.

pub mod text;
