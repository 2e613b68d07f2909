//! One worker process, and the conversation with it.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::io::{BufRead, BufReader, Read};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;
use std::{env, io, thread};

use super::{Miss, interrupt};
use crate::platform::process_group::ProcessGroup;
use crate::protocol::{self, Contender, Reply, Request};

/// Far above the digests of a million tensors, but an end to a worker that never ends its line.
const LONGEST_REPLY: u64 = 1 << 30;
/// How much of a worker's standard error, and of a reply that makes no sense, goes into a row.
const EXCERPT_BYTES: usize = 600;
/// How long to wait for the pipes of a dead worker to close.
const PIPE_GRACE: Duration = Duration::from_secs(2);

/// How to start a worker.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WorkerCommand {
    pub program: PathBuf,
    pub args: Vec<OsString>,
    pub env: Vec<(OsString, OsString)>,
    /// Where it starts, if not in our working folder.
    pub folder: Option<PathBuf>,
}

impl WorkerCommand {
    pub fn new(
        program: impl Into<PathBuf>,
        args: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Self {
        Self {
            program: program.into(),
            args: args.into_iter().map(Into::into).collect(),
            ..Self::default()
        }
    }

    /// The worker inside this very binary.
    pub fn built_in() -> io::Result<Self> {
        // This link keeps working when a rebuild replaces the binary in the middle of a sweep.
        let link = PathBuf::from(format!("/proc/{}/exe", std::process::id()));
        let program = env::current_exe()?;
        let usable = link.read_link().is_ok_and(|target| target == program);
        Ok(Self::new(if usable { link } else { program }, ["worker"]))
    }

    /// Our binary by its own name while that still exists, so that `top` shows what a worker is.
    fn resolved_program(&self) -> PathBuf {
        let target = self.program.read_link().ok();
        let target = target.filter(|target| self.program.starts_with("/proc") && target.exists());
        target.unwrap_or_else(|| self.program.clone())
    }

    /// Asks the worker for its contenders. `names` are those that the user asked for.
    pub fn describe(&self, names: &[String], limit: Duration) -> Result<Vec<Contender>, Miss> {
        Ok(self.describe_build(names, limit)?.0)
    }

    /// As [`Self::describe`], and whether the worker is a debug build, if it says.
    pub fn describe_build(
        &self,
        names: &[String],
        limit: Duration,
    ) -> Result<(Vec<Contender>, Option<bool>), Miss> {
        let request = Request::Describe {
            protocol: protocol::VERSION,
            names: names.to_vec(),
        };
        match Worker::spawn(self, limit)?.ask(request)? {
            Reply::Description {
                contenders,
                debug_build,
                ..
            } => Ok((contenders, debug_build)),
            _ => Err(Miss::Failed(
                "the worker did not answer `describe` with `description`".into(),
            )),
        }
    }
}

/// A running worker. Dropping it kills the process and all that it started.
pub(super) struct Worker {
    child: Child,
    group: ProcessGroup,
    requests: Sender<Request>,
    replies: Receiver<Vec<u8>>,
    last_words: Receiver<String>,
    limit: Duration,
}

impl Worker {
    /// `limit` is how long each reply may take.
    pub fn spawn(worker: &WorkerCommand, limit: Duration) -> Result<Self, Miss> {
        let mut command = Command::new(worker.resolved_program());
        command.args(&worker.args).envs(worker.env.iter().cloned());
        if let Some(folder) = &worker.folder {
            command.current_dir(folder);
        }
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let group = ProcessGroup::around(&mut command);
        let mut child = command.spawn().map_err(|error| {
            Miss::Failed(format!(
                "cannot start `{}`: {error}",
                worker.program.display()
            ))
        })?;

        // A thread for each pipe, so that a stuck worker cannot block us on any of them.
        let mut stdin = child.stdin.take().expect("stdin is piped");
        let stdout = child.stdout.take().expect("stdout is piped");
        let stderr = child.stderr.take().expect("stderr is piped");
        let (requests, to_send) = mpsc::channel();
        let (reply_sender, replies) = mpsc::sync_channel(1);
        let (words_sender, last_words) = mpsc::channel();
        thread::spawn(move || {
            to_send
                .iter()
                .try_for_each(|it| protocol::send(&mut stdin, &it))
        });
        thread::spawn(move || reply_lines(stdout).try_for_each(|line| reply_sender.send(line)));
        thread::spawn(move || words_sender.send(tail(stderr)));
        Ok(Self {
            child,
            group,
            requests,
            replies,
            last_words,
            limit,
        })
    }

