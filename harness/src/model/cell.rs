//! What tells one cell from another. Each field is a column of both result files.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Backend, Cache, Distribution, Dtype, Mode, Scenario, Storage, Style};

/// One contender doing one task on one dataset. Settings that do not apply are `None` or empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CellKey {
    #[serde(flatten)]
    pub dataset: DatasetKey,
    #[serde(flatten)]
    pub task: Task,
    #[serde(flatten)]
    pub contender: ContenderKey,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct DatasetKey {
    pub distribution: Distribution,
    /// The checkpoint's name, for the `model` distribution.
    pub model: String,
    #[serde(rename = "DataStyle")]
    pub style: Style,
    /// `mixed` where the dataset has several.
    #[serde(rename = "DType")]
    pub dtype: String,
    /// The size asked for, unless the dataset has its own.
    #[serde(rename = "SizeMB")]
    pub size_mb: Option<u64>,
    /// Set for the `single` distribution only.
    pub elements: Option<u64>,
}

/// What is timed: a write, or a scenario in a cache state, on some storage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Task {
    /// `None` for a write.
    pub scenario: Option<Scenario>,
    /// `None` for a write, and in upstream's files.
    pub cache: Option<Cache>,
    /// The threads of `blocks`.
    pub workers: Option<usize>,
    pub processes: usize,
    pub storage: Storage,
    /// The type in which floating-point tensors are delivered, if not their own.
    pub cast: Option<Dtype>,
}

/// A file and a loader, under their short name, with their settings.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct ContenderKey {
    #[serde(rename = "Format")]
    pub name: String,
    #[serde(rename = "ChunkKB")]
    pub chunk_kb: Option<u64>,
    pub backend: Option<Backend>,
    pub device: String,
    /// Whether it read the user's own file.
    pub as_is: bool,
    /// Whether it was held to views under `fastest`, beside a cell that was held to owned loads.
    pub views_only: bool,
}

impl CellKey {
    /// The write whose figures stand on this cell's row.
    pub fn write(&self) -> Self {
        Self {
            task: self.task.write(),
            ..self.clone()
        }
    }
}

impl DatasetKey {
    /// Such as `mixed 512 MiB random f32`. It holds the user's text, unescaped.
    pub fn label(&self) -> String {
        if !self.model.is_empty() {
            return self.model.clone();
        }
        let size = match (self.size_mb, self.elements) {
            (Some(size), _) => format!(" {size} MiB"),
            (None, Some(elements)) => format!(" {elements} elements"),
            (None, None) => String::new(),
        };
        let label = format!("{}{size} {} {}", self.distribution, self.style, self.dtype);
        label.trim_end().to_owned()
    }
}

impl Task {
    pub const WRITE: Self = Self {
        scenario: None,
        cache: None,
        workers: None,
        processes: 1,
        storage: Storage::Local,
        cast: None,
    };

    pub const fn read(scenario: Scenario, cache: Cache) -> Self {
        Self {
            scenario: Some(scenario),
            cache: Some(cache),
            ..Self::WRITE
        }
    }

    /// A write to the same storage.
    pub fn write(self) -> Self {
        Self {
            storage: self.storage,
            ..Self::WRITE
        }
    }

    pub fn is_write(self) -> bool {
        self.scenario.is_none()
    }

    /// Cells are compared only if this is equal for both: views with views and owned loads with
    /// owned loads, except under `fastest`, where either is a fair answer.
    pub fn class(self, delivered: Option<Mode>) -> Option<Mode> {
        match self.scenario? {
            Scenario::Fastest | Scenario::Startup => None,
            Scenario::ZeroCopy => delivered.or(Some(Mode::View)),
            _ => delivered.or(Some(Mode::Owned)),
        }
    }

    /// Such as `full_load cold`, `blocks warm 4 workers` or `write on emulated bucket`.
    pub fn label(self) -> String {
        let words = [
            Some(self.scenario.map_or("write", Scenario::name).to_owned()),
            self.cast.map(|dtype| format!("as {dtype}")),
            self.cache.map(|cache| cache.to_string()),
            self.workers.map(|count| match count {
                1 => "1 worker".to_owned(),
                _ => format!("{count} workers"),
            }),
            (self.processes > 1).then(|| format!("{} processes", self.processes)),
            (!self.storage.is_local()).then(|| format!("on {}", self.storage.label())),
        ];
        Vec::from_iter(words.into_iter().flatten()).join(" ")
    }
}

impl Default for Task {
    fn default() -> Self {
        Self::WRITE
    }
}

impl ContenderKey {
    pub fn named(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            ..Self::default()
        }
    }

    /// Whether it delivers into main memory. A load onto a GPU does another job.
    pub fn is_on_cpu(&self) -> bool {
        ["", "cpu"].contains(&self.device.as_str())
    }

    /// The name with its settings, such as `zarr (256 KiB)` or `py_npy (torch, cuda)`.
    pub fn label(&self) -> String {
        let settings = [
            self.chunk_kb.map(|size| format!("{size} KiB")),
            (self.backend == Some(Backend::Torch)).then(|| "torch".to_owned()),
            (!self.is_on_cpu()).then(|| self.device.clone()),
            self.views_only.then(|| "views".to_owned()),
        ];
        let settings = Vec::from_iter(settings.into_iter().flatten());
        if settings.is_empty() {
            return self.name.clone();
        }
        format!("{} ({})", self.name, settings.join(", "))
    }

    /// Whether `label` means this contender. The bare name does, in any letter case.
    pub fn answers_to(&self, label: &str) -> bool {
        let label = label.to_lowercase();
        label == self.name.to_lowercase() || label == self.label().to_lowercase()
    }
}

impl fmt::Display for CellKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (dataset, task) = (self.dataset.label(), self.task.label());
        let as_is = if self.contender.as_is { " as is" } else { "" };
        write!(f, "{dataset}, {task}, {}{as_is}", self.contender.label())
    }
}
