//! A row of `samples.csv`, and the reasons for having no sample.

use std::{error, fmt, io};

use serde::{Deserialize, Serialize};

use super::{CellKey, Mode, Profile, Status};

/// One write or read, in bytes and nanoseconds, or the reason why a cell has none.
///
/// A write serves every cell of its contender on that dataset.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Sample {
    #[serde(flatten)]
    pub cell: CellKey,
    #[serde(flatten)]
    pub profile: Profile,
    /// The label of the contender that this cell was planned to be compared with.
    pub baseline: String,
    /// Rises with each `--retry-failed`. Only a cell's last attempt counts.
    pub attempt: u32,
    /// From 0 within its race.
    pub round: u32,
    /// From 0 within its round. The baseline has a sample in each.
    pub burst: u32,
    /// Checked like any other sample, but left out of the figures.
    pub warmup: bool,
    /// A warm-up sample that served to choose the strategy.
    pub trial: bool,
    /// How often it was spoilt, and taken again.
    pub retries: u32,
    pub status: Status,
    pub note: String,
    /// Which of its ways the contender took, if it has several.
    pub strategy: String,
    pub mode: Option<Mode>,
    /// The line of code that does what was timed.
    pub call: String,
    pub tensor_count: Option<u64>,
    pub data_bytes: Option<u64>,
    pub selected_bytes: Option<u64>,
    pub file_bytes: Option<u64>,
    /// The whole read, or the write until its call returned.
    pub total_ns: Option<u64>,
    /// The write of a training state, until the loop could go on.
    pub stall_ns: Option<u64>,
    /// The write until its data was on disk.
    pub durable_ns: Option<u64>,
    pub open_ns: Option<u64>,
    pub read_ns: Option<u64>,
    pub touch_ns: Option<u64>,
    pub cpu_ns: Option<u64>,
    pub minor_faults: Option<u64>,
    pub major_faults: Option<u64>,
    pub disk_read_bytes: Option<u64>,
    /// For a URL: the HTTP requests, and the bytes of their replies.
    pub requests: Option<u64>,
    pub fetched_bytes: Option<u64>,
    pub peak_memory_bytes: Option<u64>,
    pub private_memory_bytes: Option<u64>,
    pub block_reads: Option<u64>,
    pub stage_read_ns: Option<u64>,
    pub stage_transform_ns: Option<u64>,
    pub stage_collate_ns: Option<u64>,
    pub latency_p50_ns: Option<u64>,
    pub latency_p95_ns: Option<u64>,
    /// CPU time that the host took from this virtual machine while the sample was timed.
    pub stolen_ns: Option<u64>,
    /// Overhead: starting and preparing the worker. A burst's overhead is divided evenly.
    pub startup_ns: Option<u64>,
    /// Overhead: setting and proving the cache state.
    pub cache_ns: Option<u64>,
    /// Overhead: priming memory.
    pub prime_ns: Option<u64>,
    /// Overhead: the digests, and ending the worker.
    pub verify_ns: Option<u64>,
    /// The [`Machine::id`](super::Machine::id) of where it was taken.
    pub machine: String,
}

impl Sample {
    /// The time that its race compares, if it counts: a whole read, or a write until it is durable.
    pub fn counted_ns(&self) -> Option<u64> {
        let counts = self.status == Status::Ok && !self.warmup;
        let time = match self.cell.task.is_write() {
            true => self.durable_ns,
            false => self.total_ns,
        };
        time.filter(|&time| counts && time > 0)
    }
}

/// Several notes as one.
pub fn join_notes<'a>(notes: impl IntoIterator<Item = Option<&'a str>>) -> String {
    let notes = notes.into_iter().flatten().filter(|note| !note.is_empty());
    Vec::from_iter(notes).join("; ")
}

/// Why there is no sample.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SampleError {
    /// The library cannot do it.
    Unsupported(String),
    /// This machine cannot do it.
    Skipped(String),
    /// Something passing got in the way, so it is worth taking again. If that lasts, it is skipped.
    Spoilt(String),
    Failed(String),
    Interrupted,
}

impl SampleError {
    /// The status of the row that records it. An interruption is not recorded.
    pub fn status(&self) -> Option<Status> {
        match self {
            Self::Unsupported(_) => Some(Status::Unsupported),
            Self::Skipped(_) | Self::Spoilt(_) => Some(Status::Skipped),
            Self::Failed(_) => Some(Status::Failed),
            Self::Interrupted => None,
        }
    }

    /// The same error with its reason reworded.
    pub fn map(mut self, reword: impl FnOnce(&str) -> String) -> Self {
        match &mut self {
            Self::Unsupported(reason)
            | Self::Skipped(reason)
            | Self::Spoilt(reason)
            | Self::Failed(reason) => *reason = reword(reason),
            Self::Interrupted => {}
        }
        self
    }
}

impl fmt::Display for SampleError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unsupported(reason)
            | Self::Skipped(reason)
            | Self::Spoilt(reason)
            | Self::Failed(reason) => reason,
            Self::Interrupted => "interrupted",
        })
    }
}

impl error::Error for SampleError {}

impl From<io::Error> for SampleError {
    fn from(error: io::Error) -> Self {
        Self::Failed(format!("on the disk under test: {error}"))
    }
}
