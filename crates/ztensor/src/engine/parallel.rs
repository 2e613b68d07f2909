//! Sharing a list of jobs between threads.

use super::Engine;
use crate::{Result, platform};

/// Less work than this does not repay starting a thread.
const MIN_BYTES_PER_THREAD: u64 = 2 << 20;

impl Engine<'_> {
    /// The threads for reads that wait: for the disk, or for a source with latency.
    pub(super) fn waiting_threads(self) -> usize {
        let remote = self.files.link().map(|link| link.concurrency);
        (self.options.threads.or(remote)).unwrap_or(platform::cores().max(platform::DISK_THREADS))
    }

    /// The threads worth using for `bytes` of copying.
    pub(super) fn threads_for(self, bytes: u64) -> usize {
        if self.files.link().is_some() {
            return self.waiting_threads();
        }
        let allowed = self.options.threads.unwrap_or_else(platform::cores);
        (bytes / MIN_BYTES_PER_THREAD).clamp(1, allowed as u64) as usize
    }

    /// Runs the jobs, each thread with its own `Scratch`. The first error stops the rest.
    pub(super) fn for_each<Job: Send, Scratch: Default>(
        self,
        jobs: Vec<Job>,
        threads: usize,
        run: impl Fn(Engine, &mut Scratch, Job) -> Result<()> + Sync,
    ) -> Result<()> {
        let threads = threads.min(jobs.len());
        if threads <= 1 || self.stream.is_some() {
            let mut scratch = Scratch::default();
            return jobs
                .into_iter()
                .try_for_each(|job| run(self, &mut scratch, job));
        }
        let Self {
            catalog,
            files,
            options,
            memo,
            partial_crcs,
            ..
        } = self;
        platform::share(jobs, threads, |scratch, job| {
            let engine = Engine {
                catalog,
                files,
                options,
                memo,
                partial_crcs,
                stream: None,
            };
            run(engine, scratch, job)
        })
    }
}
