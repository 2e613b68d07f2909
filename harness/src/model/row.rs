//! A row of `sweep_results.csv`.

use serde::{Deserialize, Serialize};

use super::{CellKey, ContenderKey, DatasetKey, Mode, Profile, Scenario, Status, Task, Verdict};

/// Starts the last part of a row's note, which is about its write.
const WRITE_NOTE: &str = "write: ";

/// One read cell, with the write of its file: medians over the timed samples. What was not
/// measured is `None` or empty. `MB` and `GB` are binary.
///
/// `Min` and `Max` are the extreme samples. `Low` and `High` bound the median with 95% confidence.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Row {
    #[serde(flatten)]
    pub dataset: DatasetKey,
    #[serde(flatten)]
    pub task: Task,
    #[serde(flatten)]
    pub contender: ContenderKey,
    #[serde(flatten)]
    pub profile: Profile,
    pub call: String,
    #[serde(flatten)]
    pub standing: Standing,
    /// Of the durable write.
    #[serde(flatten, with = "write_columns")]
    pub write_standing: Standing,
    pub write_call: String,

    pub status: Status,
    pub note: String,
    pub mode: Option<Mode>,
    pub runs: Option<u64>,
    pub write_runs: Option<u64>,
    pub tensor_count: Option<u64>,
    #[serde(rename = "DataSizeGB")]
    pub data_size_gb: Option<f64>,
    #[serde(rename = "SelectedGB")]
    pub selected_gb: Option<f64>,
    #[serde(rename = "FileSizeGB")]
    pub file_size_gb: Option<f64>,
    #[serde(rename = "DiskReadGB")]
    pub disk_read_gb: Option<f64>,
    /// For a URL: the HTTP requests of one load, and the bytes of their replies.
    pub requests: Option<u64>,
    #[serde(rename = "FetchedGB")]
    pub fetched_gb: Option<f64>,
    #[serde(rename = "PeakMemoryGB")]
    pub peak_memory_gb: Option<f64>,
    #[serde(rename = "PeakMemoryMinGB")]
    pub peak_memory_min_gb: Option<f64>,
    #[serde(rename = "PeakMemoryMaxGB")]
    pub peak_memory_max_gb: Option<f64>,
    #[serde(rename = "PrivateMemoryGB")]
    pub private_memory_gb: Option<f64>,

    #[serde(rename = "ReadGBs")]
    pub read_gbs: Option<f64>,
    pub read_seconds: Option<f64>,
    pub read_min_seconds: Option<f64>,
    pub read_max_seconds: Option<f64>,
    pub read_low_seconds: Option<f64>,
    pub read_high_seconds: Option<f64>,
    pub open_seconds: Option<f64>,
    pub touch_seconds: Option<f64>,
    pub read_cpu_seconds: Option<f64>,

    #[serde(rename = "WriteGBs")]
    pub write_gbs: Option<f64>,
    pub write_seconds: Option<f64>,
    pub write_min_seconds: Option<f64>,
    pub write_max_seconds: Option<f64>,
    pub write_low_seconds: Option<f64>,
    pub write_high_seconds: Option<f64>,
    pub write_cpu_seconds: Option<f64>,
    /// How long the save of a training state held up its caller.
    pub stall_seconds: Option<f64>,
    pub stall_min_seconds: Option<f64>,
    pub stall_max_seconds: Option<f64>,
    pub stall_low_seconds: Option<f64>,
    pub stall_high_seconds: Option<f64>,
    #[serde(rename = "DurableWriteGBs")]
    pub durable_write_gbs: Option<f64>,
    pub durable_seconds: Option<f64>,
    pub durable_min_seconds: Option<f64>,
    pub durable_max_seconds: Option<f64>,
    pub durable_low_seconds: Option<f64>,
    pub durable_high_seconds: Option<f64>,

    pub samples_per_second: Option<f64>,
    pub latency_p50_seconds: Option<f64>,
    pub latency_p95_seconds: Option<f64>,
    /// The stages of `blocks`, each summed over all threads.
    pub stage_read_seconds: Option<f64>,
    pub stage_transform_seconds: Option<f64>,
    pub stage_collate_seconds: Option<f64>,
    /// The [`Machine::id`](super::Machine::id) of where it was measured.
    pub machine: String,
}

/// Where a cell stands in its race. `Low` and `High` bound a ratio with 95% confidence.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Standing {
    /// The baseline's label.
    pub baseline: String,
    /// The baseline's time over this cell's.
    pub speedup: Option<f64>,
    pub speedup_low: Option<f64>,
    pub speedup_high: Option<f64>,
    /// The baseline itself has none.
    pub verdict: Option<Verdict>,
    /// 1 plus the number of cells that are `faster` than this one.
    pub rank: Option<u64>,
    /// The ceiling's time over this cell's.
    pub of_raw: Option<f64>,
    pub of_raw_low: Option<f64>,
    pub of_raw_high: Option<f64>,
    /// `false` if the control came out `faster` or `slower`, and `true` if it came out the `same`.
    pub trusted: Option<bool>,
}

impl Standing {
    pub fn is_baseline(&self) -> bool {
        self.speedup.is_some() && self.verdict.is_none()
    }
}

impl Row {
    /// Whether it read a file that it wrote itself.
    pub fn wrote_its_file(&self) -> bool {
        self.profile.file_of.is_empty() && !self.contender.as_is
    }

    pub fn key(&self) -> CellKey {
        CellKey {
            dataset: self.dataset.clone(),
            task: self.task,
            contender: self.contender.clone(),
        }
    }

    /// A row is always that of a read.
    pub fn scenario(&self) -> Scenario {
        self.task.scenario.unwrap_or_default()
    }

    /// The note of a row whose read and write have these notes.
    pub fn note_of(read: &str, write: &str) -> String {
        let write = (!write.is_empty()).then(|| format!("{WRITE_NOTE}{write}"));
        super::join_notes([Some(read), write.as_deref()])
    }

    /// What the note says about the read, and about the write.
    pub fn notes(&self) -> (&str, &str) {
        let only_write = self.note.strip_prefix(WRITE_NOTE).map(|write| ("", write));
        let both = || self.note.split_once(&format!("; {WRITE_NOTE}"));
        only_write.or_else(both).unwrap_or((&self.note, ""))
    }
}

/// The columns of a [`Standing`], with the prefix `Write`.
mod write_columns {
    use serde::{Deserialize, Deserializer, Serializer, de, ser};
    use serde_json::{Map, Value};

    use super::Standing;

    const PREFIX: &str = "Write";

    pub fn serialize<S: Serializer>(standing: &Standing, output: S) -> Result<S::Ok, S::Error> {
        let fields = serde_json::to_value(standing).map_err(ser::Error::custom)?;
        let fields = fields.as_object().into_iter().flatten();
        output.collect_map(fields.map(|(name, value)| (format!("{PREFIX}{name}"), value)))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Standing, D::Error> {
        let fields = Map::deserialize(input)?.into_iter();
        let own = |(name, value): (String, Value)| Some((name.strip_prefix(PREFIX)?.into(), value));
        serde_json::from_value(Value::Object(fields.filter_map(own).collect()))
            .map_err(de::Error::custom)
    }
}
