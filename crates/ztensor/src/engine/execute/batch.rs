//! Merges neighbouring pieces into reads, and chooses how each is made.

use super::route::{Probe, Route, cache_room};
use crate::IoMode;
use crate::engine::Engine;
use crate::engine::plan::{Coding, Out, Piece, Tuning, stored_len};
use crate::source::{Extent, Link, MAX_SKIPPED};

/// So many bytes are still in the CPU's cache when they are checked or copied on. Plain reads are
/// cut to this, and batches join the pieces again.
pub(super) const IN_CPU_CACHE: u64 = 512 << 10;
/// The most that one thread takes at a time.
const BATCH_LEN: u64 = 8 << 20;
/// The least, as the work runs out. It is also the most for a read that waits, which may pass
/// through a buffer of each of many threads.
const SHORT_BATCH_LEN: u64 = 2 << 20;
/// The longest run that one thread reads in order, so that the threads end together.
const MAX_RUN: u64 = 128 << 20;
/// From this many jumps on, a load is scattered, and each jump would wait for the disk in turn.
const MIN_JUMPS: usize = 4;
/// Reading this much padding costs less than another call.
pub(super) const MAX_GAP: u64 = 4096;
/// A shorter request to a source with latency would spend most of its time waiting.
const MIN_REQUEST: u64 = 1 << 20;
/// Up to this many requests for each connection, no gap is fetched to save one.
const FEW_ROUNDS: usize = 4;
/// The gaps between tensors that are fetched to save requests add at most one byte to this many.
const BYTES_PER_WASTED: u64 = 8;

/// How much longer decoding a byte takes than copying one, roughly.
const DECODE_COST: u64 = 4;
/// The cost of the batches of picks that one thread takes in a row.
const MAX_TURN: u64 = 2 * BATCH_LEN * DECODE_COST;

/// Pieces that one read covers, in file order.
pub(super) struct Batch<'p, 't> {
    pub(super) file: u32,
    pub(super) pieces: &'p mut [Piece<'t>],
    /// Its bytes are to come from a disk, and not from the page cache.
    pub(super) is_cold: bool,
    /// The thread that ran the batch before it runs this one too.
    pub(super) follows: bool,
}

/// How a load is run.
pub(super) struct Schedule<'p, 't> {
    pub(super) batches: Vec<Batch<'p, 't>>,
    pub(super) threads: usize,
    pub(super) route: Option<Route>,
}

