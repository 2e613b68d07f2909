//! The plain ways to move bytes. Each one costs every run a trial, so only those that can win
//! are here.

use crate::model::Cache::{self, Cold, Reload, Saved, Warm};
use crate::model::Scenario::{
    self, Blocks, Fastest, FullLoad, Selective, TensorParallel, ZeroCopy,
};
use crate::platform::host::cores;

use Io::{Buffered, Direct, Mapped};
use Method::{Load, Rows, View, Write};
use Threads::{Cores, Fixed};

const MIB: usize = 1 << 20;

const ANY: &[Cache] = &[];
const CACHED: &[Cache] = &[Warm, Reload, Saved];
const WRITE: &[Scenario] = &[];
const VIEWS: &[Scenario] = &[ZeroCopy, Fastest];
const WHOLE: &[Scenario] = &[FullLoad, Selective];
const OWNED: &[Scenario] = &[FullLoad, Selective, TensorParallel];

/// The name, the scenarios, the cache states and the method of each, best first.
#[rustfmt::skip]
pub(super) const STRATEGIES: &[(&str, &[Scenario], &[Cache], Method)] = &[
    // A direct write would leave nothing in the cache for the read that follows it.
    ("buffered writes",      WRITE,             &[Saved], Write(Buffered, Split(Fixed(1), 8 * MIB))),
    ("direct, 2 threads",    WRITE,             ANY,      Write(Direct, Split(Fixed(2), 32 * MIB))),
    ("direct, 8 threads",    WRITE,             ANY,      Write(Direct, Split(Fixed(8), 4 * MIB))),

    ("mapping on all cores", VIEWS,             CACHED,   View(Split(Cores, 8 * MIB))),
    ("mapping, 8 threads",   VIEWS,             &[Cold],  View(Split(Fixed(8), 8 * MIB))),

    ("pread on all cores",   WHOLE,             CACHED,   Load(Buffered, Split(Cores, 4 * MIB))),
    ("copy from a mapping",  OWNED,             CACHED,   Load(Mapped, Split(Cores, 2 * MIB))),
    // Processes share the rows of a matrix whose columns they split, and the cache reads them once.
    ("copy by 8 threads",    &[TensorParallel], &[Cold],  Load(Mapped, Split(Fixed(8), 8 * MIB))),
    ("direct, 16 threads",   OWNED,             &[Cold],  Load(Direct, Split(Fixed(16), 2 * MIB))),
    ("direct, 16 threads",   &[Fastest],        &[Cold],  Load(Direct, Split(Fixed(16), 2 * MIB))),
    ("copy by 8 threads",    WHOLE,             &[Cold],  Load(Mapped, Split(Fixed(8), 8 * MIB))),

    ("mapped rows",          &[Blocks],         ANY,      Rows(Mapped)),
    ("direct read of rows",  &[Blocks],         &[Cold],  Rows(Direct)),
];

#[derive(Clone, Copy)]
pub(super) enum Method {
    Write(Io, Split),
    /// Into one huge-page arena.
    Load(Io, Split),
    /// A mapping, whose faults several threads take before it is touched.
    View(Split),
    /// Slices of a mapping, or reads into a buffer that each thread reuses.
    Rows(Io),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Io {
    Buffered,
    /// Falls back to buffered where the file system refuses it.
    Direct,
    /// With the advice to use huge pages. For reads only.
    Mapped,
}

/// How many threads share the work, and the bytes in each piece of it.
#[derive(Clone, Copy)]
pub(super) struct Split(pub Threads, pub usize);

#[derive(Clone, Copy)]
pub(super) enum Threads {
    Cores,
    Fixed(usize),
}

impl Threads {
    pub fn count(self) -> usize {
        match self {
            Cores => cores(),
            Fixed(count) => count,
        }
    }
}
