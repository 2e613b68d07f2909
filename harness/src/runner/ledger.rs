//! What has been recorded of each cell, and the rows that record more.

use std::collections::{HashMap, HashSet};

use anyhow::Result;

use super::{Loaded, Written};
use crate::model::Status;
use crate::protocol::Measurement;
use crate::results::{CellKey, Sample, SampleLog, join_notes};

/// The only state of a sweep is its samples, which is why it can resume after any of them.
#[derive(Debug)]
pub(super) struct Ledger<'a> {
    log: &'a mut SampleLog,
    rounds: u32,
    cells: HashMap<CellKey, State>,
}

#[derive(Debug, Default)]
struct State {
    rounds: HashSet<u32>,
    missed: bool,
    strategy: String,
}

impl State {
    fn add(&mut self, sample: &Sample) {
        self.rounds.insert(sample.round);
        self.missed |= sample.status != Status::Ok;
        self.strategy.clone_from(&sample.strategy);
    }
}

impl<'a> Ledger<'a> {
    pub fn new(log: &'a mut SampleLog, rounds: u32) -> Self {
        let mut cells: HashMap<CellKey, State> = HashMap::new();
        for sample in log.samples() {
            cells.entry(sample.key()).or_default().add(sample);
        }
        Self { log, rounds, cells }
    }

    pub fn record(&mut self, sample: Sample) -> Result<()> {
        self.cells.entry(sample.key()).or_default().add(&sample);
        self.log.append(sample)
    }

    /// Whether `key` still lacks its sample of `round`.
    pub fn is_due(&self, key: &CellKey, round: u32) -> bool {
        self.cells
            .get(key)
            .is_none_or(|state| !state.missed && !state.rounds.contains(&round))
    }

    /// The first round that `key` still lacks.
    pub fn next_round(&self, key: &CellKey) -> Option<u32> {
        (0..self.rounds).find(|&round| self.is_due(key, round))
    }

    /// The strategy of the samples so far, which the rest have to share.
    pub fn strategy(&self, key: &CellKey) -> Option<&str> {
        Some(self.cells.get(key)?.strategy.as_str()).filter(|name| !name.is_empty())
    }
}

impl Sample {
    pub(super) fn with_write(self, written: Written) -> Self {
        Self {
            durable_ns: Some(written.durable_ns),
            file_bytes: Some(written.file_bytes),
            ..self.with(written.measurement)
        }
    }

    pub(super) fn with_read(self, loaded: Loaded, selected_bytes: u64) -> Self {
        Self {
            selected_bytes: Some(selected_bytes),
            file_bytes: Some(loaded.file_bytes),
            ..self.with(loaded.measurement)
        }
    }

    fn with(self, measured: Measurement) -> Self {
        let stages = measured.blocks.as_ref();
        let mut latencies = stages.map(|it| it.latencies_ns.clone()).unwrap_or_default();
        latencies.sort_unstable();
        Self {
            note: join_notes([measured.note.as_deref(), Some(self.note.as_str())]),
            mode: measured.mode,
            total_ns: Some(measured.total_ns),
            open_ns: measured.open_ns,
            read_ns: measured.read_ns,
            touch_ns: measured.touch_ns,
            cpu_ns: measured.cpu_ns,
            minor_faults: measured.minor_faults,
            major_faults: measured.major_faults,
            disk_read_bytes: measured.disk_read_bytes,
            peak_memory_bytes: measured.peak_memory_bytes,
            stage_read_ns: stages.map(|it| it.read_ns),
            stage_transform_ns: stages.map(|it| it.transform_ns),
            stage_collate_ns: stages.map(|it| it.collate_ns),
            latency_p50_ns: percentile(&latencies, 50),
            latency_p95_ns: percentile(&latencies, 95),
            ..self
        }
    }
}

/// By nearest rank.
fn percentile(sorted: &[u64], percent: usize) -> Option<u64> {
    sorted
        .get((sorted.len() * percent).div_ceil(100).checked_sub(1)?)
        .copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_go_by_nearest_rank() {
        let values: Vec<u64> = (1..=64).collect();
        assert_eq!(
            [50, 95].map(|percent| percentile(&values, percent)),
            [Some(32), Some(61)]
        );
        assert_eq!([percentile(&[7], 50), percentile(&[], 50)], [Some(7), None]);
    }
}
