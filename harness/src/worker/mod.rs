//! `ztbench worker`: serves the Rust contenders over the [protocol].

mod as_is;
mod call;
mod contenders;
mod loader;
mod slice;
mod task;
mod tensor;
mod timer;
mod touch;

use std::io::{BufRead, Write};
use std::panic::{self, AssertUnwindSafe};

use anyhow::{Context, Result, anyhow, bail, ensure};

use self::contenders::{Entry, Unsupported};
use self::touch::Touch;
use crate::model::Role;
use crate::protocol::{self, Action, Job, Measurement, Reply, Request};

pub(crate) use crate::platform::threads::share_out;
pub(crate) use as_is::for_each_file;
#[cfg(test)]
pub(crate) use call::Inputs;
pub(crate) use call::{Call, Work, call};
pub(crate) use loader::{Loader, Sink};
pub(crate) use slice::{Runs, sliced_shape};
pub(crate) use task::{Goal, Source, Task};
pub(crate) use tensor::{AnyBytes, Shape, Tensor, ValueType};
pub(crate) use timer::Timer;

/// Answers requests until `input` ends.
pub fn serve(input: impl BufRead, output: impl Write) -> Result<()> {
    let mut runner = Runner { input, output };
    while let Some(request) = runner.receive()? {
        match request {
            Request::Describe { names, .. } => runner.send(&Reply::Description {
                protocol: protocol::VERSION,
                contenders: contenders::describe(&names),
                debug_build: Some(cfg!(debug_assertions)),
            })?,
            Request::Prepare(job) => {
                if let Err(error) = take_sample(*job, &mut runner) {
                    runner.send(&refusal(&error))?;
                }
            }
            Request::Release | Request::Fork { .. } => {
                runner.send(&refusal(&anyhow!("this request was not expected")))?;
            }
            Request::Go => runner.send(&refusal(&anyhow!("`go` came before `prepare`")))?,
        }
    }
    Ok(())
}

/// The other end of the protocol.
struct Runner<R, W> {
    input: R,
    output: W,
}

impl<R: BufRead, W: Write> Runner<R, W> {
    fn receive(&mut self) -> Result<Option<Request>> {
        let mut line = String::new();
        if self.input.read_line(&mut line)? == 0 {
            return Ok(None);
        }
        serde_json::from_str(&line).context("the input is not a request of the worker protocol")
    }

    fn send(&mut self, reply: &Reply) -> Result<()> {
        Ok(protocol::send(&mut self.output, reply)?)
    }

    /// Says `ready`, and runs `timed` with a timer that starts at `go`. With `hold`, the timer
    /// says when it has stopped, and then waits for `release`.
    fn time(
        &mut self,
        hold: bool,
        timed: impl FnOnce(Timer) -> Result<Measurement>,
    ) -> Result<Measurement> {
        self.pause(&Reply::Ready, &Request::Go)
            .context("`prepare` was not followed by `go`")?;
        // A read comes without `hold` only from release 0.1.0, or in a race against it.
        let touch = if hold { Touch::Paced } else { Touch::Unpaced };
        let mut released = Ok(());
        let measurement = timed(Timer::start(touch, &mut || {
            if hold {
                released = self.pause(&Reply::Stopped, &Request::Release);
            }
        }));
        released.context("`stopped` was not followed by `release`")?;
        measurement
    }

    fn pause(&mut self, reply: &Reply, until: &Request) -> Result<()> {
        self.send(reply)?;
        let request = self.receive()?.context("the input ended")?;
        ensure!(request == *until, "another request came");
        Ok(())
    }

    fn done(&mut self, measurement: Measurement) -> Result<()> {
        self.send(&Reply::Done(Box::new(measurement)))?;
        // Whatever the caller holds stays allocated while the runner times the sync.
        self.input.fill_buf()?;
        Ok(())
    }
}

fn take_sample(job: Job, runner: &mut Runner<impl BufRead, impl Write>) -> Result<()> {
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

fn write(entry: &Entry, task: &Task, runner: &mut Runner<impl BufRead, impl Write>) -> Result<()> {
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

fn read(
    entry: &Entry,
    task: &Task,
    hold: bool,
    runner: &mut Runner<impl BufRead, impl Write>,
) -> Result<()> {
    let mut measurement = runner.time(hold, entry.library.prepare_read(task)?)?;
    if task.as_is.is_some() {
        as_is::reconcile(task, &mut measurement.tensors)?;
    }
    measurement.call = Some(entry.call(task, measurement.mode).code);
    runner.done(measurement)
}

/// Some libraries panic on a full disk or an odd tensor.
fn catch_panic(work: impl FnOnce() -> Result<()>) -> Result<()> {
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        let owned = payload.downcast_ref::<String>().map(String::as_str);
        let message = owned.or(payload.downcast_ref::<&str>().copied());
        bail!("panicked: {}", message.unwrap_or("no message"))
    })
}

fn refusal(error: &anyhow::Error) -> Reply {
    match error.downcast_ref() {
        Some(Unsupported(reason)) => Reply::Unsupported {
            reason: reason.clone(),
        },
        None => Reply::Failed {
            reason: format!("{error:#}"),
        },
    }
}
