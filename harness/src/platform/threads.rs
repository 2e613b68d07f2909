//! A queue of work for a fixed number of threads.

use std::sync::{Mutex, PoisonError};
use std::{panic, thread};

use anyhow::Result;

/// Runs `work` on `threads` threads, this one included. Each draws its next item from `items`.
pub fn share_out<Item, Output: Send>(
    threads: usize,
    items: impl ExactSizeIterator<Item = Item> + Send,
    work: impl Fn(&mut dyn Iterator<Item = Item>) -> Result<Output> + Sync,
) -> Result<Vec<Output>> {
    let threads = threads.min(items.len());
    let queue = Mutex::new(items);
    let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    let run = || work(&mut std::iter::from_fn(next));
    thread::scope(|scope| {
        // If the system refuses a thread, the others do its share.
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, run).ok();
        let others: Vec<_> = (1..threads).map_while(spawn).collect();
        let own = run();
        let others = others.into_iter().map(|thread| thread.join());
        let others = others.map(|joined| joined.unwrap_or_else(|e| panic::resume_unwind(e)));
        [own].into_iter().chain(others).collect()
    })
}
