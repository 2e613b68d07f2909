//! Keeps the disk busy ahead of the threads that copy a load out of the page cache.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use super::Engine;
use super::batch::Batch;
use super::execute::stored_len;
use crate::platform;
use crate::source::LocalFile;

/// What one thread fetches at a time. With the read-ahead of each, that makes a deep queue.
const SPAN_LEN: u64 = 4 << 20;
/// Of the threads that may wait for the disk, one in this many is needed.
const THREAD_DIVISOR: usize = 4;

pub(super) type Span<'a> = (&'a LocalFile, Range<usize>);

impl<'a> Engine<'a> {
    /// The stretches of files that the batches have to fetch, in order. It clears them of stray pages.
    pub(super) fn spans_to_fetch(self, batches: &[Batch]) -> Vec<Span<'a>> {
        let mut spans = Vec::new();
        for batches in batches.chunk_by(|a, b| a.pieces[0].file == b.pieces[0].file) {
            let Some(file) = self.files.local(batches[0].pieces[0].file) else {
                continue;
            };
            let mut next = 0;
            let runs = batches.chunk_by(|a, b| a.fetches && b.fetches);
            for run in runs.filter(|run| run[0].fetches) {
                let ranges = run.iter().map(|Batch { pieces, .. }| {
                    pieces[0].offset..pieces[0].offset + stored_len(pieces)
                });
                // A small page that reading a header left there would make all around it small,
                // and those take several times as long to fetch.
                let all = ranges.clone().reduce(|first, last| first.start..last.end);
                let _ = file.with_handle(|file| platform::evict(file, all.unwrap_or_default()));
                for Range { start, end } in ranges {
                    for span in next.max(start / SPAN_LEN)..end.div_ceil(SPAN_LEN) {
                        let end = file.len().min((span + 1) * SPAN_LEN);
                        spans.push((file, (span * SPAN_LEN) as usize..end as usize));
                        next = span + 1;
                    }
                }
            }
        }
        spans
    }

    /// Runs `load` while other threads fetch `spans`. Those need no core to speak of, whereas a
    /// thread that also copies would leave the disk idle while it waits for one.
    pub(super) fn while_fetching<T>(self, spans: Vec<Span>, load: impl FnOnce() -> T) -> T {
        if spans.is_empty() {
            return load();
        }
        let (threads, has_ended) = (
            self.waiting_threads() / THREAD_DIVISOR,
            AtomicBool::new(false),
        );
        let fetch = |(): &mut (), (file, span): Span| {
            let mapping = file.mapping().ok().filter(|_| !has_ended.load(Relaxed));
            mapping.map(|mapping| mapping.fetch(span)).ok_or(())
        };
        thread::scope(|scope| {
            if threads > 0 {
                // Without them, each batch fetches for itself.
                let fetch_all = || platform::share(spans, threads, fetch);
                let _ = thread::Builder::new().spawn_scoped(scope, fetch_all);
            }
            let loaded = load();
            has_ended.store(true, Relaxed);
            loaded
        })
    }
}