impl Engine<'_> {
    /// For a load of `total` bytes.
    pub(crate) fn tuning(self, total: u64) -> Tuning {
        let link = self.files.link();
        Tuning {
            cell_len: link.map_or(IN_CPU_CACHE, |link| self.request_len(link, total)),
            max_skipped: link.map_or(MAX_SKIPPED, Link::cheap_gap),
        }
    }

    /// Gives each connection the same number of requests, with a few to spare for the edges.
    fn request_len(self, link: Link, total: u64) -> u64 {
        let connections = self.waiting_threads() as u64;
        let share = total / (connections - connections / 32);
        let even = share / share.div_ceil(link.request_size).max(1);
        even.max(MIN_REQUEST).min(link.request_size)
    }

    /// A prefetch leaves out the files that are cached, and what does not fit.
    pub(super) fn schedule<'p, 't>(
        self,
        pieces: &'p mut [Piece<'t>],
        tuning: Tuning,
        is_prefetch: bool,
    ) -> Schedule<'p, 't> {
        let Some(link) = self.files.link() else {
            return self.local_batches(pieces, tuning, is_prefetch);
        };
        self.remote_batches(pieces, link, tuning)
    }

    fn remote_batches<'p, 't>(
        self,
        mut pieces: &'p mut [Piece<'t>],
        link: Link,
        tuning: Tuning,
    ) -> Schedule<'p, 't> {
        let threads = self.waiting_threads();
        let stored = pieces.iter().map(|it| it.len).fold(0, u64::saturating_add);
        let max_gap = match jumps(pieces) > threads.saturating_mul(FEW_ROUNDS) {
            true => affordable_gap(pieces, stored / BYTES_PER_WASTED).min(tuning.max_skipped),
            false => MAX_GAP,
        };
        // Compressed pieces are shorter than the result that the cells were cut for. Whole ones
        // have to fit into a batch, which falls short of its limit by half a piece on average.
        let plain = pieces
            .iter()
            .filter(|it| matches!(it.coding, Coding::Plain));
        let max_len = match plain.map(|it| it.len).fold(0, u64::saturating_add) > stored / 2 {
            true => tuning.cell_len,
            false => self.request_len(link, stored) + stored / pieces.len().max(1) as u64 / 2,
        };
        let mut batches = Vec::new();
        while !pieces.is_empty() {
            let (count, _) = neighbours(pieces, max_len, max_gap, tuning, |_| 0);
            let (batch, rest) = pieces.split_at_mut(count);
            batches.push(Batch {
                file: batch[0].file,
                pieces: batch,
                is_cold: false,
                follows: false,
            });
            pieces = rest;
        }
        // Whatever has to wait for a free connection is then short.
        batches.sort_by_cached_key(|batch| std::cmp::Reverse(stored_len(batch.pieces)));
        Schedule {
            batches,
            threads,
            route: None,
        }
    }

    fn local_batches<'p, 't>(
        self,
        pieces: &'p mut [Piece<'t>],
        tuning: Tuning,
        is_prefetch: bool,
    ) -> Schedule<'p, 't> {
        let sum = |of: fn(&Piece) -> u64| pieces.iter().map(of).fold(0, u64::saturating_add);
        let (stored, mut work_left) = (sum(|it| it.len), sum(cost));
        let (mode, is_scattered) = (self.options.io_mode, jumps(pieces) >= MIN_JUMPS);
        // One ordinary read serves less than this as well as anything.
        let is_worth_asking = stored > IN_CPU_CACHE || is_scattered || is_prefetch;
        let mut threads = self.threads_for(work_left);
        let cold_len =
            (stored / self.waiting_threads() as u64).clamp(IN_CPU_CACHE, SHORT_BATCH_LEN);

        // The number of pieces in each batch, whether it is cold, and whether it follows.
        let (mut cuts, mut rest) = (Vec::new(), &pieces[..]);
        let (mut probe, mut turn) = (Probe::default(), None);
        while let Some(first) = rest.first() {
            let fair = work_left / (2 * threads as u64);
            let cut = |is_cold| match is_cold {
                true => neighbours(rest, cold_len, MAX_GAP, tuning, cold_cost),
                false => neighbours(
                    rest,
                    fair.clamp(SHORT_BATCH_LEN, BATCH_LEN),
                    MAX_GAP,
                    tuning,
                    cost,
                ),
            };
            let expects_cold = probe.was_cold || mode == IoMode::Direct;
            let likely = cut(expects_cold);
            let extent = Extent {
                len: stored_len(&rest[..likely.0]),
                ..first.extent()
            };
            let is_cold = match mode {
                IoMode::Direct => self.files.local(first.file).is_some(),
                _ => is_worth_asking && probe.is_cold(self.files, extent),
            };
            let (count, work) = if is_cold == expects_cold {
                likely
            } else {
                cut(is_cold)
            };
            // A batch of picks fills little memory, and two threads that touch the same new huge
            // page both have to clear one.
            let picks =
                !is_cold && matches!((first.coding, &first.out), (Coding::Plain, Out::Pick(_)));
            let longer = turn.map(|before: u64| before.saturating_add(work));
            let longer = longer.filter(|&longer| picks && longer <= fair.min(MAX_TURN));
            turn = longer.or(picks.then_some(work));
            cuts.push((count, is_cold, longer.is_some()));
            (rest, work_left) = (&rest[count..], work_left.saturating_sub(work));
        }

        let route = (cuts.iter().any(|&(_, is_cold, _)| is_cold))
            .then(|| Route::new(mode, pieces, stored, is_scattered, probe.is_mount));
        let mut rest = pieces;
        let batches = cuts.into_iter().map(|(count, is_cold, follows)| {
            let pieces = rest.split_off_mut(..count).unwrap_or_default();
            Batch {
                file: pieces[0].file,
                pieces,
                is_cold,
                follows,
            }
        });
        let mut batches = Vec::from_iter(batches);
        if is_prefetch {
            // Asking about one batch makes the system read ahead, so its neighbour may seem cached.
            for of_file in batches.chunk_by_mut(|a, b| a.file == b.file) {
                let is_cold = of_file.iter().any(|it| it.is_cold);
                of_file.iter_mut().for_each(|it| it.is_cold = is_cold);
            }
            batches.retain(|it| it.is_cold);
            let lens = batches.iter().map(|it| stored_len(it.pieces));
            let (room, mut total) = (cache_room(lens.clone().sum()), 0);
            let fitting = lens.take_while(|len| {
                let fits = total + len <= room;
                total += if fits { *len } else { 0 };
                fits
            });
            batches.truncate(fitting.count());
            self.options.progress.expect(total);
        }
        if let Some(route) = &route {
            threads = self.waiting_threads();
            if route.is_mount || !route.is_direct() {
                join_into_runs(&mut batches, threads as u64);
            }
        }
        Schedule {
            batches,
            threads,
            route,
        }
    }
}

