//! The plain ways to move bytes. Each one costs every run a trial, so only those that can win
//! are here.

use crate::model::Cache::{self, Cold, Idle, Reload, Saved, Warm};
use crate::model::Scenario::{
    self, Blocks, Fastest, FullLoad, Selective, TensorParallel, ZeroCopy,
};
use crate::platform::host::cores;

use Io::{Buffered, Direct, Mapped};
use Method::{Load, Rows, View, Write};
use Pages::{Huge, Small};
use Threads::{Cores, Fixed};

const MIB: usize = 1 << 20;

const ANY: &[Cache] = &[];
const CACHED: &[Cache] = &[Warm, Reload, Saved];
const WRITE: &[Scenario] = &[];
const VIEWS: &[Scenario] = &[ZeroCopy, Fastest];
const WHOLE: &[Scenario] = &[FullLoad, Selective];
const OWNED: &[Scenario] = &[FullLoad, Selective, TensorParallel];
const LOADS: &[Scenario] = &[FullLoad, Selective, TensorParallel, Fastest];

/// A strategy's name, scenarios, cache states and method.
pub(super) type Way = (&'static str, &'static [Scenario], &'static [Cache], Method);

/// Best first.
#[rustfmt::skip]
pub(super) const ON_A_DISK: &[Way] = &[
    // A direct write would leave nothing in the cache for the read that follows it.
    ("buffered writes",      WRITE,             &[Saved], Write(Buffered, Split(Fixed(1), 8 * MIB))),
    ("direct, 2 threads",    WRITE,             ANY,      Write(Direct, Split(Fixed(2), 32 * MIB))),
    ("direct, 8 threads",    WRITE,             ANY,      Write(Direct, Split(Fixed(8), 4 * MIB))),

    ("mapping on all cores", VIEWS,             CACHED,   View(Huge, Split(Cores, 8 * MIB))),
    ("mapping, 8 threads",   VIEWS,             &[Cold],  View(Huge, Split(Fixed(8), 8 * MIB))),

    ("pread on all cores",   WHOLE,             CACHED,   Load(Buffered, Huge, Split(Cores, 4 * MIB))),
    ("copy from a mapping",  OWNED,             CACHED,   Load(Mapped, Huge, Split(Cores, 2 * MIB))),
    // Processes share the rows of a matrix whose columns they split, and the cache reads them once.
    ("copy by 8 threads",    &[TensorParallel], &[Cold],  Load(Mapped, Huge, Split(Fixed(8), 8 * MIB))),
    ("direct, 16 threads",   LOADS,             &[Cold],  Load(Direct, Huge, Split(Fixed(16), 2 * MIB))),
    ("copy by 8 threads",    WHOLE,             &[Cold],  Load(Mapped, Huge, Split(Fixed(8), 8 * MIB))),

    // A machine at rest has handed its free huge pages back to the host, and kept the fragments.
    ("plain mapping",        VIEWS,             &[Idle],  View(Small, Split(Cores, 8 * MIB))),
    ("mapping, 8 threads",   &[ZeroCopy],       &[Idle],  View(Huge, Split(Fixed(8), 8 * MIB))),
    ("direct, small pages",  LOADS,             &[Idle],  Load(Direct, Small, Split(Fixed(16), 2 * MIB))),
    ("direct, 16 threads",   LOADS,             &[Idle],  Load(Direct, Huge, Split(Fixed(16), 2 * MIB))),

    ("mapped rows",          &[Blocks],         ANY,      Rows(Mapped)),
    ("direct read of rows",  &[Blocks],         &[Cold],  Rows(Direct)),
];

/// Where each request waits, many have to be in flight.
#[rustfmt::skip]
pub(super) const ON_SLOW_STORAGE: &[Way] = &[
    ("buffered writes",      WRITE,             &[Saved], Write(Buffered, Split(Fixed(1), 8 * MIB))),
    // The kernel sends the parts of one direct write side by side, but lets threads only take turns.
    ("one direct write",     WRITE,             ANY,      Write(Direct, Split(Fixed(1), 1024 * MIB))),

    ("copy by 64 threads",   &[TensorParallel], &[Cold],  Load(Mapped, Huge, Split(Fixed(64), 4 * MIB))),
    ("direct, 64 threads",   LOADS,             &[Cold],  Load(Direct, Huge, Split(Fixed(64), 2 * MIB))),
    ("mapping, 64 threads",  &[ZeroCopy],       &[Cold],  View(Huge, Split(Fixed(64), 4 * MIB))),
];

#[derive(Clone, Copy)]
pub(super) enum Method {
    Write(Io, Split),
    /// Into one arena.
    Load(Io, Pages, Split),
    /// A mapping, whose faults several threads take before it is touched.
    View(Pages, Split),
    /// Slices of a mapping, or reads into a buffer that each thread reuses.
    Rows(Io),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Io {
    Buffered,
    /// Falls back to buffered where the file system refuses it.
    Direct,
    /// For reads only.
    Mapped,
}

/// What the arena and the mappings ask for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Pages {
    Huge,
    Small,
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
