//! One worker process, and the conversation with it.

use std::io;
use std::os::fd::OwnedFd;
use std::process::{Child, Stdio};
use std::time::{Duration, SystemTime};

use rustix::process::{Pid, Signal, kill_process};

use super::pipes::Pipes;
use super::{WorkerCommand, check_interrupt};
use crate::model::SampleError;
use crate::platform::process_group::ProcessGroup;
use crate::protocol::{self, Reply, Request};

/// The longest single wait, after which we look at the clock and for Ctrl-C.
const TICK: Duration = Duration::from_millis(100);
/// A wait that overran by this much was a suspension of this process or of the machine.
const SUSPENSION: Duration = Duration::from_secs(2);
/// How long to wait for the pipes of a dead worker to close.
const PIPE_GRACE: Duration = Duration::from_secs(2);
const TRACEBACK_GRACE: Duration = Duration::from_millis(500);
/// How much of a reply that makes no sense goes into a row.
const EXCERPT_BYTES: usize = 150;

/// What each reply may take.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub time: Duration,
    pub bytes: usize,
}

impl Limits {
    /// For replies that list no tensors.
    pub fn of_time(time: Duration) -> Self {
        Self {
            time,
            bytes: 8 << 20,
        }
    }
}

/// A running worker. Dropping it kills the process and all that it started, and waits for that.
pub struct Worker {
    process: Process,
    pipes: Pipes,
    limits: Limits,
    /// Set when a wait for a reply spanned a suspension.
    was_suspended: bool,
}

enum Process {
    Spawned(Child, ProcessGroup),
    /// The child of another worker, which reaps it.
    Forked(Pid),
}

impl Worker {
    pub fn spawn(worker: &WorkerCommand, limits: Limits) -> Result<Self, SampleError> {
        let mut command = worker.to_command();
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let group = ProcessGroup::around(&mut command);
        let cannot_start = |error: io::Error| {
            let reason = format!("cannot start `{}`: {error}", worker.program.display());
            match error.raw_os_error() {
                Some(libc::EAGAIN | libc::EMFILE | libc::ENFILE) => SampleError::Spoilt(format!(
                    "{reason}; raise the limit on processes (ulimit -u) or open files (ulimit -n)"
                )),
                _ => SampleError::Failed(reason),
            }
        };
        let mut child = command.spawn().map_err(cannot_start)?;
        let streams = [
            child.stdin.take().expect("stdin is piped").into(),
            child.stdout.take().expect("stdout is piped").into(),
            child.stderr.take().expect("stderr is piped").into(),
        ];
        Self::new(Process::Spawned(child, group), streams, limits).map_err(cannot_start)
    }

    pub(super) fn forked(pid: Pid, streams: [OwnedFd; 3], limits: Limits) -> io::Result<Self> {
        Self::new(Process::Forked(pid), streams, limits)
    }

    fn new(process: Process, streams: [OwnedFd; 3], limits: Limits) -> io::Result<Self> {
        Ok(Self {
            process,
            pipes: Pipes::new(streams)?,
            limits,
            was_suspended: false,
        })
    }

    pub fn process_id(&self) -> u32 {
        match &self.process {
            Process::Spawned(child, _) => child.id(),
            Process::Forked(pid) => pid.as_raw_pid() as u32,
        }
    }

    pub fn ask(&mut self, request: &Request) -> Result<Reply, SampleError> {
        self.send(request)?;
        self.receive()
    }

    pub fn send(&mut self, request: &Request) -> Result<(), SampleError> {
        let mut line = Vec::new();
        protocol::send(&mut line, request)?;
        self.pipes.send(&line);
        Ok(())
    }

    /// Waits for the next reply. A refusal comes back as an error.
    pub fn receive(&mut self) -> Result<Reply, SampleError> {
        let line = self.receive_line()?;
        match serde_json::from_slice(&line) {
            Ok(Reply::Unsupported { reason }) => Err(SampleError::Unsupported(reason)),
            Ok(Reply::Skipped { reason }) => Err(SampleError::Skipped(reason)),
            Ok(Reply::Failed { reason }) => Err(SampleError::Failed(reason)),
            Ok(reply) => Ok(reply),
            Err(error) => {
                let start = String::from_utf8_lossy(&line[..line.len().min(EXCERPT_BYTES)]);
                Err(SampleError::Failed(format!(
                    "the worker's reply is not valid ({error}): {}",
                    start.trim()
                )))
            }
        }
    }

