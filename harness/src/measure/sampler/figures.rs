//! From what the processes of a sample report to its figures.

use std::time::Instant;

use crate::model::{Sample, SampleError};
use crate::protocol::{BlockTimes, Measurement};
use crate::remote::without_secrets;

/// The time runs from the first start to the last stop. Its parts are those of the slowest
/// process, and the counters are summed.
pub(super) fn measured(processes: &[Measurement]) -> Result<Sample, SampleError> {
    let slowest = processes.iter().max_by_key(|it| it.total_ns);
    let Some(slowest) = slowest.filter(|_| processes.iter().all(|it| it.total_ns > 0)) else {
        return Err(SampleError::Failed(
            "the worker reported a time of 0".into(),
        ));
    };
    let span = |it: &Measurement| Some((it.start_ns?, it.start_ns?.saturating_add(it.total_ns)));
    let spans: Option<(Vec<u64>, Vec<u64>)> = processes.iter().map(span).collect();
    let together = spans.and_then(|(starts, ends)| Some(ends.iter().max()? - starts.iter().min()?));
    let sum = |counter: &dyn Fn(&Measurement) -> Option<u64>| {
        (processes.iter()).try_fold(0_u64, |sum, it| Some(sum.saturating_add(counter(it)?)))
    };
    let stage = |time: fn(&BlockTimes) -> u64| sum(&|it| it.blocks.as_ref().map(time));
    let blocks = processes.iter().filter_map(|it| it.blocks.as_ref());
    let mut latencies = Vec::from_iter(blocks.flat_map(|it| it.latencies_ns.iter().copied()));
    latencies.sort_unstable();
    Ok(Sample {
        note: without_secrets(slowest.note.as_deref().unwrap_or_default()),
        call: without_secrets(slowest.call.as_deref().unwrap_or_default()),
        mode: processes.iter().filter_map(|it| it.mode).max(),
        total_ns: Some(together.unwrap_or(0).max(slowest.total_ns)),
        stall_ns: slowest.stall_ns,
        open_ns: slowest.open_ns,
        read_ns: slowest.read_ns,
        touch_ns: slowest.touch_ns,
        cpu_ns: sum(&|it| it.cpu_ns),
        minor_faults: sum(&|it| it.minor_faults),
        major_faults: sum(&|it| it.major_faults),
        disk_read_bytes: sum(&|it| it.disk_read_bytes),
        requests: sum(&|it| it.requests),
        fetched_bytes: sum(&|it| it.fetched_bytes),
        peak_memory_bytes: sum(&|it| it.peak_memory_bytes),
        private_memory_bytes: sum(&|it| it.private_memory_bytes),
        stage_read_ns: stage(|it| it.read_ns),
        stage_transform_ns: stage(|it| it.transform_ns),
        stage_collate_ns: stage(|it| it.collate_ns),
        latency_p50_ns: percentile(&latencies, 50),
        latency_p95_ns: percentile(&latencies, 95),
        ..Sample::default()
    })
}

/// By nearest rank.
fn percentile(sorted: &[u64], percent: usize) -> Option<u64> {
    let place = (sorted.len() * percent).div_ceil(100).checked_sub(1)?;
    sorted.get(place).copied()
}

/// A stopwatch for the phases of a sample's overhead.
pub(super) struct Laps(Instant);

impl Laps {
    pub fn start() -> Self {
        Self(Instant::now())
    }

    /// The nanoseconds since the last lap.
    pub fn lap(&mut self) -> u64 {
        std::mem::replace(&mut self.0, Instant::now())
            .elapsed()
            .as_nanos() as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_go_by_nearest_rank() {
        let values: Vec<u64> = (1..=64).collect();
        assert_eq!(
            [50, 95].map(|it| percentile(&values, it)),
            [Some(32), Some(61)]
        );
        assert_eq!([percentile(&[7], 50), percentile(&[], 50)], [Some(7), None]);
    }

    #[test]
    fn a_process_that_starts_late_counts_from_the_common_signal() {
        let process = |start_ns, total_ns| Measurement {
            start_ns,
            total_ns,
            cpu_ns: Some(total_ns),
            ..Measurement::default()
        };
        let figures = |processes: &[_]| measured(processes).map(|it| (it.total_ns, it.cpu_ns));
        let late = [process(Some(100), 50), process(Some(130), 40)];
        assert_eq!(figures(&late), Ok((Some(70), Some(90))));
        let unclocked = [process(None, 50), process(Some(130), 40)];
        assert_eq!(figures(&unclocked), Ok((Some(50), Some(90))));
        assert!(figures(&[process(None, 0)]).is_err());
    }
}
