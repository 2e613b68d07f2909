//! The figures that can be taken from a row, each defined once for charts, tables and exports.

use super::Spread;
use crate::model::{CellKey, GIB, Row, Scenario, Standing, Status};
use crate::text;

const THE_CEILING: &str = "Ceiling: the bare bytes, with no format";
const THE_FLOOR: &str = "Floor: the bare bytes, with no format";
/// `raw` writes in the way that is durable soonest, and a call that only fills the page cache can
/// return before that.
const NO_CEILING: &str = "The bare bytes, written to reach the disk soonest";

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

/// Which of a row's two cells is meant.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    Read,
    Write,
}

impl Operation {
    pub fn key(self, row: &Row) -> CellKey {
        match self {
            Self::Read => row.key(),
            Self::Write => row.key().write(),
        }
    }

    pub fn standing(self, row: &Row) -> &Standing {
        match self {
            Self::Read => &row.standing,
            Self::Write => &row.write_standing,
        }
    }

    pub fn rounds(self, row: &Row) -> Option<u64> {
        match self {
            Self::Read => row.runs,
            Self::Write => row.write_runs,
        }
    }

    pub fn is_baseline(self, row: &Row) -> bool {
        self.standing(row).is_baseline()
    }

    /// Whether the control of its race came out faster or slower than its twin.
    pub fn is_distrusted(self, row: &Row) -> bool {
        self.standing(row).trusted == Some(false)
    }
}

/// One of the three times of a row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Timer {
    Read,
    /// Until the call returns.
    Write,
    /// Until the data is on disk.
    Durable,
}

impl Timer {
    pub fn operation(self) -> Operation {
        match self {
            Self::Read => Operation::Read,
            Self::Write | Self::Durable => Operation::Write,
        }
    }

    /// In seconds, with the range of the samples.
    pub fn range(self, row: &Row) -> Option<Spread> {
        let at = |rate: Option<f64>| Some(row.data_size_gb? / positive(rate)?);
        let (median, low, high) = match self {
            Self::Read => (row.read_seconds, row.read_min_seconds, row.read_max_seconds),
            Self::Write => (
                row.write_seconds.or_else(|| at(row.write_gbs)),
                row.write_min_seconds,
                row.write_max_seconds,
            ),
            Self::Durable => (
                row.durable_seconds.or_else(|| at(row.durable_write_gbs)),
                row.durable_min_seconds,
                row.durable_max_seconds,
            ),
        };
        let range = Spread::range(positive(median)?, positive(low), high);
        (row.status == Status::Ok && range.high.is_finite()).then_some(range)
    }

    /// In seconds, with the median's interval, or with the range if the rounds are too few for one.
    pub fn seconds(self, row: &Row) -> Option<Spread> {
        let (low, high) = match self {
            Self::Read => (row.read_low_seconds, row.read_high_seconds),
            Self::Write => (row.write_low_seconds, row.write_high_seconds),
            Self::Durable => (row.durable_low_seconds, row.durable_high_seconds),
        };
        let range = self.range(row)?;
        Spread::interval(range.median, positive(low), high).or(Some(range))
    }
}

#[derive(Clone, Copy)]
pub struct Metric {
    pub name: &'static str,
    pub unit: Unit,
    /// What `raw` stands for in this figure.
    pub raw_is: &'static str,
    /// The cell whose verdict and rank are about this figure, if they are.
    pub judged: Option<Operation>,
    value: fn(&Row) -> Option<Spread>,
    /// A second figure that belongs beside it.
    pub detail: fn(&Row) -> String,
}