    /// Waits for the answer to `prepare`.
    pub fn expect_ready(&mut self) -> Result<(), SampleError> {
        let reply = self.receive()?;
        self.was_suspended = false;
        let wrong =
            || SampleError::Failed("the worker did not answer `prepare` with `ready`".into());
        (reply == Reply::Ready).then_some(()).ok_or_else(wrong)
    }

    /// A time that spans a suspension says nothing of the library.
    pub fn check_not_suspended(&self) -> Result<(), SampleError> {
        let spoilt = || SampleError::Spoilt("the run was suspended during every try".into());
        (!self.was_suspended).then_some(()).ok_or_else(spoilt)
    }

    fn receive_line(&mut self) -> Result<Vec<u8>, SampleError> {
        // This clock runs on while the machine sleeps, so it shows that kind of suspension too.
        let (mut waited, mut last_look) = (Duration::ZERO, SystemTime::now());
        loop {
            check_interrupt()?;
            let Limits { time, bytes } = self.limits;
            if let Some(line) = self.pipes.take_reply() {
                return Ok(line);
            } else if !self.pipes.output_is_open() {
                return Err(self.died());
            } else if self.pipes.pending_bytes() > bytes {
                let mib = bytes >> 20;
                return Err(self.fail(&format!("the worker's reply is longer than {mib} MiB")));
            } else if waited >= time {
                let seconds = time.as_secs_f64();
                self.ask_where_it_hangs();
                return Err(self.fail(&format!(
                    "the worker hung: no reply in {seconds:.0} s (see --timeout)"
                )));
            }
            self.pipes.wait(TICK);
            let step = last_look.elapsed().unwrap_or(TICK);
            last_look = SystemTime::now();
            if step > TICK + SUSPENSION {
                self.was_suspended = true;
            } else {
                waited += step;
            }
        }
    }

    /// Python's worker answers this signal with a traceback.
    fn ask_where_it_hangs(&mut self) {
        let pid = match &self.process {
            Process::Spawned(child, _) => Pid::from_child(child),
            Process::Forked(pid) => *pid,
        };
        if self.pipes.errors_are_open() {
            kill_process(pid, Signal::TERM).ok();
            self.wait_for_last_words(TRACEBACK_GRACE);
        }
    }

    fn wait_for_last_words(&mut self, time: Duration) {
        let start = std::time::Instant::now();
        while self.pipes.errors_are_open() && start.elapsed() < time {
            self.pipes.wait(TICK);
            while self.pipes.take_reply().is_some() {}
        }
    }

    fn died(&mut self) -> SampleError {
        // Its output closes a moment before it exits, and our kill must not replace its status.
        let Process::Spawned(child, _) = &mut self.process else {
            return self.fail("the worker died");
        };
        let status = (0..PIPE_GRACE.as_millis() / 5).find_map(|_| {
            std::thread::sleep(Duration::from_millis(5));
            child.try_wait().ok().flatten()
        });
        match status {
            Some(status) => self.fail(&format!("the worker died ({status})")),
            None => self.fail("the worker closed its output without a reply"),
        }
    }

    /// Ends the worker, and adds the end of its standard error to `what`.
    fn fail(&mut self, what: &str) -> SampleError {
        self.stop();
        SampleError::Failed(match self.pipes.last_words().as_str() {
            "" => what.to_owned(),
            words => format!("{what}: {words}"),
        })
    }

    fn stop(&mut self) {
        match &mut self.process {
            Process::Spawned(child, group) => {
                group.kill();
                child.kill().ok();
                child.wait().ok();
            }
            // While the stream is open, the number cannot have gone to another process.
            Process::Forked(pid) => {
                self.pipes.wait(Duration::ZERO);
                if self.pipes.errors_are_open() {
                    kill_process(*pid, Signal::KILL).ok();
                }
            }
        }
        // The stream closes once the worker's own children are gone too, and their mappings.
        self.wait_for_last_words(PIPE_GRACE);
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.stop();
    }
}
