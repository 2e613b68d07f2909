//! What tells one cell from another.

use std::fmt;

use crate::model::{Backend, Cache, Distribution, Scenario, Style};

/// The identity of a cell. Settings that do not apply to it are `None` or empty.
/// The key of a write has no scenario, cache state or workers.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CellKey {
    pub distribution: Distribution,
    pub model: String,
    pub style: Style,
    pub dtype: String,
    pub size_mb: Option<u64>,
    pub elements: Option<u64>,
    pub scenario: Option<Scenario>,
    pub cache: Option<Cache>,
    pub workers: Option<usize>,
    pub format: String,
    pub chunk_kb: Option<u64>,
    pub backend: Option<Backend>,
    pub device: String,
}

/// Builds a key from a [`Sample`](super::Sample) or a [`Row`](super::Row), whose fields match.
macro_rules! key_of {
    ($record:expr) => {
        $crate::results::CellKey {
            distribution: $record.distribution,
            model: $record.model.clone(),
            style: $record.style,
            dtype: $record.dtype.clone(),
            size_mb: $record.size_mb,
            elements: $record.elements,
            scenario: $record.scenario.into(),
            cache: $record.cache,
            workers: $record.workers,
            format: $record.format.clone(),
            chunk_kb: $record.chunk_kb,
            backend: $record.backend,
            device: $record.device.clone(),
        }
    };
}
pub(super) use key_of;

impl CellKey {
    /// The key of the write whose figures stand on this cell's row.
    pub fn write(&self) -> Self {
        Self {
            scenario: None,
            cache: None,
            workers: None,
            ..self.clone()
        }
    }

    /// Such as `mixed 512 MiB random f32`. It holds the user's text, unescaped.
    pub fn dataset_label(&self) -> String {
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

    /// Such as `full_load cold`, `blocks warm 4 workers` or `write`.
    pub fn task_label(&self) -> String {
        let mut label = self.scenario.map_or("write", Scenario::name).to_owned();
        if let Some(cache) = self.cache {
            label += &format!(" {cache}");
        }
        match self.workers {
            Some(1) => label + " 1 worker",
            Some(workers) => format!("{label} {workers} workers"),
            None => label,
        }
    }

    /// The contender with its settings, such as `zarr (256 KiB)` or `py_npy (torch, cuda)`.
    pub fn contender_label(&self) -> String {
        let settings = [
            self.chunk_kb.map(|size| format!("{size} KiB")),
            (self.backend == Some(Backend::Torch)).then(|| "torch".to_owned()),
            (!["", "cpu"].contains(&self.device.as_str())).then(|| self.device.clone()),
        ];
        let settings: Vec<String> = settings.into_iter().flatten().collect();
        if settings.is_empty() {
            return self.format.clone();
        }
        format!("{} ({})", self.format, settings.join(", "))
    }
}

impl fmt::Display for CellKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (dataset, task) = (self.dataset_label(), self.task_label());
        write!(f, "{dataset}, {task}, {}", self.contender_label())
    }
}
