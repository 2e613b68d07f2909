//! Writing the files that a round reads, and writing them anew as a race goes on.

use anyhow::Result;

use super::Run;
use super::burst::Forecast;
use super::files::Stage;
use super::race::OpenRace;
use super::round::TRIES;
use crate::model::{CellKey, Sample, SampleError, Task};
use crate::plan::DatasetPlan;
use crate::stats::Policy;

/// Where a file lies on the disk and in memory moves all its samples by a few percent, so a long
/// race gets new files. A gate renews them after so many rounds, whatever that costs.
const GATE_ROUNDS_PER_FILE: usize = 5;
/// Other races wait for so many rounds, and until reading has taken this many times as long as
/// writing.
const ROUNDS_PER_FILE: usize = 12;
const READING_PER_WRITING: f64 = 3.0;
/// A very long race may keep a file for up to this share of its rounds so far.
const SHARE_PER_FILE: f64 = 1.0 / 16.0;

impl Run<'_> {
    /// Writes, untimed, each file of `cells` that is missing or due for renewal.
    pub(super) fn provide_files(
        &mut self,
        stage: &mut Stage,
        race: &OpenRace,
        cells: &[usize],
    ) -> Result<()> {
        let mut due = Vec::new();
        for &cell in cells {
            let file = race.race.cells[cell].file;
            let is_due = stage.files.get(&file).is_none_or(|it| {
                let rounds = it.rounds.get(&race.race.task).copied().unwrap_or(0);
                let is_cheap = it.read_seconds >= it.write_seconds * READING_PER_WRITING;
                let taken = self.ledger.history(&race.keys[cell]).times.rounds();
                let has_had_its_share = rounds as f64 >= taken as f64 * SHARE_PER_FILE;
                let is_ours = !it.is_reused && stage.dataset.files[file].writer.is_some();
                is_ours
                    && it.remote.is_none()
                    && has_had_its_share
                    && match self.policy {
                        Policy::Rounds(_) => false,
                        Policy::Gate { .. } => rounds >= GATE_ROUNDS_PER_FILE,
                        Policy::Verdicts { .. } => rounds >= ROUNDS_PER_FILE && is_cheap,
                    }
            });
            if is_due && self.ledger.is_live(&race.keys[cell]) && !due.contains(&file) {
                due.push(file);
            }
        }
        stage.free_places(due.iter().copied());
        for file in due {
            let strategy = self.write_strategy(stage.dataset, file);
            let (outcome, _) = self.write(stage, file, strategy.as_deref(), Forecast::default());
            if let Err(error) = outcome {
                self.end_users_of(stage.dataset, file, &error)?;
            }
        }
        Ok(())
    }

    /// Writes `file`, with as many tries as it takes, and gives their number less one.
    pub(super) fn write(
        &mut self,
        stage: &mut Stage,
        file: usize,
        strategy: Option<&str>,
        forecast: Forecast,
    ) -> (Result<Sample, SampleError>, u32) {
        let mut retries = 0;
        loop {
            match self.sampler.write(stage, file, strategy, forecast) {
                Err(SampleError::Spoilt(_)) if retries + 1 < TRIES => retries += 1,
                outcome => {
                    // Every write finds the cache as empty as the last one did.
                    stage.files.get(&file).map(|it| it.listing.evict());
                    return (outcome, retries);
                }
            }
        }
    }

    fn write_strategy(&self, dataset: &DatasetPlan, file: usize) -> Option<String> {
        let key = CellKey {
            dataset: dataset.key.clone(),
            task: Task::WRITE,
            contender: dataset.files[file].writer.as_ref()?.key.clone(),
        };
        self.ledger.history(&key).strategy.clone()
    }
}
