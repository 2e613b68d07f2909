//! The files of a result folder. Everything in them derives from `samples.csv`.

mod cell;
mod folder;
mod log;
mod merge;
mod row;
mod run_info;
mod sample;
mod stored;
mod summary;
mod write;

pub use cell::CellKey;
pub use folder::{RunFolder, new_folder};
pub use log::{SampleLog, read_samples};
pub use merge::Recording;
pub use row::Row;
pub use run_info::{Machine, RunInfo};
pub use sample::Sample;
pub use stored::{StoredRun, read_info};
pub use summary::{join_notes, summarize, write_note};
pub use write::{Record, replace, write_csv};

/// Rises when a column or field changes its meaning. New ones may appear at any time.
pub const SCHEMA_VERSION: u32 = 1;

/// Where each run gets a folder, unless it is given one.
pub const LOCAL_RESULTS: &str = "results/local";

/// The contender that has no format, and so shows what the machine can do.
pub const CEILING: &str = "raw";
/// A range above this share of its median deserves a warning.
pub const WIDE_RANGE: f64 = 0.25;

pub const SAMPLES_FILE: &str = "samples.csv";
pub const SUMMARY_FILE: &str = "sweep_results.csv";
pub const RUN_FILE: &str = "run.json";

/// The "MB" of column names.
pub const MIB: u64 = 1 << 20;
/// The "GB" of column names.
pub const GIB: u64 = 1 << 30;
