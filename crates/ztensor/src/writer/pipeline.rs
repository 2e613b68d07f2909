//! Runs jobs on background threads, and gives them back in order.

use std::collections::VecDeque;
use std::io;
use std::thread::{self, JoinHandle};

use crossbeam_channel::{Receiver, Sender};

pub(super) trait Job: Send + 'static {
    /// What a thread keeps from one job to the next.
    type Scratch: Default;

    fn run(&mut self, scratch: &mut Self::Scratch) -> io::Result<()>;
}

type Reply<J> = io::Result<J>;
type Request<J> = (J, Sender<Reply<J>>);

pub(super) struct Pipeline<J: Job> {
    max_threads: usize,
    threads: Vec<JoinHandle<()>>,
    requests: Option<Sender<Request<J>>>,
    backlog: Receiver<Request<J>>,
    replies: VecDeque<Receiver<Reply<J>>>,
    /// For jobs that run on the calling thread.
    scratch: Option<J::Scratch>,
}

impl<J: Job> Pipeline<J> {
    /// Threads start as jobs need them. With a maximum of one, none does.
    pub(super) fn new(max_threads: usize) -> Self {
        let (requests, backlog) = crossbeam_channel::unbounded();
        let max_threads = if max_threads > 1 { max_threads } else { 0 };
        Self {
            max_threads,
            threads: Vec::new(),
            requests: Some(requests),
            backlog,
            replies: VecDeque::new(),
            scratch: None,
        }
    }

    /// Raises the maximum of a pipeline that has threads at all.
    pub(super) fn allow(&mut self, max_threads: usize) {
        if self.max_threads > 0 {
            self.max_threads = self.max_threads.max(max_threads);
        }
    }

    /// Whether enough jobs are under way to keep every thread busy.
    pub(super) fn is_full(&self) -> bool {
        self.replies.len() > 2 * self.max_threads
    }

    /// How many jobs have not been given back.
    pub(super) fn len(&self) -> usize {
        self.replies.len()
    }

    pub(super) fn is_idle(&self) -> bool {
        self.replies.is_empty()
    }

    pub(super) fn submit(&mut self, job: J) {
        if self.threads.len() < self.max_threads.min(self.replies.len() + 1) {
            let backlog = self.backlog.clone();
            let thread = thread::Builder::new().spawn(move || {
                let mut scratch = J::Scratch::default();
                for (mut job, reply) in backlog {
                    let _ = reply.send(job.run(&mut scratch).map(|()| job));
                }
            });
            self.threads.extend(thread.ok());
        }
        let (reply, receiver) = crossbeam_channel::bounded(1);
        self.replies.push_back(receiver);
        // A failed send drops `reply`, which `next` reports.
        match self.requests.as_ref().filter(|_| !self.threads.is_empty()) {
            Some(requests) => drop(requests.send((job, reply))),
            None => drop(reply.send(self.run_here(job))),
        }
    }

    pub(super) fn run_here(&mut self, mut job: J) -> io::Result<J> {
        job.run(self.scratch.get_or_insert_default()).map(|()| job)
    }

    /// Waits for the oldest job.
    pub(super) fn next(&mut self) -> io::Result<Option<J>> {
        let Some(reply) = self.replies.pop_front() else {
            return Ok(None);
        };
        reply
            .recv()
            .map_err(|_| io::Error::other("a background thread failed"))?
            .map(Some)
    }
}

impl<J: Job> Drop for Pipeline<J> {
    fn drop(&mut self) {
        self.requests = None;
        self.backlog.try_iter().for_each(drop);
        for thread in self.threads.drain(..) {
            let _ = thread.join();
        }
    }
}
