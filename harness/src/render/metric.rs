//! The figures that can be taken from a row, each defined once for charts, tables and exports.

use super::draw::Spread;
use crate::model::{GIB, Row};
use crate::model::{Mode, Scenario, Status};
use crate::text;

const THE_CEILING: &str = "Ceiling: raw bytes, no format";
/// `raw` writes in the way that is durable soonest, and a call that only fills the page cache can
/// return before that.
const NO_CEILING: &str = "raw, tuned for the time to disk";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unit {
    Milliseconds,
    Mebibytes,
    GibibytesPerSecond,
    SamplesPerSecond,
}

impl Unit {
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Milliseconds => "ms",
            Self::Mebibytes => "MiB",
            Self::GibibytesPerSecond => "GiB/s",
            Self::SamplesPerSecond => "samples/s",
        }
    }

    pub fn lower_is_better(self) -> bool {
        matches!(self, Self::Milliseconds | Self::Mebibytes)
    }

    /// `value` with its unit, or with a neighbouring one that suits it better.
    pub fn show(self, value: f64) -> String {
        match self {
            Self::Milliseconds => text::seconds(value / 1e3),
            Self::Mebibytes => gibibytes(value / 1024.0),
            _ => format!("{} {}", text::figure(value), self.symbol()),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Metric {
    pub name: &'static str,
    pub unit: Unit,
    /// What `raw` stands for in this figure.
    pub raw_is: &'static str,
    value: fn(&Row) -> Option<Spread>,
    /// A second figure that belongs beside it.
    pub detail: fn(&Row) -> String,
}

impl Metric {
    pub const READ_TIME: Self = Self {
        name: "Time",
        unit: Unit::Milliseconds,
        raw_is: THE_CEILING,
        value: |row| Some(read_seconds(row)?.map(|s| s * 1e3)),
        detail: |row| cpu(row.read_cpu_seconds),
    };
    pub const READ_RATE: Self = Self {
        name: "Throughput",
        unit: Unit::GibibytesPerSecond,
        raw_is: THE_CEILING,
        value: |row| {
            let partial = matches!(row.scenario(), Scenario::Selective | Scenario::Blocks);
            let size = row.selected_gb.or(row.data_size_gb.filter(|_| !partial))?;
            Some(read_seconds(row)?.map(|s| size / s))
        },
        detail: |row| cpu(row.read_cpu_seconds),
    };
    pub const WRITE_TIME: Self = Self {
        name: "Time",
        unit: Unit::Milliseconds,
        raw_is: NO_CEILING,
        value: |row| Some(write_seconds(row)?.map(|s| s * 1e3)),
        detail: |row| cpu(row.write_cpu_seconds),
    };
    pub const WRITE_RATE: Self = Self {
        name: "Throughput",
        unit: Unit::GibibytesPerSecond,
        raw_is: NO_CEILING,
        value: |row| rate(row, write_seconds(row)),
        detail: |row| cpu(row.write_cpu_seconds),
    };
    pub const DURABLE_TIME: Self = Self {
        name: "Time",
        unit: Unit::Milliseconds,
        raw_is: THE_CEILING,
        value: |row| Some(durable_seconds(row)?.map(|s| s * 1e3)),
        detail: |_| String::new(),
    };
    pub const DURABLE_RATE: Self = Self {
        name: "Throughput",
        unit: Unit::GibibytesPerSecond,
        raw_is: THE_CEILING,
        value: |row| rate(row, durable_seconds(row)),
        detail: |row| row.durable_seconds.map(text::seconds).unwrap_or_default(),
    };
    pub const SAMPLE_RATE: Self = Self {
        name: "Throughput",
        unit: Unit::SamplesPerSecond,
        raw_is: THE_CEILING,
        value: |row| {
            let samples = row.samples_per_second? * row.read_seconds?;
            Some(read_seconds(row)?.map(|s| samples / s))
        },
        detail: |row| match row.latency_p95_seconds {
            Some(latency) => format!("{}, p95 {}", workers(row), text::seconds(latency)),
            None => workers(row),
        },
    };
    pub const FILE_SIZE: Self = Self {
        name: "Size on disk",
        unit: Unit::Mebibytes,
        raw_is: THE_CEILING,
        value: |row| mebibytes(row.file_size_gb),
        detail: |row| times_data(row, row.file_size_gb),
    };
    pub const DISK_READ: Self = Self {
        name: "Median",
        unit: Unit::Mebibytes,
        raw_is: THE_CEILING,
        value: |row| mebibytes(row.disk_read_gb),
        detail: |row| times_data(row, row.disk_read_gb),
    };
    pub const PEAK_MEMORY: Self = Self {
        name: "Peak resident memory",
        unit: Unit::Mebibytes,
        raw_is: THE_CEILING,
        value: |row| {
            let (low, high) = (row.peak_memory_min_gb, row.peak_memory_max_gb);
            Some(Spread::new(row.peak_memory_gb?, low, high).map(|size| size * 1024.0))
        },
        detail: |row| times_data(row, row.peak_memory_gb),
    };

    /// The figure, in [`Self::unit`]. Only a row that is `ok` has one.
    pub fn of(self, row: &Row) -> Option<Spread> {
        let value = (self.value)(row).filter(|_| row.status == Status::Ok)?;
        value.high.is_finite().then_some(value)
    }

    /// `rows` from best to worst, and then those without a figure.
    pub fn rank<'a>(self, rows: &[&'a Row]) -> Vec<&'a Row> {
        let sign = if self.unit.lower_is_better() {
            1.0
        } else {
            -1.0
        };
        let score = |row: &Row| self.of(row).map_or(f64::INFINITY, |v| sign * v.median);
        let mut ranked = rows.to_vec();
        ranked.sort_by(|a, b| {
            let by_name = || (a.status, a.key()).cmp(&(b.status, b.key()));
            score(a).total_cmp(&score(b)).then_with(by_name)
        });
        ranked
    }
}

