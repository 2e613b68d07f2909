//! The words of the benchmark, as types.
//!
//! A *cell* is one contender doing one task on one dataset. The cells that share a dataset and a
//! task are a *race*, and a *round* is one sample of each of its open cells.

mod cell;
mod dtype;
mod names;
mod profile;
mod row;
mod run;
mod sample;
mod storage;
mod tensor;

pub use cell::{CellKey, ContenderKey, DatasetKey, Task};
pub use dtype::Dtype;
pub use names::{Backend, Cache, Distribution, Role, Scenario, Status, Style, Verdict, unknown};
pub use profile::{Profile, choose_baseline};
pub use row::{Row, Standing};
pub use run::{Disk, Emulator, Machine, ModelInfo, Recording, RunInfo, SCHEMA_VERSION, Subject};
pub use sample::{Sample, SampleError, join_notes};
pub use storage::{Storage, Throttle};
pub use tensor::{BlockRead, Manifest, RealType, Slice, SpooledTensor};
pub use ztbench_worker::protocol::{Digest, Mode};

/// The "MB" of column names.
pub const MIB: u64 = 1 << 20;
/// The "GB" of column names.
pub const GIB: u64 = 1 << 30;
