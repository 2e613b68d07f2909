//! The processes of one sample, from their start to their measurements.

use std::cell::Cell;
use std::collections::HashMap;
use std::rc::Rc;

use crate::client::{Launcher, Limits, Worker, WorkerCommand};
use crate::model::SampleError;
use crate::plan::Loader;
use crate::platform::process_tree::TreeUsage;
use crate::protocol::{Job, Measurement, Reply, Request};

#[derive(Default)]
pub(super) struct Starter {
    launcher: Launcher,
    /// By worker and contender: whether its last sample gave its own CPU time and peak memory.
    /// Looking from outside reads all of `/proc`, which such a one is spared.
    measures_itself: HashMap<(WorkerCommand, String), Rc<Cell<bool>>>,
}

pub(super) struct Processes {
    workers: Vec<Worker>,
    /// Each worker's, unless it is holding its result.
    measurements: Vec<Option<Measurement>>,
    measures_itself: Rc<Cell<bool>>,
    /// What each used between `go` and its answer, as seen from outside.
    observed: Vec<Option<TreeUsage>>,
}

impl Starter {
    /// Starts a process for each job, without waiting for them to be ready.
    pub fn start(
        &mut self,
        loader: &Loader,
        jobs: impl IntoIterator<Item = Job>,
        limits: Limits,
    ) -> Result<Processes, SampleError> {
        let (command, contender) = (&loader.entry.worker, &loader.entry.contender);
        let start = |job| (self.launcher).start(command, contender.forks, job, limits);
        let workers = jobs.into_iter().map(start).collect::<Result<_, _>>()?;
        let key = (command.clone(), contender.name.clone());
        Ok(Processes {
            workers,
            measurements: Vec::new(),
            measures_itself: self.measures_itself.entry(key).or_default().clone(),
            observed: Vec::new(),
        })
    }
}

impl Processes {
    pub fn expect_ready(&mut self) -> Result<(), SampleError> {
        self.workers.iter_mut().try_for_each(Worker::expect_ready)
    }

    /// Starts all timers, and returns when all have stopped.
    pub fn go(&mut self) -> Result<(), SampleError> {
        let before = self.observe();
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
        let both = before.into_iter().zip(self.observe());
        self.observed = both
            .map(|(before, now)| Some(now?.since(before?)))
            .collect();
        Ok(())
    }

    fn observe(&self) -> Vec<Option<TreeUsage>> {
        let usage = |worker: &Worker| match self.measures_itself.get() {
            true => None,
            false => TreeUsage::of(worker.process_id()),
        };
        self.workers.iter().map(usage).collect()
    }

    /// Whether any waits for `release` to compute its digests.
    pub fn is_holding(&self) -> bool {
        self.measurements.iter().any(Option::is_none)
    }

    pub fn release(&mut self) -> Result<(), SampleError> {
        let workers = self.workers.iter_mut().zip(&self.measurements);
        let mut holding = workers.filter(|(_, measurement)| measurement.is_none());
        holding.try_for_each(|(worker, _)| worker.send(&Request::Release))
    }

    /// Waits for each one's measurement, and ends it.
    pub fn collect(self) -> Result<Vec<Measurement>, SampleError> {
        let each = (self.workers.into_iter()).zip(self.measurements.into_iter().zip(self.observed));
        each.map(|(mut worker, (given, observed))| {
            let mut it = given.map_or_else(|| done(worker.receive()?, "release"), Ok)?;
            (self.measures_itself).set(it.cpu_ns.is_some() && it.peak_memory_bytes.is_some());
            it.cpu_ns = it.cpu_ns.or(observed.map(|it| it.cpu_ns));
            if let (None, Some(seen)) = (it.peak_memory_bytes, observed) {
                it.peak_memory_bytes = Some(seen.peak_bytes);
                it.private_memory_bytes.get_or_insert(seen.private_bytes);
            }
            Ok(it)
        })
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
