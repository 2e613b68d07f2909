//! From a scenario file, or flags, to the cells to measure.
//!
//! ```text
//! Sweep (groups of axes) + Roster (what the workers offer) → Plan (datasets, each with its cells)
//! ```

mod axes;
mod built_in;
pub mod estimate;
mod expand;
mod file;
mod group;
mod roster;
mod shard;
mod sweep;
#[cfg(test)]
mod tests;
mod values;

use std::collections::{BTreeMap, BTreeSet};

use crate::dataset::DatasetSpec;
use crate::results::CellKey;

pub use built_in::{SETS, SWEEPS};
pub use group::Group;
pub use roster::{Entry, Roster};
pub use shard::Shard;
pub use sweep::{Settings, Sweep};
pub use values::Count;

/// Everything that a run will measure, checked.
#[derive(Clone, Debug)]
pub struct Plan {
    pub name: String,
    pub settings: Settings,
    pub datasets: Vec<DatasetPlan>,
    pub roster: Roster,
    /// Optional contenders that cannot run here, by reason.
    pub left_out: BTreeMap<String, BTreeSet<String>>,
    /// A digest of the settings and cells, taken before sharding.
    pub digest: String,
    pub shard: Option<Shard>,
}

/// One dataset, which is generated once for all its cells.
#[derive(Clone, Debug)]
pub struct DatasetPlan {
    pub spec: DatasetSpec,
    /// What the keys of its cells have in common.
    pub key: CellKey,
    pub bytes: u64,
    pub tensor_count: u64,
    /// What `blocks` delivers, if a cell runs it.
    pub block_bytes: u64,
    /// What the user should know about it.
    pub notes: Vec<String>,
    pub cells: Vec<Cell>,
}

/// One row of the results.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cell {
    pub key: CellKey,
    /// The write that makes the file which it reads. Cells with equal writes share the file.
    pub write: CellKey,
    /// Whether it asks for figures of that write.
    pub times_write: bool,
}

/// Whether `write` is measured, or only makes a file for `cells` to read.
pub fn is_timed(write: &CellKey, cells: &[&Cell]) -> bool {
    cells
        .iter()
        .any(|cell| cell.times_write && cell.write == *write)
}

impl Plan {
    pub fn cells(&self) -> impl Iterator<Item = &Cell> {
        self.datasets.iter().flat_map(|dataset| &dataset.cells)
    }

    /// The library and version of each contender that reads or writes.
    pub fn libraries(&self) -> BTreeMap<String, String> {
        let names = self
            .cells()
            .flat_map(|cell| [&cell.key.format, &cell.write.format]);
        let libraries = names.map(|name| (name.clone(), self.roster[name].library()));
        libraries
            .filter(|(_, library)| !library.is_empty())
            .collect()
    }
}
