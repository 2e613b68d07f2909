//! Criterion benches of the library, beside other libraries where they do the same work.
//!
//! They run in one process with warm files, to show what a change to the code did. For figures
//! to compare formats by, run `ztbench`.

mod checksums;
mod codecs;
mod fixture;
mod open;
mod transfer;

use std::time::Duration;

use criterion::{BenchmarkGroup, Criterion, SamplingMode, measurement::WallTime};

fn main() {
    let mut criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(1))
        .configure_from_args();
    open::bench(&mut criterion);
    transfer::bench(&mut criterion);
    codecs::bench(&mut criterion);
    checksums::bench(&mut criterion);
    criterion.final_summary();
}

/// A group for iterations that take milliseconds, too long for criterion's growing samples.
fn group<'a>(criterion: &'a mut Criterion, name: &str) -> BenchmarkGroup<'a, WallTime> {
    let mut group = criterion.benchmark_group(name);
    group.sampling_mode(SamplingMode::Flat);
    group
}

/// `cargo test --benches` runs each bench once, unoptimised, so it gets a hundredth of the data.
fn scaled(amount: u64) -> u64 {
    match std::env::args().any(|argument| argument == "--bench") {
        true => amount,
        false => amount.div_ceil(100),
    }
}
