//! The samples of a run, sorted into their cells.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;

use crate::model::{CellKey, Mode, Profile, Sample, Status};
use crate::stats::{Times, median};

/// One cell's latest attempt.
pub(super) struct Cell<'a> {
    /// The sample that ended it, or else its last one.
    pub last: &'a Sample,
    /// Its timed samples. One bad sample puts the others in doubt, and so leaves none.
    pub timed: Vec<&'a Sample>,
    pub times: Times,
    /// Whether any sample went well, a warm-up included.
    pub has_worked: bool,
}

/// Each cell that has a timed sample or a reason for having none.
pub(super) fn cells(samples: &[Sample]) -> BTreeMap<&CellKey, Cell<'_>> {
    let mut sorted: BTreeMap<&CellKey, Vec<&Sample>> = BTreeMap::new();
    for sample in samples.iter().filter(|sample| !sample.trial) {
        sorted.entry(&sample.cell).or_default().push(sample);
    }
    let cells = sorted.into_iter();
    cells
        .filter_map(|(key, samples)| Some((key, Cell::of(samples)?)))
        .collect()
}

/// The first and the last timed round of each cell that has any.
pub(super) fn spans(samples: &[Sample]) -> HashMap<CellKey, RangeInclusive<u32>> {
    let span = |(key, cell): (&CellKey, Cell)| {
        let rounds = || cell.timed.iter().map(|sample| sample.round);
        Some((key.clone(), rounds().min()?..=rounds().max()?))
    };
    cells(samples).into_iter().filter_map(span).collect()
}

impl<'a> Cell<'a> {
    fn of(mut samples: Vec<&'a Sample>) -> Option<Self> {
        let attempt = samples.iter().map(|sample| sample.attempt).max()?;
        samples.retain(|sample| sample.attempt == attempt);
        let has_worked = samples.iter().any(|sample| sample.status == Status::Ok);
        samples.retain(|sample| !sample.warmup || sample.status != Status::Ok);
        let last = *samples.iter().max_by_key(|sample| sample.status)?;
        samples.retain(|_| last.status == Status::Ok);
        let mut times = Times::default();
        for sample in &samples {
            if let Some(time) = sample.counted_ns() {
                times.add(sample.round, sample.burst, time as f64);
            }
        }
        Some(Self {
            last,
            timed: samples,
            times,
            has_worked,
        })
    }

    /// A cell counts as owned only if every sample was.
    pub fn mode(&self) -> Option<Mode> {
        let delivered = self.timed.iter().filter_map(|sample| sample.mode).max();
        delivered.or(Profile::released_mode(&self.last.cell.contender.name))
    }

    pub fn values(&self, column: fn(&Sample) -> Option<u64>) -> impl Iterator<Item = f64> {
        let values = self.timed.iter().filter_map(move |sample| column(sample));
        values.map(|value| value as f64)
    }

    pub fn median(&self, column: fn(&Sample) -> Option<u64>) -> Option<f64> {
        median(self.values(column))
    }
}
