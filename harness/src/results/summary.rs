//! From samples to one row per cell.

use std::collections::BTreeMap;

use super::{CellKey, GIB, Row, Sample};
use crate::model::Status;
use crate::stats::median;

/// Starts the last part of a row's note, which is about its write.
const WRITE_NOTE: &str = "write: ";

/// Several notes as one.
pub fn join_notes<'a>(notes: impl IntoIterator<Item = Option<&'a str>>) -> String {
    let notes = notes.into_iter().flatten().filter(|note| !note.is_empty());
    Vec::from_iter(notes).join("; ")
}

/// What the note of `row` says about its write.
pub fn write_note(row: &Row) -> &str {
    let later = || Some(row.note.split_once(&format!("; {WRITE_NOTE}"))?.1);
    (row.note.strip_prefix(WRITE_NOTE).or_else(later)).unwrap_or_default()
}

/// One row for each cell that has a timed sample or a reason for having none, in key order.
pub fn summarize(samples: &[Sample]) -> Vec<Row> {
    let mut cells: BTreeMap<CellKey, Vec<&Sample>> = BTreeMap::new();
    for sample in samples
        .iter()
        .filter(|it| !it.warmup || it.status != Status::Ok)
    {
        cells.entry(sample.key()).or_default().push(sample);
    }
    let reads = cells.iter().filter(|(key, _)| key.scenario.is_some());
    reads
        .map(|(key, reads)| row(reads, cells.get(&key.write()).map_or(&[], Vec::as_slice)))
        .collect()
}

fn row(reads: &[&Sample], writes: &[&Sample]) -> Row {
    let worst = reads
        .iter()
        .max_by_key(|sample| sample.status)
        .expect("a cell has a sample");
    let identity = identity(worst);
    // One bad sample puts the cell's other samples in doubt, and the file that they read.
    if worst.status != Status::Ok {
        return identity;
    }
    let (reads, writes) = (Samples(reads), Samples(writes));
    let read = reads.seconds(|it| it.total_ns);
    let write = writes.seconds(|it| it.total_ns);
    let durable = writes.seconds(|it| it.durable_ns);
    let selected_gb = reads.gib(|it| it.selected_bytes);
    let peaks = || {
        reads
            .values(|it| it.peak_memory_bytes)
            .map(|bytes| bytes / GIB as f64)
    };
    let per_second =
        |amount: Option<f64>, time: Option<f64>| Some(amount? / time.filter(|&time| time > 0.0)?);
    let write_note = writes.0.last().filter(|it| !it.note.is_empty());
    let write_note = write_note.map(|it| format!("{WRITE_NOTE}{}", it.note));
    Row {
        note: join_notes([Some(worst.note.as_str()), write_note.as_deref()]),
        runs: Some(reads.0.len() as u64),
        // A cell counts as owned only if every sample was.
        mode: reads.0.iter().filter_map(|it| it.mode).max(),
        file_size_gb: reads.gib(|it| it.file_bytes),
        selected_gb,
        read_seconds: read.median,
        read_min_seconds: read.min,
        read_max_seconds: read.max,
        read_gbs: per_second(selected_gb, read.median),
        open_seconds: reads.seconds(|it| it.open_ns).median,
        touch_seconds: reads.seconds(|it| it.touch_ns).median,
        read_cpu_seconds: reads.seconds(|it| it.cpu_ns).median,
        disk_read_gb: reads.gib(|it| it.disk_read_bytes),
        peak_memory_gb: reads.gib(|it| it.peak_memory_bytes),
        peak_memory_min_gb: peaks().reduce(f64::min),
        peak_memory_max_gb: peaks().reduce(f64::max),
        write_seconds: write.median,
        write_min_seconds: write.min,
        write_max_seconds: write.max,
        write_gbs: per_second(identity.data_size_gb, write.median),
        durable_seconds: durable.median,
        durable_min_seconds: durable.min,
        durable_max_seconds: durable.max,
        durable_write_gbs: per_second(identity.data_size_gb, durable.median),
        write_cpu_seconds: writes.seconds(|it| it.cpu_ns).median,
        samples_per_second: per_second(median(reads.values(|it| it.block_reads)), read.median),
        latency_p50_seconds: reads.seconds(|it| it.latency_p50_ns).median,
        latency_p95_seconds: reads.seconds(|it| it.latency_p95_ns).median,
        stage_read_seconds: reads.seconds(|it| it.stage_read_ns).median,
        stage_transform_seconds: reads.seconds(|it| it.stage_transform_ns).median,
        stage_collate_seconds: reads.seconds(|it| it.stage_collate_ns).median,
        ..identity
    }
}

