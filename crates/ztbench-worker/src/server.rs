//! The worker's side of the conversation.

use std::fmt;
use std::io::{BufRead, Write};
use std::mem::discriminant;
use std::panic::{self, AssertUnwindSafe};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::Timer;
use crate::protocol::{self, Measurement, Reply, Request};

/// The error for what a library cannot do anywhere. It makes the row `unsupported`.
#[derive(Debug)]
pub struct Unsupported(pub String);

impl fmt::Display for Unsupported {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Unsupported {}

/// Answers requests until `input` ends.
///
/// `describe` gets the names that the user asked for. `sample` does what is not timed, and then
/// calls [`Runner::time`] and [`Runner::done`]. Its error or panic becomes the row's reason.
pub fn serve<Job: DeserializeOwned, Contender: Serialize>(
    mut input: impl BufRead,
    mut output: impl Write,
    describe: impl Fn(&[String]) -> Vec<Contender>,
    mut sample: impl FnMut(Job, &mut Runner) -> Result<()>,
) -> Result<()> {
    let mut runner = Runner {
        input: &mut input,
        output: &mut output,
    };
    while let Some(request) = runner.receive()? {
        let outcome = match request {
            Request::Describe { names, .. } => {
                let description = Reply::Description {
                    protocol: protocol::VERSION,
                    contenders: describe(&names),
                    debug_build: Some(cfg!(debug_assertions)),
                };
                Ok(protocol::send(&mut runner.output, &description)?)
            }
            Request::Prepare(job) => catch_panic(|| sample(*job, &mut runner)),
            Request::Go => Err(anyhow!("`go` came before `prepare`")),
            Request::Release | Request::Fork { .. } => {
                Err(anyhow!("this request was not expected"))
            }
        };
        if let Err(error) = outcome {
            runner.send(&refusal(&error))?;
        }
    }
    Ok(())
}

/// The other end of the protocol.
pub struct Runner<'a> {
    input: &'a mut dyn BufRead,
    output: &'a mut dyn Write,
}

impl Runner<'_> {
    /// Says `ready`, and runs `timed` with a timer that starts at `go`. With `hold`, the timer
    /// says when it has stopped, and then waits for `release`.
    pub fn time(
        &mut self,
        hold: bool,
        timed: impl FnOnce(Timer) -> Result<Measurement>,
    ) -> Result<Measurement> {
        self.pause(&Reply::Ready, &Request::Go)
            .context("`prepare` was not followed by `go`")?;
        let mut released = Ok(());
        let measurement = timed(Timer::start(&mut || {
            if hold {
                released = self.pause(&Reply::Stopped, &Request::Release);
            }
        }));
        released.context("`stopped` was not followed by `release`")?;
        measurement
    }

    /// Reports the sample. Whatever the caller holds stays allocated while the runner times a sync.
    pub fn done(&mut self, measurement: Measurement) -> Result<()> {
        self.send(&Reply::Done(Box::new(measurement)))?;
        self.input.fill_buf()?;
        Ok(())
    }

    fn pause(&mut self, reply: &Reply<()>, until: &Request<IgnoredAny>) -> Result<()> {
        self.send(reply)?;
        let request = self.receive()?.context("the input ended")?;
        ensure!(
            discriminant(&request) == discriminant(until),
            "another request came"
        );
        Ok(())
    }

    fn receive<Job: DeserializeOwned>(&mut self) -> Result<Option<Request<Job>>> {
        let mut line = String::new();
        if self.input.read_line(&mut line)? == 0 {
            return Ok(None);
        }
        serde_json::from_str(&line).context("the input is not a request of the worker protocol")
    }

    fn send(&mut self, reply: &Reply<()>) -> Result<()> {
        Ok(protocol::send(&mut self.output, reply)?)
    }
}

/// Turns a panic into an error. Some libraries panic on a full disk or an odd tensor.
pub fn catch_panic(work: impl FnOnce() -> Result<()>) -> Result<()> {
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        let owned = payload.downcast_ref::<String>().map(String::as_str);
        let message = owned.or(payload.downcast_ref::<&str>().copied());
        bail!("panicked: {}", message.unwrap_or("no message"))
    })
}

fn refusal(error: &anyhow::Error) -> Reply<()> {
    match error.downcast_ref() {
        Some(Unsupported(reason)) => Reply::Unsupported {
            reason: reason.clone(),
        },
        None => Reply::Failed {
            reason: format!("{error:#}"),
        },
    }
}
