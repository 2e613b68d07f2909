//! Which stretches of which files a read needs, and where they go. It is made before the timer.

use std::hint::black_box;
use std::ops::Range;

use anyhow::Result;

use super::files::{Files, unit};
use super::strategies::{Io, Pages, Split, Threads};
use crate::platform::memory::Arena;
use crate::worker::{Runs, share_out};

/// Reading this much between two tensors costs less than another call.
const MAX_GAP: usize = 4096;
/// A thread waits for each direct read in turn, so it takes only a few small ones at a time.
const DIRECT_READS_PER_JOB: usize = 4;
/// Columns pass through a buffer in steps of this size, which keeps the buffer to one huge page.
const STAGED_STEP: usize = (2 << 20) - (8 << 10);
/// What one fault maps of a cached file, at least.
const FAULT_AROUND: usize = 64 << 10;

/// Some bytes of the file with this number.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub file: usize,
    pub runs: Runs,
}

/// One extent, or several neighbours with the gaps between them.
struct Transfer {
    from: Extent,
    /// Its place in the arena. For a direct read, that may reach past the end of the file.
    to: Range<usize>,
}

pub(super) struct Plan {
    transfers: Vec<Transfer>,
    /// The parts of the arena that threads take. Few share a huge page.
    jobs: Vec<Range<usize>>,
    threads: usize,
    io: Io,
    /// Each extent's place in the arena.
    pub places: Vec<Range<usize>>,
}

/// Joins neighbours. Also gives each extent's place, with the joined ones laid end to end.
pub(super) fn merge(extents: &[Extent]) -> (Vec<Extent>, Vec<Range<usize>>) {
    let one_job = Split(Threads::Fixed(1), usize::MAX);
    let plan = Plan::new(extents, Io::Buffered, one_job);
    let joined = plan.transfers.iter().map(|transfer| transfer.from);
    (joined.collect(), plan.places)
}

impl Plan {
    /// `extents` are in the order of the files, and may overlap.
    pub fn new(extents: &[Extent], io: Io, Split(threads, piece): Split) -> Self {
        let mut plan = Self {
            transfers: Vec::new(),
            jobs: Vec::new(),
            threads: threads.count(),
            io,
            places: Vec::new(),
        };
        for &extent in extents {
            let place = plan.add(extent);
            plan.places.push(place..place + extent.runs.bytes());
        }
        let len = plan.len();
        // A small load still keeps every thread busy.
        let piece = piece.min((len / (4 * plan.threads) + 1).next_multiple_of(2 << 20));
        let mut cuts = Vec::from_iter((0..len).step_by(piece).chain([len]));
        if io == Io::Direct {
            let bundles = plan.transfers.chunks(DIRECT_READS_PER_JOB);
            let spans = bundles.map(|bundle| bundle[0].to.start..bundle[bundle.len() - 1].to.end);
            cuts.extend(
                spans
                    .filter(|span| span.len() < piece / 4)
                    .map(|span| span.end),
            );
            cuts.sort_unstable();
            cuts.dedup();
        }
        plan.jobs = cuts.windows(2).map(|pair| pair[0]..pair[1]).collect();
        plan
    }

    /// Gives the place in the arena at which `extent` starts.
    fn add(&mut self, extent: Extent) -> usize {
        let (Extent { file, runs }, unit, free) = (extent, unit(self.io), self.len());
        if runs.bytes() == 0 {
            return 0;
        }
        if !runs.is_contiguous() {
            let to = free..free + runs.bytes().next_multiple_of(unit);
            self.transfers.push(Transfer { from: extent, to });
            return free;
        }
        let mut bytes = runs.start - runs.start % unit..runs.start + runs.bytes();
        let is_near = |Transfer { from, to }: &mut Transfer| {
            let reach = from.runs.start..=from.runs.start + to.len() + MAX_GAP;
            from.file == file && from.runs.is_contiguous() && reach.contains(&bytes.start)
        };
        let mut at = free;
        if let Some(Transfer { from, to }) = self.transfers.pop_if(is_near) {
            bytes = from.runs.start..bytes.end.max(from.runs.start + from.runs.bytes());
            at = to.start;
        }
        let place = at + runs.start - bytes.start;
        let to = at..at + bytes.len().next_multiple_of(unit);
        let from = Extent {
            file,
            runs: Runs::contiguous(bytes),
        };
        self.transfers.push(Transfer { from, to });
        place
    }

    fn len(&self) -> usize {
        self.transfers.last().map_or(0, |last| last.to.end)
    }

    /// The transfers that meet `job`, each with the part of the arena that lies in both.
    fn within(&self, job: &Range<usize>) -> impl Iterator<Item = (&Transfer, Range<usize>)> {
        let first = self.transfers.partition_point(|it| it.to.end <= job.start);
        let meeting = self.transfers[first..]
            .iter()
            .take_while(|it| it.to.start < job.end);
        meeting.map(|it| (it, it.to.start.max(job.start)..it.to.end.min(job.end)))
    }

    pub fn load(&self, files: &Files, pages: Pages) -> Result<Arena> {
        let mut arena = match pages {
            Pages::Huge => Arena::new(self.len())?,
            Pages::Small => Arena::of_small_pages(self.len())?,
        };
        let mut rest = &mut arena[..];
        let jobs = self.jobs.iter();
        let jobs = jobs.map(|job| (job, rest.split_off_mut(..job.len()).unwrap_or_default()));
        let readers = share_out(self.threads, jobs, |jobs| {
            let mut reader = files.reader();
            for (job, room) in jobs {
                for (Transfer { from, to }, part) in self.within(job) {
                    let (Extent { file, runs }, skip) = (*from, part.start - to.start);
                    let out = &mut room[part.start - job.start..part.end - job.start];
                    let needed = out.len().min(runs.bytes() - skip);
                    if runs.is_contiguous() {
                        reader.read(file, runs.start + skip, out, needed)?;
                        continue;
                    }
                    let steps = runs
                        .stretch(skip..skip + needed)
                        .len()
                        .div_ceil(STAGED_STEP);
                    let step = needed.div_ceil(steps);
                    for (out, skip) in out[..needed].chunks_mut(step).zip((skip..).step_by(step)) {
                        let stretch = runs.stretch(skip..skip + out.len());
                        reader.lend(file, stretch, |bytes| runs.gather(bytes, skip, out))?;
                    }
                }
            }
            Ok(reader)
        })?;
        // Freeing is not timed, and the end of the process does it.
        std::mem::forget(readers);
        Ok(arena)
    }

    /// Takes the faults of the mapped `files`. That is quicker than asking the system to populate
    /// them, which visits every page.
    pub fn prefault(&self, files: &Files) -> Result<()> {
        share_out(self.threads, self.jobs.iter(), |jobs| {
            for (Transfer { from, to }, part) in jobs.flat_map(|job| self.within(job)) {
                let stretch = from
                    .runs
                    .stretch(part.start - to.start..part.end - to.start);
                let samples = files
                    .mapped(from.file, stretch)?
                    .iter()
                    .step_by(FAULT_AROUND);
                black_box(samples.fold(0, |all, byte| all ^ byte));
            }
            Ok(())
        })?;
        Ok(())
    }
}