impl Metric {
    pub const READ_TIME: Self = Self {
        name: "Time",
        unit: Unit::Milliseconds,
        raw_is: THE_FLOOR,
        judged: Some(Operation::Read),
        value: |row| Some(Timer::Read.seconds(row)?.map(|s| s * 1e3)),
        detail: |row| cpu(row.read_cpu_seconds),
    };
    pub const READ_RATE: Self = Self {
        name: "Throughput",
        unit: Unit::GibibytesPerSecond,
        raw_is: THE_CEILING,
        judged: Some(Operation::Read),
        value: |row| {
            let partial = matches!(
                row.scenario(),
                Scenario::Selective | Scenario::Blocks | Scenario::TensorParallel
            );
            let size = row.selected_gb.or(row.data_size_gb.filter(|_| !partial))?;
            Some(Timer::Read.seconds(row)?.map(|s| size / s))
        },
        detail: |row| cpu(row.read_cpu_seconds),
    };
    pub const WRITE_RATE: Self = Self {
        name: "Throughput",
        unit: Unit::GibibytesPerSecond,
        raw_is: NO_CEILING,
        judged: None,
        value: |row| rate(row, Timer::Write.seconds(row)),
        detail: |row| cpu(row.write_cpu_seconds),
    };
    pub const DURABLE_RATE: Self = Self {
        name: "Throughput",
        unit: Unit::GibibytesPerSecond,
        raw_is: THE_CEILING,
        judged: Some(Operation::Write),
        value: |row| rate(row, Timer::Durable.seconds(row)),
        detail: |row| row.durable_seconds.map(text::seconds).unwrap_or_default(),
    };
    pub const DURABLE_TIME: Self = Self {
        name: "Time",
        unit: Unit::Milliseconds,
        raw_is: THE_FLOOR,
        judged: Some(Operation::Write),
        value: |row| Some(Timer::Durable.seconds(row)?.map(|s| s * 1e3)),
        detail: |_| String::new(),
    };
    pub const STALL_TIME: Self = Self {
        name: "Time",
        unit: Unit::Milliseconds,
        raw_is: NO_CEILING,
        judged: None,
        value: |row| {
            let median = row.stall_seconds?;
            let range = Spread::range(median, row.stall_min_seconds, row.stall_max_seconds);
            let interval = Spread::interval(median, row.stall_low_seconds, row.stall_high_seconds);
            Some(interval.unwrap_or(range).map(|s| s * 1e3))
        },
        detail: |_| String::new(),
    };
    pub const SAMPLE_RATE: Self = Self {
        name: "Throughput",
        unit: Unit::SamplesPerSecond,
        raw_is: THE_CEILING,
        judged: Some(Operation::Read),
        value: |row| {
            let samples = row.samples_per_second? * row.read_seconds?;
            Some(Timer::Read.seconds(row)?.map(|s| samples / s))
        },
        detail: |row| match row.latency_p95_seconds {
            Some(latency) => format!("{}, p95 {}", workers(row), text::seconds(latency)),
            None => workers(row),
        },
    };
    pub const FILE_SIZE: Self = Self {
        name: "Size on disk",
        unit: Unit::Mebibytes,
        raw_is: THE_FLOOR,
        judged: None,
        value: |row| mebibytes(row.file_size_gb),
        detail: |row| times_data(row, row.file_size_gb),
    };
    pub const DISK_READ: Self = Self {
        name: "Bytes read",
        unit: Unit::Mebibytes,
        raw_is: THE_FLOOR,
        judged: None,
        value: |row| mebibytes(row.disk_read_gb),
        detail: |row| times_data(row, row.disk_read_gb),
    };
    pub const FETCHED: Self = Self {
        name: "Bytes read",
        unit: Unit::Mebibytes,
        raw_is: THE_FLOOR,
        judged: None,
        value: |row| mebibytes(row.fetched_gb),
        detail: |row| (row.requests).map_or(String::new(), |count| format!("{count} requests")),
    };
    pub const PEAK_MEMORY: Self = Self {
        name: "Peak resident memory",
        unit: Unit::Mebibytes,
        raw_is: THE_FLOOR,
        judged: None,
        value: |row| {
            let (low, high) = (row.peak_memory_min_gb, row.peak_memory_max_gb);
            Some(Spread::range(row.peak_memory_gb?, low, high).map(|size| size * 1024.0))
        },
        detail: |row| times_data(row, row.peak_memory_gb),
    };
    pub const PRIVATE_MEMORY: Self = Self {
        name: "Peak private memory",
        unit: Unit::Mebibytes,
        raw_is: THE_FLOOR,
        judged: None,
        value: |row| mebibytes(row.private_memory_gb),
        detail: |row| times_data(row, row.private_memory_gb),
    };
    /// The time of `blocks`, summed over its threads as its [`stages`] are.
    pub const THREAD_TIME: Self = Self {
        name: "Time summed over workers",
        unit: Unit::Milliseconds,
        raw_is: THE_FLOOR,
        judged: None,
        value: |row| {
            let threads = row.stage_read_seconds.and(row.task.workers.or(Some(1)))? as f64;
            Some(Timer::Read.seconds(row)?.map(|s| s * threads * 1e3))
        },
        detail: |row| {
            let read = row.stage_read_seconds.map(text::seconds);
            read.map_or_else(String::new, |read| format!("read {read}"))
        },
    };

    /// The figure, in [`Self::unit`]. Only a row that is `ok` has one.
    pub fn of(self, row: &Row) -> Option<Spread> {
        let value = (self.value)(row).filter(|_| row.status == Status::Ok)?;
        value.high.is_finite().then_some(value)
    }

    /// How many times better the median of `row` is than that of `other`.
    pub fn speedup(self, row: &Row, other: &Row) -> Option<f64> {
        let ratio = self.of(row)?.median / self.of(other)?.median;
        Some(if self.unit.lower_is_better() {
            ratio.recip()
        } else {
            ratio
        })
    }

    /// Whether any of `rows` has the figure.
    pub fn is_in(self, rows: &[&Row]) -> bool {
        rows.iter().any(|row| self.of(row).is_some())
    }

    /// `rows` from the best median to the worst, and then those without one. This is no verdict.
    pub fn sorted<'a>(self, rows: &[&'a Row]) -> Vec<&'a Row> {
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

/// The parts of [`Metric::THREAD_TIME`]: read, transform and collate.
pub fn stages(row: &Row) -> Option<[f64; 3]> {
    let parts = [
        row.stage_read_seconds?,
        row.stage_transform_seconds?,
        row.stage_collate_seconds?,
    ];
    let parts = parts.map(|seconds| seconds * 1e3);
    // Each part is a median of its own, so together they can exceed the median total.
    let shrink = (Metric::THREAD_TIME.of(row)?.median / parts.iter().sum::<f64>()).min(1.0);
    Some(parts.map(|part| part * shrink))
}

/// The imports and the load of a start-up, in milliseconds. The first pass is the rest.
pub fn startup_parts(row: &Row) -> Option<[f64; 2]> {
    let total = row.read_seconds?;
    // Each is a median of its own, so together they can exceed the median total.
    let imports = row.open_seconds?.min(total);
    let load = (total - imports - row.touch_seconds?).max(0.0);
    Some([imports * 1e3, load * 1e3])
}

/// The file's size in percent of the data.
pub fn file_percent(row: &Row) -> Option<f64> {
    Some(100.0 * row.file_size_gb? / positive(row.data_size_gb)?)
}

/// The speed-up over the baseline, with its interval if it has one.
pub fn speedup(standing: &Standing) -> Option<Spread> {
    let speedup = standing.speedup?;
    let interval = Spread::interval(speedup, standing.speedup_low, standing.speedup_high);
    interval.or(Some(Spread::exact(speedup)))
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

fn positive(value: Option<f64>) -> Option<f64> {
    value.filter(|&value| value > 0.0)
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
