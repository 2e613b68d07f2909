//! From the outcome of a sample to its row.

use std::path::Path;

use anyhow::Result;

use super::Run;
use super::round::Slot;
use crate::model::{Sample, SampleError, Scenario, Status};
use crate::plan::{Cell, DatasetPlan, Race};
use crate::remote::without_secrets;

impl Run<'_> {
    /// Records how a sample ended. Gives its time if it went well.
    pub(super) fn conclude(
        &mut self,
        dataset: &DatasetPlan,
        race: &Race,
        cell: &Cell,
        slot: Slot,
        how: Sample,
        outcome: Result<Sample, SampleError>,
    ) -> Result<Option<u64>> {
        let figures = match outcome {
            Ok(figures) => figures,
            // A strategy that cannot run here only leaves its trial.
            Err(error)
                if slot.is_trial
                    && matches!(error.status(), Some(Status::Unsupported | Status::Skipped)) =>
            {
                self.refusal(&error)?
            }
            Err(error) if race.task.is_write() => {
                return self.end_users_of(dataset, cell.file, &error).map(|()| None);
            }
            Err(error) => return self.end(dataset, race, cell, &error).map(|()| None),
        };
        let time = figures.durable_ns.or(figures.total_ns);
        let warmups = self.ledger.history(&dataset.key_of(race, cell)).warmups;
        let is_blocks = race.task.scenario == Some(Scenario::Blocks);
        let sample = Sample {
            round: slot.round,
            burst: slot.burst,
            trial: slot.is_trial,
            warmup: slot.is_trial || warmups < self.plan.settings.warmup,
            retries: how.retries,
            strategy: how.strategy,
            block_reads: is_blocks
                .then_some((self.plan.settings.reads * race.task.processes) as u64),
            ..figures
        };
        self.record(dataset, race, cell, sample)?;
        Ok(time)
    }

    fn record(
        &mut self,
        dataset: &DatasetPlan,
        race: &Race,
        cell: &Cell,
        sample: Sample,
    ) -> Result<()> {
        let key = dataset.key_of(race, cell);
        self.ledger.record(Sample {
            attempt: self.ledger.history(&key).attempt,
            cell: key,
            profile: cell.profile.clone(),
            baseline: cell.baseline.clone(),
            tensor_count: Some(dataset.tensor_count),
            data_bytes: Some(dataset.bytes),
            machine: self.options.machine.to_owned(),
            ..sample
        })
    }

    /// The row that tells of `error`. An interruption ends the run instead.
    fn refusal(&self, error: &SampleError) -> Result<Sample> {
        // Results get published, and these folders tell of the user and mean nothing afterwards.
        let models = self
            .plan
            .datasets
            .iter()
            .filter_map(|it| it.checkpoint.as_ref()?.path.parent());
        let mut note = without_secrets(&error.to_string());
        let prefix = self.scratch.prefix.iter().map(|it| Path::new(it.url()));
        for folder in prefix
            .chain([self.scratch.path()])
            .chain(models.filter(|it| it.parent().is_some()))
        {
            note = note.replace(&format!("{}/", ztensor::display_name(folder)), "");
        }
        Ok(Sample {
            status: error.status().ok_or(SampleError::Interrupted)?,
            note,
            ..Sample::default()
        })
    }

    /// Ends `cell` with a row that says why, unless it has ended.
    pub(super) fn end(
        &mut self,
        dataset: &DatasetPlan,
        race: &Race,
        cell: &Cell,
        error: &SampleError,
    ) -> Result<()> {
        let (key, mut sample) = (dataset.key_of(race, cell), self.refusal(error)?);
        if !self.ledger.is_live(&key) {
            return Ok(());
        }
        if sample.status == Status::Failed {
            let (data, contender) = (dataset.key.label(), cell.contender.label());
            self.progress
                .say(format!("failed: {contender} on {data}: {}", sample.note));
        }
        let history = self.ledger.history(&key);
        sample.round = history.last_round.map_or(0, |last| last + 1);
        sample.warmup = history.warmups < self.plan.settings.warmup;
        self.record(dataset, race, cell, sample)
    }

    /// Ends the write of `file`, and every cell that reads it.
    pub(super) fn end_users_of(
        &mut self,
        dataset: &DatasetPlan,
        file: usize,
        error: &SampleError,
    ) -> Result<()> {
        for race in &dataset.races {
            for cell in race.cells.iter().filter(|cell| cell.file == file) {
                self.end(dataset, race, cell, error)?;
            }
        }
        Ok(())
    }
}
