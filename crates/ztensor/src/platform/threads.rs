//! Sharing a list of jobs between threads.

use std::sync::Mutex;
use std::thread;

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
