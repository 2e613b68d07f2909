//! A fresh process for each sample: spawned, or forked from a parent that has done the imports.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::Pid;

use super::{Limits, Worker, WorkerCommand};
use crate::model::SampleError;
use crate::protocol::{Job, Reply, Request};

/// A forked child connects before it does anything else.
const CONNECT_LIMIT: Timespec = Timespec {
    tv_sec: 30,
    tv_nsec: 0,
};

#[derive(Default)]
pub struct Launcher {
    /// By command, contender and backend, so that no sample carries another library's imports.
    parents: HashMap<(WorkerCommand, String, Option<String>), Worker>,
}

impl Launcher {
    /// Starts a worker and hands it `job`, without waiting for it to be ready.
    pub fn start(
        &mut self,
        command: &WorkerCommand,
        forks: bool,
        job: Job,
        limits: Limits,
    ) -> Result<Worker, SampleError> {
        let mut worker = match forks {
            true => self.fork(command, &job, limits)?,
            false => Worker::spawn(command, limits)?,
        };
        worker.send(&Request::Prepare(Box::new(job)))?;
        Ok(worker)
    }

    fn fork(
        &mut self,
        command: &WorkerCommand,
        job: &Job,
        limits: Limits,
    ) -> Result<Worker, SampleError> {
        let cannot = |error| SampleError::Failed(format!("cannot reach a forked worker: {error}"));
        // Not in the scratch folder, whose path may be too long for a socket.
        let folder = tempfile::tempdir().map_err(cannot)?;
        let socket = folder.path().join("worker");
        let listener = UnixListener::bind(&socket).map_err(cannot)?;

        let key = (command.clone(), job.contender.clone(), job.backend.clone());
        let mut parent = match self.parents.entry(key) {
            Entry::Occupied(parent) => parent,
            Entry::Vacant(place) => place.insert_entry(Worker::spawn(command, limits)?),
        };
        let reply = parent.get_mut().ask(&Request::Fork {
            contender: job.contender.clone(),
            backend: job.backend.clone(),
            socket,
        });
        let pid = match reply {
            Ok(Reply::Forked { pid }) => i32::try_from(pid).ok().and_then(Pid::from_raw),
            _ => None,
        };
        let Some(pid) = pid else {
            parent.remove();
            let wrong = "the worker did not answer `fork` with `forked`";
            return Err(reply.err().unwrap_or(SampleError::Failed(wrong.into())));
        };
        let connect = || {
            let (talk, errors) = (accept(&listener)?, accept(&listener)?);
            Worker::forked(pid, [talk.try_clone()?, talk, errors], limits)
        };
        connect().map_err(cannot)
    }
}

fn accept(listener: &UnixListener) -> io::Result<OwnedFd> {
    let mut waiting = [PollFd::new(listener, PollFlags::IN)];
    match rustix::io::retry_on_intr(|| poll(&mut waiting, Some(&CONNECT_LIMIT)))? {
        0 => Err(io::ErrorKind::TimedOut.into()),
        _ => Ok(listener.accept()?.0.into()),
    }
}
