//! What an expert adds to a library that hands out views of a mapped file: huge pages, and all
//! cores. The `*_tuned` examples and the contenders of the same names share this file.

use std::hint::black_box;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};
use std::{io, panic, thread};

use memmap2::MmapMut;

const HUGE_PAGE: usize = 2 << 20;
/// Faulting in this much in small pages takes less time than clearing a huge one.
const SHORT_TAIL: usize = 128 << 10;
/// What one fault maps of a cached file, at least.
const FAULT_AROUND: usize = 64 << 10;
const ALIGNMENT: usize = 64;
/// A thread that copies asks nothing of a cold disk, so it takes this many to keep one busy.
const LEAST_COPYING_THREADS: usize = 8;

/// Asks for huge pages under `views`, which are in the order of their file. A fault on a cold file
/// then reads megabytes at once.
pub fn advise(views: &[&[u8]]) {
    let spans = views.iter().filter(|view| !view.is_empty());
    let spans = Vec::from_iter(spans.map(|view| view.as_ptr_range()));
    let are_near = |a: &Range<*const u8>, b: &Range<*const u8>| {
        b.start.addr().wrapping_sub(a.end.addr()) < HUGE_PAGE
    };
    for neighbours in spans.chunk_by(are_near) {
        prefer_huge_pages(neighbours[0].start..neighbours[neighbours.len() - 1].end);
    }
}

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn prefer_huge_pages(span: Range<*const u8>) {
    let start = span
        .start
        .map_addr(|at| at - at % rustix::param::page_size());
    let len = span.end.addr() - start.addr();
    // SAFETY: this advice changes no content, and is refused where nothing is mapped.
    unsafe { libc::madvise(start.cast_mut().cast(), len, libc::MADV_HUGEPAGE) };
}

#[cfg(not(target_os = "linux"))]
fn prefer_huge_pages(_: Range<*const u8>) {}

/// Takes the page faults of `views` on all cores, ahead of their use.
pub fn prefault(views: &[&[u8]]) {
    let pieces = Vec::from_iter(views.iter().flat_map(|view| view.chunks(HUGE_PAGE)));
    let bytes: usize = views.iter().map(|view| view.len()).sum();
    // Threads take long stretches, so that they seldom meet at one page table.
    let stretch = pieces.len().div_ceil(bytes / (4 * HUGE_PAGE) + 1).max(1);
    on_all_cores(pieces.chunks(stretch), |stretches| {
        for piece in stretches.flatten() {
            black_box(piece.iter().step_by(FAULT_AROUND).fold(0, |a, b| a ^ b));
        }
    });
}

/// Runs `work` on each core. Every thread draws its next job from `jobs`.
pub fn on_all_cores<Job, Output: Send>(
    jobs: impl ExactSizeIterator<Item = Job> + Send,
    work: impl Fn(&mut dyn Iterator<Item = Job>) -> Output + Sync,
) -> Vec<Output> {
    on_threads(cores(), jobs, work)
}

fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

fn on_threads<Job, Output: Send>(
    threads: usize,
    jobs: impl ExactSizeIterator<Item = Job> + Send,
    work: impl Fn(&mut dyn Iterator<Item = Job>) -> Output + Sync,
) -> Vec<Output> {
    let threads = threads.min(jobs.len());
    let queue = Mutex::new(jobs);
    let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    let run = || work(&mut std::iter::from_fn(next));
    thread::scope(|scope| {
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, run).ok();
        let others: Vec<_> = (1..threads).map_while(spawn).collect();
        let own = run();
        let others = others.into_iter().map(|thread| thread.join());
        let others = others.map(|joined| joined.unwrap_or_else(|e| panic::resume_unwind(e)));
        others.chain([own]).collect()
    })
}

/// The bytes of many tensors, in one allocation of huge pages.
pub struct Buffers {
    memory: MmapMut,
    /// The first boundary of a huge page in `memory`, from which `places` count.
    start: usize,
    places: Vec<Range<usize>>,
}

impl Buffers {
    pub fn copy_of(views: &[&[u8]]) -> io::Result<Self> {
        let mut buffers = Self::new(views.iter().map(|view| view.len()))?;
        buffers.fill(|index, skip, out| out.copy_from_slice(&views[index][skip..][..out.len()]));
        Ok(buffers)
    }

    pub fn new(lengths: impl Iterator<Item = usize>) -> io::Result<Self> {
        let mut end = 0_usize;
        let places = Vec::from_iter(lengths.map(|length| {
            let start = end.next_multiple_of(ALIGNMENT);
            end = start + length;
            start..end
        }));
        let memory = MmapMut::map_anon(end.next_multiple_of(HUGE_PAGE) + HUGE_PAGE)?;
        let start = memory.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
        let huge = end.saturating_sub(SHORT_TAIL).next_multiple_of(HUGE_PAGE);
        prefer_huge_pages(memory[start..][..huge].as_ptr_range());
        Ok(Self {
            memory,
            start,
            places,
        })
    }

    /// Has all cores call `fill` with the index of a tensor, an offset in it, and the room for its
    /// bytes from there. Each huge page is left to one thread, so that it is cleared only once.
    pub fn fill(&mut self, fill: impl Fn(usize, usize, &mut [u8]) + Sync) {
        let places = &self.places;
        let used = &mut self.memory[self.start..][..places.last().map_or(0, |last| last.end)];
        let threads = cores().max(LEAST_COPYING_THREADS);
        on_threads(threads, used.chunks_mut(HUGE_PAGE).enumerate(), |pages| {
            for (number, page) in pages {
                let (start, end) = (number * HUGE_PAGE, number * HUGE_PAGE + page.len());
                let first = places.partition_point(|place| place.end <= start);
                let here = (first..).zip(&places[first..]);
                for (index, place) in here.take_while(|(_, place)| place.start < end) {
                    let (from, to) = (place.start.max(start), place.end.min(end));
                    if from < to {
                        fill(
                            index,
                            from - place.start,
                            &mut page[from - start..to - start],
                        );
                    }
                }
            }
        });
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        let all = &self.memory[self.start..];
        self.places.iter().map(|place| &all[place.clone()])
    }

    #[allow(dead_code, reason = "only HDF5 reads into the caller's memory")]
    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut [u8]> {
        let (mut rest, mut at) = (&mut self.memory[self.start..], 0);
        self.places.iter().filter_map(move |place| {
            let (gap, len) = (place.start - at, place.end - at);
            at = place.end;
            Some(&mut rest.split_off_mut(..len)?[gap..])
        })
    }
}
