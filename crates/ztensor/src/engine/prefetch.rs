//! Brings files into the page cache, ahead of their views or of the threads that copy a load.

use std::convert::Infallible;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::mpsc::{self, Receiver};
use std::thread;

use super::route::is_cold;
use super::{Engine, PartId};
use crate::Result;
use crate::platform::{self, Mapping};
use crate::source::{Extent, LocalFile, MAX_SKIPPED};

/// What one thread fetches at a time. With the read-ahead of each, that makes a deep queue.
const SPAN_LEN: u64 = 4 << 20;
/// Beside a load, one in this many of the threads that may wait for the disk is enough.
const THREAD_DIVISOR: usize = 2;
/// They leave one by one, so that each has this many spans left. A deep queue can arrive all at
/// once, and at the end of a load the disk would be idle while all that is copied.
const SPANS_PER_THREAD: usize = 2;

pub(super) type Span<'a> = (&'a Mapping, Range<usize>);

/// What the threads that copy a load tell those that fetch for it.
#[derive(Default)]
pub(super) struct Copying {
    /// The bytes that they have taken of the fetched spans.
    pub(super) taken: AtomicU64,
    pub(super) has_ended: AtomicBool,
}

impl<'a> Engine<'a> {
    /// Brings the uncached parts of these extents into the page cache, and leaves nothing mapped.
    pub(crate) fn prefetch(self, extents: Vec<(PartId, Extent)>) -> Result<()> {
        self.for_each_span(self.cold_spans(extents)?, Mapping::fetch)
    }

    /// Faults in the uncached spans that hold viewable data. A fault reads only a little ahead, so
    /// one thread that touches the views leaves the disk idle much of the time.
    pub(crate) fn prefetch_views(self) -> Result<()> {
        let extents = (0..self.catalog.len() as u32).flat_map(|object| {
            let components = (0..).zip(&self.catalog.object(object as usize).components.0);
            let viewable = components.filter(|(_, data)| data.is_viewable());
            viewable.map(move |(component, data)| (PartId { object, component }, data.extent))
        });
        self.for_each_span(self.cold_spans(extents)?, Mapping::populate)
    }

    fn for_each_span(self, spans: Vec<Span>, read: fn(&Mapping, Range<usize>)) -> Result<()> {
        // Counting the cores takes as long as a tenth of a small model's views.
        if spans.is_empty() {
            return Ok(());
        }
        let total = spans.iter().map(|(_, span)| span.len() as u64).sum();
        self.options.progress.expect(total);
        self.for_each(
            spans,
            self.waiting_threads(),
            |engine, (), (mapping, span)| {
                read(mapping, span.clone());
                engine.options.progress.advance(span.len() as u64)
            },
        )
    }

    /// Runs `load` while other threads fetch `spans`. Those need no core to speak of, whereas a
    /// thread that also copies would leave the disk idle while it waits for one.
    ///
    /// The receiver of `load` wakes once `copying` has fallen behind or ended, or there is nothing
    /// more to fetch.
    pub(super) fn while_fetching<T>(
        self,
        spans: Vec<Span>,
        copying: &Copying,
        load: impl FnOnce(Option<Receiver<()>>) -> T,
    ) -> T {
        let useful = spans.len().div_ceil(SPANS_PER_THREAD);
        if useful == 0 {
            return load(None);
        }
        let threads = useful.min(self.waiting_threads() / THREAD_DIVISOR);
        // So much can arrive at once, even while the copying keeps up.
        let max_backlog = (threads * SPANS_PER_THREAD) as u64 * SPAN_LEN;
        let (spans, next, fetched) = (&spans, &AtomicUsize::new(0), &AtomicU64::new(0));
        let (call_for_help, help_wanted) = mpsc::channel();
        let fetch = move |(): &mut (), rank: usize| {
            while !copying.has_ended.load(Relaxed)
                && next.load(Relaxed) + rank * SPANS_PER_THREAD < spans.len()
                && let Some((mapping, span)) = spans.get(next.fetch_add(1, Relaxed))
            {
                mapping.fetch(span.clone());
                let len = span.len() as u64;
                if fetched.fetch_add(len, Relaxed) + len > copying.taken.load(Relaxed) + max_backlog
                {
                    let _ = call_for_help.send(());
                }
            }
            Ok::<_, Infallible>(())
        };
        thread::scope(|scope| {
            // Without them, each batch fetches for itself.
            let fetch_all = move || platform::share((0..threads).collect(), threads, fetch);
            let fetchers =
                (threads > 0).then(|| thread::Builder::new().spawn_scoped(scope, fetch_all));
            let loaded = load(matches!(fetchers, Some(Ok(_))).then_some(help_wanted));
            copying.has_ended.store(true, Relaxed);
            loaded
        })
    }

