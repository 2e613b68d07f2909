//! Decides which round comes next, so that time goes where it can change an answer.
//!
//! It reads only the log and a clock, and acts only through a [`Sampler`], so that its tests need
//! no process, no file and no waiting.

mod budget;
mod race;
mod rounds;
#[cfg(test)]
mod tests;
mod trials;
mod waves;

use std::collections::BTreeSet;
use std::time::Instant;

use anyhow::Result;
use rand_chacha::ChaCha8Rng;

use self::budget::Pace;
use super::log::Log;
use super::{Options, policy};
use crate::plan::{Capacity, DatasetPlan, Plan, Race};
use crate::stats::{Policy, Rule};

/// Carries out what the scheduler decides, and adds each sample to the log as it is taken.
/// Datasets and files go by their index in the plan.
pub(super) trait Sampler {
    /// What the machine has free now.
    fn capacity(&self) -> Capacity;

    /// Makes a dataset ready to be raced on `files`. Gives the files that exist already, or `None`
    /// if it has failed, and has ended the dataset's cells.
    fn open(
        &mut self,
        dataset: usize,
        files: &BTreeSet<usize>,
        log: &mut Log,
    ) -> Result<Option<BTreeSet<usize>>>;

    /// Says that the next round belongs to another race than the last.
    fn switch_race(&mut self);

    /// Writes, untimed, the files that `round` reads, where they are missing or due for renewal.
    fn provide_files(&mut self, round: &Round, log: &mut Log) -> Result<()>;

    /// Takes one sample for each turn. Gives its time, unless it has failed.
    fn take(&mut self, round: &Round, log: &mut Log) -> Result<Vec<Option<u64>>>;

    /// Frees the room that a written file takes.
    fn put_away(&mut self, dataset: usize, file: usize) -> Result<()>;

    fn close(&mut self, dataset: usize) -> Result<()>;
}

/// One sample of each open cell of a race, or of each strategy of one cell.
pub(super) struct Round<'a> {
    pub dataset: usize,
    pub race: &'a Race,
    /// From 0 within its race, or within its trials.
    pub number: u32,
    pub is_trial: bool,
    /// In random order.
    pub turns: Vec<Turn>,
    /// The cells that still need samples, whether or not they have a turn.
    pub open: Vec<usize>,
    /// Seeded for this round, for any further choice of order.
    pub rng: ChaCha8Rng,
}

/// One sample to take. Cells go by their index in the race.
#[derive(Clone, Debug)]
pub(super) struct Turn {
    pub cell: usize,
    pub strategy: Option<String>,
    /// The cell whose sample should lie close to this one in time.
    pub baseline: Option<usize>,
}

pub(super) struct Scheduler<'a> {
    plan: &'a Plan,
    policy: Policy,
    rule: Rule,
    deadline: Option<Instant>,
    clock: &'a dyn Fn() -> Instant,
    sampler: &'a mut dyn Sampler,
    log: Log<'a>,
    pace: Pace,
}

impl<'a> Scheduler<'a> {
    pub fn new(
        plan: &'a Plan,
        options: Options,
        clock: &'a dyn Fn() -> Instant,
        sampler: &'a mut dyn Sampler,
        log: Log<'a>,
    ) -> Self {
        Self {
            plan,
            policy: policy(plan),
            rule: options.rule,
            deadline: options.deadline,
            clock,
            sampler,
            log,
            pace: Pace::default(),
        }
    }

    fn dataset(&self, index: usize) -> &'a DatasetPlan {
        &self.plan.datasets[index]
    }

    fn now(&self) -> Instant {
        (self.clock)()
    }

    fn seconds_since(&self, start: Instant) -> f64 {
        (self.now() - start).as_secs_f64()
    }

    /// The rounds that every race takes whatever the time, with its warm-up.
    fn owed_rounds(&self) -> f64 {
        f64::from(self.plan.settings.warmup) + self.policy.least_rounds() as f64
    }

    fn announce(&mut self, activity: &str) {
        (self.log.observer).announce(activity, self.pace.seconds_owed());
    }
}
