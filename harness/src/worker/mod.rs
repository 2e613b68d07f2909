//! `ztbench worker`: serves the Rust contenders over the [protocol](crate::protocol).

mod as_is;
mod call;
mod contenders;
mod loader;
mod slice;
mod task;
mod tensor;

use std::io::{BufRead, Write};

use anyhow::Result;
use ztbench_worker::{Runner, catch_panic};

use self::contenders::Entry;
use crate::model::Role;
use crate::protocol::{Action, Job, Measurement};
use crate::remote;

pub(crate) use crate::platform::threads::share_out;
pub(crate) use as_is::for_each_file;
#[cfg(test)]
pub(crate) use call::Inputs;
pub(crate) use call::{Call, Work, call};
pub(crate) use loader::{Loader, Sink};
pub(crate) use slice::{Runs, sliced_shape};
pub(crate) use task::{Goal, Source, Task};
pub(crate) use tensor::{AnyBytes, Shape, Tensor, ValueType};
pub(crate) use ztbench_worker::Timer;

/// Answers requests until `input` ends.
pub fn serve(input: impl BufRead, output: impl Write) -> Result<()> {
    ztbench_worker::serve(input, output, contenders::describe, take_sample)
}

fn take_sample(job: Job, runner: &mut Runner) -> Result<()> {
    let entry = contenders::find(&job.contender)?;
    let (action, hold) = (job.action, job.hold);
    let task = Task::new(job, &entry)?;
    let outcome = catch_panic(|| match action {
        Action::Write => write(&entry, &task, runner),
        Action::Read => read(&entry, &task, hold, runner),
    });
    let is_rival = matches!(entry.loader.role, Role::Rival | Role::Tuned);
    match is_rival && task.as_is.is_some() {
        true => outcome.map_err(as_is::excuse),
        false => outcome,
    }
}

fn write(entry: &Entry, task: &Task, runner: &mut Runner) -> Result<()> {
    let mut write = entry.library.prepare_write(task)?;
    // Made ahead, since the runner starts to time the sync when the reply comes.
    let call = Some(entry.call(task, None).code);
    let measurement = runner.time(false, |mut timer| {
        if let Some(note) = write()? {
            timer.note(note);
        }
        Ok(timer.stop())
    })?;
    runner.done(Measurement {
        call,
        ..measurement
    })
}

fn read(entry: &Entry, task: &Task, hold: bool, runner: &mut Runner) -> Result<()> {
    let read = entry.library.prepare_read(task)?;
    let before = remote::traffic();
    let mut measurement = runner.time(hold, read)?;
    if let Some(traffic) = remote::traffic().since(before) {
        measurement.requests = Some(traffic.requests);
        measurement.fetched_bytes = Some(traffic.bytes);
    }
    if task.as_is.is_some() {
        as_is::reconcile(task, &mut measurement.tensors)?;
    }
    measurement.call = Some(entry.call(task, measurement.mode).code);
    runner.done(measurement)
}
