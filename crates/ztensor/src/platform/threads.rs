//! Sharing a list of jobs between threads, and what a thread has used.

use std::sync::Mutex;
use std::thread;
use std::time::Duration;

/// Threads that wait on the disk need no core, and a disk wants a deep queue.
pub(crate) const DISK_THREADS: usize = 16;

/// All zero where the system does not tell.
#[derive(Clone, Copy)]
pub(crate) struct Usage {
    pub(crate) processor: Duration,
    /// How often the thread has had to wait, as for a disk.
    pub(crate) waits: u64,
}

impl Usage {
    pub(crate) fn of_thread() -> Self {
        Self {
            processor: super::os::thread_time(),
            waits: super::os::thread_waits(),
        }
    }

    pub(crate) fn since(self, before: Self) -> Self {
        Self {
            processor: self.processor - before.processor,
            waits: self.waits - before.waits,
        }
    }
}

/// Runs the jobs in order, each thread with its own `Scratch`. The first error stops the rest.
///
/// Threads are scoped, not pooled: a library should leave none behind, and they survive no fork.
pub(crate) fn share<Job: Send, Scratch: Default, E: Send>(
    jobs: Vec<Job>,
    threads: usize,
    run: impl Fn(&mut Scratch, Job) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let threads = threads.min(jobs.len());
    let queue = Mutex::new(Ok(jobs.into_iter()));
    let take = || queue.lock().ok()?.as_mut().ok()?.next();
    let work = || {
        let mut scratch = Scratch::default();
        while let Some(job) = take() {
            if let Err(error) = run(&mut scratch, job)
                && let Ok(mut queue) = queue.lock()
                && queue.is_ok()
            {
                *queue = Err(error);
            }
        }
    };
    thread::scope(|scope| {
        for _ in 1..threads {
            // If the system refuses a thread, the others do its share.
            let _ = thread::Builder::new().spawn_scoped(scope, work);
        }
        work();
    });
    queue
        .into_inner()
        .expect("a panic has already left the scope")
        .map(drop)
}
