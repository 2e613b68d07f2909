//! What holds for all cells of a sweep.

use std::time::Duration;

use super::{Amount, Count};
use crate::dataset::BlockPlan;

const DEFAULT_PRECISION: f64 = 5.0;
const DEFAULT_BUDGET: f64 = 2.0;

/// The flags, and the scenario keys of the same names, that say how to sample.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Measuring")]
pub struct Sampling {
    /// Take this many timed rounds, whatever the verdicts and the budget
    #[arg(long, value_name = "N")]
    pub runs: Option<Count<100_000>>,
    /// Go on until the cells near the baseline or the leader are known this well [default: 5]
    #[arg(long, value_name = "PERCENT")]
    pub precision: Option<Amount>,
    /// Stop after this long; only the first 3 rounds may overrun it [default: the sweep's, or 2]
    #[arg(long, value_name = "MINUTES")]
    pub budget: Option<Amount>,
    /// The contender that the others are compared with [default: safetensors, or else the first]
    #[arg(long, value_name = "NAME")]
    pub baseline: Option<String>,
    /// Rounds before the timed ones [default: 1]
    #[arg(long, value_name = "N")]
    pub warmup: Option<u16>,
    /// Decides the data, the selections and the order of the contenders [default: 0]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// The number of reads in `blocks`. Its flag is among the [`LoaderFlags`](super::LoaderFlags).
    #[arg(skip)]
    pub reads: Option<Count<1_000_000>>,
    /// The reads in each batch of `blocks` [default: 4]
    #[arg(long, value_name = "N")]
    pub batch: Option<Count<1_000_000>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// The timed rounds. `None` leaves them to the precision and the budget.
    pub runs: Option<u32>,
    /// In percent.
    pub precision: f64,
    /// In minutes, if a flag or a key gave it.
    pub budget: Option<f64>,
    pub baseline: Option<String>,
    pub warmup: u32,
    pub seed: u64,
    /// The number of reads in `blocks`.
    pub reads: usize,
    /// The reads in each of its batches.
    pub batch: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            runs: None,
            precision: DEFAULT_PRECISION,
            budget: None,
            baseline: None,
            warmup: 1,
            seed: 0,
            reads: BlockPlan::DEFAULT_READS,
            batch: BlockPlan::DEFAULT_BATCH,
        }
    }
}

impl Settings {
    pub fn apply(&mut self, given: &Sampling) {
        if given.runs.is_some() || given.precision.is_some() || given.budget.is_some() {
            self.runs = given.runs.map(|runs| runs.0 as u32);
        }
        self.precision = given.precision.map_or(self.precision, |it| it.0);
        self.budget = given.budget.map(|it| it.0).or(self.budget);
        self.baseline = given.baseline.clone().or(self.baseline.take());
        self.warmup = given.warmup.map_or(self.warmup, u32::from);
        self.seed = given.seed.unwrap_or(self.seed);
        self.reads = given.reads.map_or(self.reads, |it| it.0 as usize);
        self.batch = given.batch.map_or(self.batch, |it| it.0 as usize);
    }

    pub fn minutes(&self) -> f64 {
        self.budget.unwrap_or(DEFAULT_BUDGET)
    }

    /// `None` if the rounds are fixed.
    pub fn time_limit(&self) -> Option<Duration> {
        (self.runs.is_none()).then(|| Duration::from_secs_f64(self.minutes() * 60.0))
    }
}
