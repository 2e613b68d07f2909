//! The files of a result folder, of every release. Everything in them derives from `samples.csv`.

mod folder;
mod log;
mod merge;
mod read;
mod schema;
mod write;

pub use folder::{RunFolder, holds_results};
pub use merge::merge;
pub use read::{folders_in, read, read_info, read_whole};
pub use write::{replace, write_folder, write_summary};

/// Where each run gets a folder, unless it is given one.
pub const LOCAL_RESULTS: &str = "results/local";

pub const SAMPLES_FILE: &str = "samples.csv";
pub const SUMMARY_FILE: &str = "sweep_results.csv";
pub const RUN_FILE: &str = "run.json";