/// What a row says even without figures.
fn identity(sample: &Sample) -> Row {
    Row {
        format: sample.format.clone(),
        size_mb: sample.size_mb,
        distribution: sample.distribution,
        style: sample.style,
        scenario: sample.scenario.unwrap_or_default(),
        cache: sample.cache,
        workers: sample.workers,
        dtype: sample.dtype.clone(),
        elements: sample.elements,
        model: sample.model.clone(),
        chunk_kb: sample.chunk_kb,
        backend: sample.backend,
        device: sample.device.clone(),
        library: sample.library.clone(),
        file_of: sample.file_of.clone(),
        machine: sample.machine.clone(),
        status: sample.status,
        note: sample.note.clone(),
        tensor_count: sample.tensor_count,
        data_size_gb: sample.data_bytes.map(|bytes| bytes as f64 / GIB as f64),
        ..Row::default()
    }
}

type Column = fn(&Sample) -> Option<u64>;

struct Samples<'a>(&'a [&'a Sample]);

struct Spread {
    median: Option<f64>,
    min: Option<f64>,
    max: Option<f64>,
}

impl Samples<'_> {
    fn values(&self, column: Column) -> impl Iterator<Item = f64> {
        self.0
            .iter()
            .filter_map(move |sample| column(sample))
            .map(|value| value as f64)
    }

    fn gib(&self, column: Column) -> Option<f64> {
        median(self.values(column)).map(|bytes| bytes / GIB as f64)
    }

    fn seconds(&self, column: Column) -> Spread {
        let to_seconds = |nanoseconds: f64| nanoseconds / 1e9;
        Spread {
            median: median(self.values(column)).map(to_seconds),
            min: self.values(column).reduce(f64::min).map(to_seconds),
            max: self.values(column).reduce(f64::max).map(to_seconds),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Cache, Scenario};

    fn sample(cache: Option<Cache>, milliseconds: u64) -> Sample {
        Sample {
            format: "a".into(),
            scenario: cache.map(|_| Scenario::Selective),
            cache,
            total_ns: Some(milliseconds * 1_000_000),
            durable_ns: cache.is_none().then_some(milliseconds * 2_000_000),
            data_bytes: Some(4 * GIB),
            selected_bytes: cache.map(|_| GIB),
            ..Sample::default()
        }
    }

    #[test]
    fn a_writes_note_can_be_told_from_a_reads() {
        for notes in [
            ["", ""],
            ["copied", ""],
            ["", "synced; hashed"],
            ["copied", "synced"],
        ] {
            let mut samples = [sample(Some(Cache::Warm), 1), sample(None, 1)];
            [samples[0].note, samples[1].note] = notes.map(str::to_owned);
            assert_eq!(write_note(&summarize(&samples)[0]), notes[1]);
        }
    }

    #[test]
    fn figures_are_medians_of_timed_samples_and_writes_stand_on_both_rows() {
        let (cold, warm) = (Some(Cache::Cold), Some(Cache::Warm));
        let mut samples = vec![sample(None, 1000), sample(warm, 125)];
        samples.extend([500, 4000, 250].map(|time| sample(cold, time)));
        samples.extend([cold, None].map(|cache| Sample {
            warmup: true,
            ..sample(cache, 9000)
        }));

        let [cold, warm] = &summarize(&samples)[..] else {
            panic!("two cells make two rows");
        };
        assert_eq!((cold.runs, cold.read_seconds), (Some(3), Some(0.5)));
        assert_eq!(
            (cold.read_min_seconds, cold.read_max_seconds),
            (Some(0.25), Some(4.0))
        );
        assert_eq!((cold.read_gbs, warm.read_gbs), (Some(2.0), Some(8.0)));
        for row in [cold, warm] {
            assert_eq!(
                (row.write_gbs, row.durable_write_gbs),
                (Some(4.0), Some(2.0))
            );
            assert_eq!((row.peak_memory_gb, row.samples_per_second), (None, None));
        }
    }

    #[test]
    fn one_failure_even_in_warm_up_leaves_a_cell_no_figures() {
        let failure = Sample {
            warmup: true,
            status: Status::Failed,
            note: "wrong bytes".into(),
            ..sample(Some(Cache::Warm), 1)
        };
        let rows = summarize(&[sample(None, 1), failure, sample(Some(Cache::Warm), 1)]);
        assert_eq!(
            (rows[0].status, rows[0].note.as_str()),
            (Status::Failed, "wrong bytes")
        );
        assert_eq!(
            (rows[0].read_seconds, rows[0].write_gbs, rows[0].runs),
            (None, None, None)
        );
    }
}