    /// Sends a request and waits for the reply. A refusal comes back as an error.
    pub fn ask(&mut self, request: Request) -> Result<Reply, Miss> {
        // If the worker has gone, the missing reply tells more than the broken pipe.
        self.requests.send(request).ok();
        let line = match interrupt::receive(&self.replies, self.limit)? {
            Ok(line) => line,
            Err(RecvTimeoutError::Timeout) => {
                let seconds = self.limit.as_secs_f64();
                let words = self.stop();
                return Err(Miss::Failed(format!(
                    "the worker hung: no reply in {seconds:.0} s (see --timeout){words}"
                )));
            }
            Err(RecvTimeoutError::Disconnected) => return Err(self.died()),
        };
        match serde_json::from_slice(&line) {
            Ok(Reply::Unsupported { reason }) => Err(Miss::Unsupported(reason)),
            Ok(Reply::Skipped { reason }) => Err(Miss::Skipped(reason)),
            Ok(Reply::Failed { reason }) => Err(Miss::Failed(reason)),
            Ok(reply) => Ok(reply),
            Err(error) => {
                let start = String::from_utf8_lossy(&line[..line.len().min(EXCERPT_BYTES / 4)]);
                let start = start.trim();
                Err(Miss::Failed(format!(
                    "the worker's reply is not valid ({error}): {start}"
                )))
            }
        }
    }

    fn died(&mut self) -> Miss {
        // Its output closes a moment before it exits, and our kill must not replace its status.
        let status = (0..PIPE_GRACE.as_millis() / 5).find_map(|_| {
            thread::sleep(Duration::from_millis(5));
            self.child.try_wait().ok().flatten()
        });
        let words = self.stop();
        Miss::Failed(match status {
            Some(status) => format!("the worker died ({status}){words}"),
            None => format!("the worker closed its output without a reply{words}"),
        })
    }

    /// Kills the worker, and gives the end of its standard error as the end of a sentence.
    fn stop(&mut self) -> String {
        self.group.kill();
        self.child.kill().ok();
        self.child.wait().ok();
        // The pipe closes once the worker's own children are gone too, and their mappings.
        match self.last_words.recv_timeout(PIPE_GRACE) {
            Ok(words) if !words.is_empty() => format!(": {words}"),
            _ => String::new(),
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.stop();
    }
}

/// The lines that look like messages. Libraries print banners and warnings between them.
fn reply_lines(output: impl Read) -> impl Iterator<Item = Vec<u8>> {
    let mut output = BufReader::new(output);
    let lines = std::iter::from_fn(move || {
        let mut line = Vec::new();
        let length = (&mut output)
            .take(LONGEST_REPLY)
            .read_until(b'\n', &mut line)
            .ok()?;
        (length > 0).then_some(line)
    });
    lines.filter(|line| line.trim_ascii_start().starts_with(b"{"))
}

/// The last of what `input` gives, on one line.
fn tail(input: impl Read) -> String {
    let mut last = VecDeque::with_capacity(EXCERPT_BYTES);
    for byte in BufReader::new(input).bytes().map_while(Result::ok) {
        if last.len() == EXCERPT_BYTES {
            last.pop_front();
        }
        last.push_back(byte);
    }
    let text = String::from_utf8_lossy(last.make_contiguous());
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
