//! A row of `sweep_results.csv`.

use serde::{Deserialize, Serialize};

use super::CellKey;
use super::cell::key_of;
use crate::model::{Backend, Cache, Distribution, Mode, Scenario, Status, Style};

/// One cell: medians over its timed samples. What was not measured is `None` or empty.
///
/// The first ten columns are upstream's, in its order. `MB` and `GB` are binary.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Row {
    pub format: String,
    /// The size asked for; `None` where the dataset has its own.
    #[serde(rename = "SizeMB")]
    pub size_mb: Option<u64>,
    pub distribution: Distribution,
    #[serde(rename = "DataStyle")]
    pub style: Style,
    pub scenario: Scenario,
    #[serde(rename = "WriteGBs")]
    pub write_gbs: Option<f64>,
    pub read_seconds: Option<f64>,
    #[serde(rename = "FileSizeGB")]
    pub file_size_gb: Option<f64>,
    #[serde(rename = "DataSizeGB")]
    pub data_size_gb: Option<f64>,
    pub tensor_count: Option<u64>,

    /// `None` only in upstream's files.
    pub cache: Option<Cache>,
    /// Set for `blocks` only.
    pub workers: Option<usize>,
    /// `mixed` where the dataset has several.
    #[serde(rename = "DType")]
    pub dtype: String,
    /// Name and version.
    pub library: String,
    pub status: Status,
    pub note: String,
    pub runs: Option<u64>,
    #[serde(rename = "ReadGBs")]
    pub read_gbs: Option<f64>,
    pub read_min_seconds: Option<f64>,
    pub read_max_seconds: Option<f64>,
    #[serde(rename = "DurableWriteGBs")]
    pub durable_write_gbs: Option<f64>,
    #[serde(rename = "SelectedGB")]
    pub selected_gb: Option<f64>,
    #[serde(rename = "DiskReadGB")]
    pub disk_read_gb: Option<f64>,
    #[serde(rename = "PeakMemoryGB")]
    pub peak_memory_gb: Option<f64>,

    pub mode: Option<Mode>,
    #[serde(rename = "PeakMemoryMinGB")]
    pub peak_memory_min_gb: Option<f64>,
    #[serde(rename = "PeakMemoryMaxGB")]
    pub peak_memory_max_gb: Option<f64>,
    pub open_seconds: Option<f64>,
    pub touch_seconds: Option<f64>,
    pub read_cpu_seconds: Option<f64>,
    pub write_seconds: Option<f64>,
    pub write_min_seconds: Option<f64>,
    pub write_max_seconds: Option<f64>,
    pub durable_seconds: Option<f64>,
    pub durable_min_seconds: Option<f64>,
    pub durable_max_seconds: Option<f64>,
    pub write_cpu_seconds: Option<f64>,
    pub samples_per_second: Option<f64>,
    pub latency_p50_seconds: Option<f64>,
    pub latency_p95_seconds: Option<f64>,
    /// The stages of `blocks`, each summed over all threads.
    pub stage_read_seconds: Option<f64>,
    pub stage_transform_seconds: Option<f64>,
    pub stage_collate_seconds: Option<f64>,
    /// Set for the `single` distribution only.
    pub elements: Option<u64>,
    /// The checkpoint's name, for the `model` distribution.
    pub model: String,
    #[serde(rename = "ChunkKB")]
    pub chunk_kb: Option<u64>,
    pub backend: Option<Backend>,
    pub device: String,
    /// The contender whose file this one read, if not its own. Such a row has no write figures.
    pub file_of: String,
    /// The [`Machine::id`](super::Machine::id) of where it was measured.
    pub machine: String,
}

impl Row {
    pub fn key(&self) -> CellKey {
        key_of!(self)
    }
}