/// Gives each thread long runs of the cold batches, all about as long. Whatever reads ahead for it,
/// be that the system or the client of a store, then guesses right.
fn join_into_runs(batches: &mut [Batch], threads: u64) {
    let cold = batches.iter().filter(|it| it.is_cold);
    let total: u64 = cold.map(|it| stored_len(it.pieces)).sum();
    let run_len = total
        .div_ceil(total.div_ceil(MAX_RUN).next_multiple_of(threads).max(1))
        .max(1);
    let (mut passed, mut last_run) = (0, None);
    for batch in batches {
        let len = if batch.is_cold {
            stored_len(batch.pieces)
        } else {
            0
        };
        let run = batch.is_cold.then_some((passed + len / 2) / run_len);
        batch.follows = (batch.follows && !batch.is_cold) || (run.is_some() && run == last_run);
        (passed, last_run) = (passed + len, run);
    }
}

fn jumps(pieces: &[Piece]) -> usize {
    let is_jump = |pair: &&[Piece]| pair[1].offset > pair[0].end() + MAX_GAP;
    pieces.windows(2).filter(is_jump).count()
}

/// The longest gap such that it and all shorter ones come to no more than `budget`.
fn affordable_gap(pieces: &[Piece], mut budget: u64) -> u64 {
    let gap = |pair: &[Piece]| pair[1].offset.saturating_sub(pair[0].end());
    let mut gaps = Vec::from_iter(pieces.windows(2).map(gap));
    gaps.sort_unstable();
    let affordable = gaps.chunk_by(u64::eq).map_while(|equal| {
        budget = budget.checked_sub(equal[0].checked_mul(equal.len() as u64)?)?;
        Some(equal[0])
    });
    affordable.fold(MAX_GAP, u64::max)
}

fn cost(piece: &Piece) -> u64 {
    match piece.is_copy() || piece.part.is_none() {
        true => piece.len,
        false => piece.decoded_len().saturating_mul(DECODE_COST),
    }
}

/// While the disk is the limit, picking from plain bytes is no extra work.
fn cold_cost(piece: &Piece) -> u64 {
    match piece.coding {
        Coding::Plain => piece.len,
        _ => cost(piece),
    }
}

/// How many leading pieces make one batch, and their cost. `max` bounds the cost and the length.
fn neighbours(
    pieces: &[Piece],
    max: u64,
    max_gap: u64,
    tuning: Tuning,
    cost: impl Fn(&Piece) -> u64,
) -> (usize, u64) {
    let first = &pieces[0];
    if first.is_stream() {
        let sharing = pieces.iter().take_while(|it| first.shares_decoding(it));
        return (sharing.count(), cost(first));
    }
    let (mut total, mut end) = (cost(first), first.end());
    let joins = |next: &&Piece| {
        let max_gap = match next.out {
            Out::Pick(_) => tuning.max_skipped,
            Out::Run(..) => max_gap,
        };
        if next.is_stream() || next.file != first.file || next.offset > end + max_gap {
            return false;
        }
        let len = next.end().max(end) - first.offset;
        let fits = match next.offset < end {
            // Shared bytes are read once, even if that makes the batch longer.
            true => next.end() <= end || len <= 2 * max,
            false => len <= max && total.saturating_add(cost(next)) <= max,
        };
        if fits {
            total = total.saturating_add(cost(next));
            end = end.max(next.end());
        }
        fits
    };
    (1 + pieces[1..].iter().take_while(joins).count(), total)
}