/// Whether the row delivered views of the file, which are never ranked with owned loads.
pub fn is_view(row: &Row) -> bool {
    row.scenario() == Scenario::ZeroCopy
        || row.contender.name == "ztensor_zerocopy"
        || row.mode == Some(Mode::View)
}

/// Whether the row loaded every tensor into memory of its own.
pub fn is_owned_load(row: &Row) -> bool {
    row.scenario() == Scenario::FullLoad && !is_view(row)
}

/// Whether the row delivered into main memory. A load onto a GPU does another job.
pub fn is_on_cpu(row: &Row) -> bool {
    ["", "cpu"].contains(&&*row.contender.device)
}

/// Such as `4 workers`.
pub fn workers(row: &Row) -> String {
    match row.task.workers {
        Some(1) | None => "1 worker".to_owned(),
        Some(count) => format!("{count} workers"),
    }
}

/// A size from one of the `GB` columns, in the unit that suits it.
pub fn gibibytes(size: f64) -> String {
    text::bytes((size * GIB as f64).round() as u64)
}

/// Such as `312 (305–330)`.
pub fn with_range(value: Spread) -> String {
    let [median, low, high] = [value.median, value.low, value.high].map(text::figure);
    if low == high {
        median
    } else {
        format!("{median} ({low}–{high})")
    }
}

fn seconds(median: Option<f64>, low: Option<f64>, high: Option<f64>) -> Option<Spread> {
    let positive = |value: Option<f64>| value.filter(|&seconds| seconds > 0.0);
    Some(Spread::new(positive(median)?, positive(low), high))
}

fn read_seconds(row: &Row) -> Option<Spread> {
    seconds(row.read_seconds, row.read_min_seconds, row.read_max_seconds)
}

fn write_seconds(row: &Row) -> Option<Spread> {
    let median = row.write_seconds.or_else(|| time_at(row, row.write_gbs));
    seconds(median, row.write_min_seconds, row.write_max_seconds)
}

fn durable_seconds(row: &Row) -> Option<Spread> {
    let median = (row.durable_seconds).or_else(|| time_at(row, row.durable_write_gbs));
    seconds(median, row.durable_min_seconds, row.durable_max_seconds)
}

fn time_at(row: &Row, rate: Option<f64>) -> Option<f64> {
    Some(row.data_size_gb? / rate.filter(|&rate| rate > 0.0)?)
}

fn rate(row: &Row, seconds: Option<Spread>) -> Option<Spread> {
    let size = row.data_size_gb?;
    Some(seconds?.map(|s| size / s))
}

fn mebibytes(gibibytes: Option<f64>) -> Option<Spread> {
    Some(Spread::exact(gibibytes? * 1024.0))
}

fn cpu(seconds: Option<f64>) -> String {
    seconds.map_or_else(String::new, |s| format!("CPU {}", text::seconds(s)))
}

/// `size` as a multiple of the data that the scenario asked for.
fn times_data(row: &Row, size: Option<f64>) -> String {
    match size.zip(row.selected_gb.or(row.data_size_gb)) {
        Some((size, data)) if data > 0.0 => format!("{}× the data", text::figure(size / data)),
        _ => String::new(),
    }
}
