//! What has been recorded of each cell. The samples are a run's only state, which is why it can
//! resume after any of them.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::Result;

use super::Record;
use crate::model::{CellKey, DatasetKey, Mode, Sample, Status, Task};
use crate::stats::Times;

pub(super) struct Ledger<'a> {
    record: Record<'a>,
    cells: HashMap<CellKey, History>,
    last_rounds: HashMap<(DatasetKey, Task), u32>,
}

/// One cell's latest attempt.
#[derive(Debug, Default)]
pub(super) struct History {
    pub attempt: u32,
    pub times: Times,
    pub warmups: u32,
    pub last_round: Option<u32>,
    /// Anything but `Ok` ends the cell.
    pub status: Status,
    /// The strategy of the samples so far, which the rest have to share.
    pub strategy: Option<String>,
    pub mode: Option<Mode>,
    /// The memory that its last sample took for itself.
    pub allocation: Option<u64>,
    /// The time of its quickest sample, among warm-ups and trials too.
    pub quickest: Option<Duration>,
}

impl<'a> Ledger<'a> {
    pub fn new(earlier: &[Sample], retry_failed: bool, record: Record<'a>) -> Self {
        let mut ledger = Self {
            record,
            cells: HashMap::new(),
            last_rounds: HashMap::new(),
        };
        earlier.iter().for_each(|sample| ledger.add(sample));
        for history in ledger.cells.values_mut() {
            if retry_failed && history.status == Status::Failed {
                *history = History::of_attempt(history.attempt + 1);
            }
        }
        ledger
    }

    pub fn record(&mut self, sample: Sample) -> Result<()> {
        self.add(&sample);
        (self.record)(sample)
    }

    pub fn history(&self, cell: &CellKey) -> &History {
        static NEW: LazyLock<History> = LazyLock::new(History::default);
        self.cells.get(cell).unwrap_or(&NEW)
    }

    pub fn is_live(&self, cell: &CellKey) -> bool {
        self.history(cell).status == Status::Ok
    }

    pub fn last_round(&self, dataset: &DatasetKey, task: Task) -> Option<u32> {
        self.last_rounds.get(&(dataset.clone(), task)).copied()
    }

    pub fn set_strategy(&mut self, cell: &CellKey, name: String) {
        self.cells.entry(cell.clone()).or_default().strategy = Some(name);
    }

    fn add(&mut self, sample: &Sample) {
        let history = self.cells.entry(sample.cell.clone()).or_default();
        if sample.attempt > history.attempt {
            *history = History::of_attempt(sample.attempt);
        }
        let allocation = sample.private_memory_bytes.or(sample.peak_memory_bytes);
        let time = sample.durable_ns.or(sample.total_ns);
        let times = time.map(Duration::from_nanos).into_iter();
        history.quickest = times.chain(history.quickest).min();
        if sample.trial {
            history.allocation = history.allocation.max(allocation);
            return;
        }
        history.status = history.status.max(sample.status);
        if sample.status != Status::Ok {
            return;
        }
        history.warmups += u32::from(sample.warmup);
        if let Some(time) = sample.counted_ns() {
            history.times.add(sample.round, sample.burst, time as f64);
        }
        history.last_round = history.last_round.max(Some(sample.round));
        history.strategy = Some(sample.strategy.clone()).filter(|name| !name.is_empty());
        (history.mode, history.allocation) = (history.mode.max(sample.mode), allocation);
        let race = (sample.cell.dataset.clone(), sample.cell.task);
        let last = self.last_rounds.entry(race).or_default();
        *last = sample.round.max(*last);
    }
}

impl History {
    fn of_attempt(attempt: u32) -> Self {
        Self {
            attempt,
            ..Self::default()
        }
    }
}