    /// The uncached parts of `extents`, in file order and ready to be fetched.
    pub(super) fn cold_spans(
        self,
        extents: impl IntoIterator<Item = (PartId, Extent)>,
    ) -> Result<Vec<Span<'a>>> {
        let mut cold = Vec::new();
        for (part, extent) in joined(extents) {
            let Some(file) = self.files.local(extent.file) else {
                continue;
            };
            let mapping = match file.mapping() {
                Err(error) if error.kind() == std::io::ErrorKind::QuotaExceeded => continue,
                mapping => mapping.map_err(|error| self.locate(part, error))?,
            };
            let spans = (extent.offset / SPAN_LEN..extent.end().div_ceil(SPAN_LEN)).map(|span| {
                extent.offset.max(span * SPAN_LEN)..extent.end().min((span + 1) * SPAN_LEN)
            });
            let spans =
                Vec::from_iter(spans.filter(|it| is_cold(file, it.start, it.end - it.start)));
            for run in spans.chunk_by(|a, b| a.end == b.start) {
                clear(file, mapping, run[0].start..run[run.len() - 1].end);
            }
            cold.extend(
                spans
                    .iter()
                    .map(|it| (mapping, it.start as usize..it.end as usize)),
            );
        }
        Ok(cold)
    }
}

/// A small page that reading a header left in a cold range would make all around it small, and
/// those take several times as long to fetch.
fn clear(file: &LocalFile, mapping: &Mapping, range: Range<u64>) {
    if range.end - range.start >= SPAN_LEN {
        let range = with_edges(range, |offset| mapping.is_cached(offset));
        let _ = file.with_handle(|file| platform::evict(file, range));
    }
}

/// Widens a long range to whole huge pages, since a header or a footer shares one with the data.
/// A page that is cached at its other end too is left alone: it came with a neighbouring range.
fn with_edges(Range { start, end }: Range<u64>, is_cached: impl Fn(u64) -> bool) -> Range<u64> {
    const PAGE: u64 = platform::HUGE_PAGE as u64;
    let (first, last) = (start / PAGE * PAGE, (end - 1) / PAGE * PAGE);
    let start = if is_cached(first + PAGE - 1) {
        start
    } else {
        first
    };
    let end = if is_cached(last) { end } else { last + PAGE };
    start..end
}

/// Sorts the extents, and makes one of those that lie close together.
fn joined(extents: impl IntoIterator<Item = (PartId, Extent)>) -> Vec<(PartId, Extent)> {
    let join = |last: &mut Extent, next: Extent| {
        let joins = next.file == last.file
            && (last.offset..=last.end() + MAX_SKIPPED).contains(&next.offset);
        if joins {
            last.len = last.end().max(next.end()) - last.offset;
        }
        joins
    };
    // Most come in order, and are joined before there is a long list to sort.
    let mut all: Vec<(PartId, Extent)> = Vec::new();
    for (part, next) in extents.into_iter().filter(|(_, extent)| extent.len > 0) {
        if !all.last_mut().is_some_and(|(_, last)| join(last, next)) {
            all.push((part, next));
        }
    }
    all.sort_unstable_by_key(|(_, extent)| (extent.file, extent.offset));
    all.dedup_by(|(_, next), (_, last)| join(last, *next));
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[cfg(target_os = "linux")]
    #[test]
    fn nothing_more_is_fetched_for_a_load_that_has_ended() {
        const SPAN: usize = SPAN_LEN as usize;
        let engine = Engine {
            catalog: &Default::default(),
            files: &Default::default(),
            stream: None,
            options: &Default::default(),
            memo: &Default::default(),
            partial_crcs: None,
        };
        for has_ended in [false, true] {
            // A hole is not cached until somebody reads it, even on tmpfs.
            let file = tempfile::tempfile().unwrap();
            file.set_len(4 * SPAN_LEN).unwrap();
            let mapping = Mapping::new(&file, 4 * SPAN_LEN).unwrap();
            let cached = || (0..4).filter(|at| mapping.is_cached(at * SPAN_LEN)).count();
            let before = cached();
            let spans = (0..4).map(|at| (&mapping, at * SPAN..(at + 1) * SPAN));
            let copying = Copying::default();
            copying.has_ended.store(has_ended, Relaxed);
            engine.while_fetching(spans.collect(), &copying, |help_wanted| {
                help_wanted.unwrap().iter().for_each(drop)
            });
            assert_eq!(cached(), if has_ended { before } else { 4 });
        }
    }

    #[test]
    fn a_header_and_a_footer_are_cleared_but_not_a_neighbours_page() {
        const MIB: u64 = 1 << 20;
        let (start, end) = (2 * MIB + 64, 9 * MIB);
        let headers = |offset| !(start + 4096..end - 4096).contains(&offset);
        assert_eq!(with_edges(start..end, headers), 2 * MIB..10 * MIB);
        let neighbours = |offset| !(4 * MIB..8 * MIB).contains(&offset);
        assert_eq!(with_edges(start..end, neighbours), start..end);
        assert_eq!(with_edges(0..8 * MIB, |_| false), 0..8 * MIB);
    }
}
