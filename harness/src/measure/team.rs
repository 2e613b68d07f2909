//! The processes of one read sample, from the signal to their digests.

use super::download::Download;
use crate::client::Worker;
use crate::model::{Sample, SampleError};
use crate::platform::host;
use crate::protocol::{Measurement, Reply, Request};

/// The processes of one sample.
pub(super) struct Team {
    pub workers: Vec<Worker>,
    /// Each worker's, unless it is holding its result.
    pub measurements: Vec<Option<Measurement>>,
    /// What has to be fetched before they can load.
    pub download: Option<Download>,
    /// Whether the kernel confirmed the cache state.
    pub is_confirmed: bool,
    /// The overhead so far.
    pub sample: Sample,
}

impl Team {
    /// Starts all timers, and returns when all have stopped.
    pub fn go(&mut self) -> Result<(), SampleError> {
        let stolen = host::stolen_ns();
        self.download.iter_mut().try_for_each(Download::run)?;
        for worker in &mut self.workers {
            worker.send(&Request::Go)?;
        }
        for worker in &mut self.workers {
            self.measurements.push(match worker.receive()? {
                Reply::Stopped => None,
                reply => Some(done(reply, "go")?),
            });
            worker.check_not_suspended()?;
        }
        self.sample.stolen_ns = stolen_since(stolen);
        Ok(())
    }

    pub fn release(&mut self) -> Result<(), SampleError> {
        let workers = self.workers.iter_mut().zip(&self.measurements);
        let mut holding = workers.filter(|(_, measurement)| measurement.is_none());
        holding.try_for_each(|(worker, _)| worker.send(&Request::Release))
    }

    pub fn collect(&mut self) -> Result<Vec<Measurement>, SampleError> {
        let workers = self.workers.drain(..).zip(self.measurements.drain(..));
        workers
            .map(|(mut worker, given)| given.map_or_else(|| done(worker.receive()?, "release"), Ok))
            .collect()
    }
}

fn done(reply: Reply, request: &str) -> Result<Measurement, SampleError> {
    match reply {
        Reply::Done(measurement) => Ok(*measurement),
        _ => Err(SampleError::Failed(format!(
            "the worker did not answer `{request}` with `done`"
        ))),
    }
}

pub(super) fn stolen_since(before: Option<u64>) -> Option<u64> {
    host::stolen_ns()?.checked_sub(before?)
}
