//! A row of `samples.csv`.

use serde::{Deserialize, Serialize};

use super::CellKey;
use super::cell::key_of;
use crate::model::{Backend, Cache, Distribution, Mode, Scenario, Status, Style};

/// One write or read, in bytes and nanoseconds, or the reason why a cell has none.
///
/// A write has no scenario, cache state or workers: it serves every cell of its contender on
/// that dataset.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Sample {
    pub format: String,
    #[serde(rename = "SizeMB")]
    pub size_mb: Option<u64>,
    pub distribution: Distribution,
    #[serde(rename = "DataStyle")]
    pub style: Style,
    pub scenario: Option<Scenario>,
    pub cache: Option<Cache>,
    pub workers: Option<usize>,
    #[serde(rename = "DType")]
    pub dtype: String,
    pub elements: Option<u64>,
    pub model: String,
    #[serde(rename = "ChunkKB")]
    pub chunk_kb: Option<u64>,
    pub backend: Option<Backend>,
    pub device: String,
    /// From 0, warm-up rounds first.
    pub round: u32,
    /// Checked like any other sample, but left out of the figures.
    pub warmup: bool,
    pub status: Status,
    pub note: String,
    pub library: String,
    pub file_of: String,
    /// Which of its ways the contender took, if it has several.
    pub strategy: String,
    pub mode: Option<Mode>,
    pub tensor_count: Option<u64>,
    pub data_bytes: Option<u64>,
    pub selected_bytes: Option<u64>,
    pub file_bytes: Option<u64>,
    /// The whole read, or the write until its call returned.
    pub total_ns: Option<u64>,
    /// The write until its data was on disk.
    pub durable_ns: Option<u64>,
    pub open_ns: Option<u64>,
    pub read_ns: Option<u64>,
    pub touch_ns: Option<u64>,
    pub cpu_ns: Option<u64>,
    pub minor_faults: Option<u64>,
    pub major_faults: Option<u64>,
    pub disk_read_bytes: Option<u64>,
    pub peak_memory_bytes: Option<u64>,
    pub block_reads: Option<u64>,
    pub stage_read_ns: Option<u64>,
    pub stage_transform_ns: Option<u64>,
    pub stage_collate_ns: Option<u64>,
    pub latency_p50_ns: Option<u64>,
    pub latency_p95_ns: Option<u64>,
    /// The [`Machine::id`](super::Machine::id) of where it was taken.
    pub machine: String,
}

impl Sample {
    /// A sample of the cell or write `key`, with nothing measured yet.
    pub fn of(key: CellKey) -> Self {
        Self {
            distribution: key.distribution,
            model: key.model,
            style: key.style,
            dtype: key.dtype,
            size_mb: key.size_mb,
            elements: key.elements,
            scenario: key.scenario,
            cache: key.cache,
            workers: key.workers,
            format: key.format,
            chunk_kb: key.chunk_kb,
            backend: key.backend,
            device: key.device,
            ..Self::default()
        }
    }

    pub fn key(&self) -> CellKey {
        key_of!(self)
    }
}
