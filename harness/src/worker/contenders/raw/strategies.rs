//! The plain ways to move bytes, of which the runner picks the quickest for each cell.

use crate::model::Cache::{self, Cold, Warm};
use crate::platform::host::cores;
use crate::platform::memory::Hint::{self, HugePages, Populate, Sequential};

use Threads::{Cores, Fixed};
use Way::{Load, MappedRows, ReadRows, View, Write};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// Name, the only cache state that it suits, and how it works. A worker that is given no
/// strategy takes the first that can do its task.
#[rustfmt::skip]
pub(super) const STRATEGIES: &[(&str, Option<Cache>, Way)] = &[
    ("direct, 4 threads",        None,       Write(Io::Direct,   Split(Fixed(4), 8 * MIB))),
    ("direct, 16 threads",       None,       Write(Io::Direct,   Split(Fixed(16), 2 * MIB))),
    ("buffered",                 None,       Write(Io::Buffered, Split(Fixed(1), 8 * MIB))),

    ("pread on all cores",       Some(Warm), Load(Io::Buffered,  Split(Cores, 8 * MIB))),
    ("pread, small pieces",      Some(Warm), Load(Io::Buffered,  Split(Cores, 2 * MIB))),
    ("copy from a mapping",      Some(Warm), Load(Io::Mapped,    Split(Cores, 2 * MIB))),
    ("direct, 8 threads",        Some(Cold), Load(Io::Direct,    Split(Fixed(8), 8 * MIB))),
    ("direct, 32 threads",       Some(Cold), Load(Io::Direct,    Split(Fixed(32), 512 * KIB))),
    ("sequential pread",         Some(Cold), Load(Io::Buffered,  Split(Fixed(1), 8 * MIB))),

    ("plain mapping",            None,       View(&[], None)),
    ("sequential mapping",       Some(Cold), View(&[Sequential], None)),
    ("huge-page mapping",        None,       View(&[HugePages], None)),
    ("populated on all cores",   Some(Warm), View(&[], Some(Split(Cores, 8 * MIB)))),
    ("populated by 8 threads",   Some(Cold), View(&[HugePages], Some(Split(Fixed(8), 8 * MIB)))),

    ("mapped rows",              None,       MappedRows(&[], &[])),
    ("populated rows",           None,       MappedRows(&[], &[Populate])),
    ("rows of huge pages",       None,       MappedRows(&[HugePages], &[])),
    ("pread of rows",            None,       ReadRows(Io::Buffered)),
    ("direct read of rows",      Some(Cold), ReadRows(Io::Direct)),
];

#[derive(Clone, Copy)]
pub(super) enum Way {
    Write(Io, Split),
    /// Into one huge-page arena.
    Load(Io, Split),
    /// A mapping with these hints, which threads may populate before it is touched.
    View(&'static [Hint], Option<Split>),
    /// Slices of a mapping, with hints for the whole and for each slice.
    MappedRows(&'static [Hint], &'static [Hint]),
    /// Into a buffer that each thread reuses.
    ReadRows(Io),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Io {
    Buffered,
    /// Falls back to buffered where the file system refuses it.
    Direct,
    /// For reads only.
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
