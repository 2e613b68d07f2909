//! Merges neighbouring pieces into reads, and chooses how each is made.

use super::Engine;
use super::execute::stored_len;
use super::piece::{Coding, Out, Piece};
use super::prefetch::Span;
use super::route::Route;
use crate::source::{Extent, Link, MAX_SKIPPED};

/// The unit of a plain read. Batches join pieces again, so it only bounds how unevenly threads finish.
const CELL_LEN: u64 = 2 << 20;
/// Bytes that are still in the CPU's cache when their CRC is taken. Shorter reads cost more calls.
pub(super) const CRC_LEN: u64 = 512 << 10;
/// The most that one thread takes at a time.
const BATCH_LEN: u64 = 8 << 20;
/// The least, as the work runs out.
const LAST_BATCH_LEN: u64 = 2 << 20;
/// The most for a direct read, which may pass through a buffer of each of many threads.
pub(super) const DIRECT_LEN: u64 = 2 << 20;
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

/// The sizes that suit the source and the load.
#[derive(Clone, Copy)]
pub(super) struct Tuning {
    pub(super) link: Option<Link>,
    /// Plain reads are cut where the offset is a multiple of this.
    pub(super) cell_len: u64,
    /// The longest gap within one slice that is read with it.
    pub(super) max_skipped: u64,
}

/// Pieces that one read covers, in file order.
pub(super) struct Batch<'p, 't> {
    pub(super) pieces: &'p mut [Piece<'t>],
    pub(super) direct: bool,
    /// Its bytes are not cached, and are to be brought into the cache before they are read.
    pub(super) fetches: bool,
    /// The thread that ran the batch before it runs this one too.
    pub(super) follows: bool,
}

/// How a load is run.
pub(super) struct Schedule<'a, 'p, 't> {
    pub(super) batches: Vec<Batch<'p, 't>>,
    pub(super) threads: usize,
    /// What further threads bring into the cache meanwhile.
    pub(super) ahead: Vec<Span<'a>>,
    /// Whether one of `threads` waits until the rest fall behind those.
    pub(super) has_reserve: bool,
}

impl<'a> Engine<'a> {
    /// For a load of `total` bytes.
    pub(super) fn tuning(self, total: u64) -> Tuning {
        let Some(link) = self.files.link() else {
            return Tuning {
                link: None,
                cell_len: self.partial_crcs.map_or(CELL_LEN, |_| CRC_LEN),
                max_skipped: MAX_SKIPPED,
            };
        };
        Tuning {
            link: Some(link),
            cell_len: self.request_len(link, total),
            max_skipped: link.cheap_gap(),
        }
    }

    /// Gives each connection the same number of requests, with a few to spare for the edges.
    fn request_len(self, link: Link, total: u64) -> u64 {
        let connections = self.waiting_threads() as u64;
        let share = total / (connections - connections / 32);
        let even = share / share.div_ceil(link.request_size).max(1);
        even.max(MIN_REQUEST).min(link.request_size)
    }

    pub(super) fn schedule<'p, 't>(
        self,
        pieces: &'p mut [Piece<'t>],
        tuning: Tuning,
    ) -> Schedule<'a, 'p, 't> {
        match tuning.link {
            Some(link) => self.remote_batches(pieces, link, tuning),
            None => self.local_batches(pieces, tuning),
        }
    }

    fn remote_batches<'p, 't>(
        self,
        mut pieces: &'p mut [Piece<'t>],
        link: Link,
        tuning: Tuning,
    ) -> Schedule<'a, 'p, 't> {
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
                pieces: batch,
                direct: false,
                fetches: false,
                follows: false,
            });
            pieces = rest;
        }
        // Whatever has to wait for a free connection is then short.
        batches.sort_by_cached_key(|batch| std::cmp::Reverse(stored_len(batch.pieces)));
        Schedule {
            batches,
            threads,
            ahead: Vec::new(),
            has_reserve: false,
        }
    }

    fn local_batches<'p, 't>(
        self,
        mut pieces: &'p mut [Piece<'t>],
        tuning: Tuning,
    ) -> Schedule<'a, 'p, 't> {
        let (stored, work) = pieces.iter().fold((0u64, 0u64), |(stored, work), piece| {
            (
                stored.saturating_add(piece.len),
                work.saturating_add(cost(piece)),
            )
        });
        let mut threads = self.threads_for(work);
        let cold = self.cold_route(pieces, stored);
        let mut batches = Vec::new();
        let (mut work_left, mut turn) = (work, None);
        while let Some(first) = pieces.first() {
            let direct = cold == Route::Direct && self.wants_direct(first);
            let picks =
                !direct && matches!((first.coding, &first.out), (Coding::Plain, Out::Pick(_)));
            let fair = work_left / (2 * threads as u64);
            let share = fair.clamp(LAST_BATCH_LEN, BATCH_LEN);
            let (count, work) = match direct {
                true => neighbours(pieces, DIRECT_LEN, MAX_GAP, tuning, direct_cost),
                false => neighbours(pieces, share, MAX_GAP, tuning, cost),
            };
            let (batch, rest) = pieces.split_at_mut(count);
            // A batch of picks fills little memory, and two threads that touch the same new huge
            // page both have to clear one.
            let longer = turn.map(|before: u64| before.saturating_add(work));
            let longer = longer.filter(|&longer| picks && longer <= fair.min(MAX_TURN));
            turn = longer.or(picks.then_some(work));
            batches.push(Batch {
                fetches: matches!(cold, Route::Cached | Route::Fetched)
                    && self.is_worth_fetching(batch),
                pieces: batch,
                direct,
                follows: longer.is_some(),
            });
            pieces = rest;
            work_left = work_left.saturating_sub(work);
        }
        let mut ahead = Vec::new();
        if cold == Route::Cached {
            let cold = batches.iter().filter(|batch| batch.fetches).filter_map(
                |Batch { pieces, .. }| {
                    let len = stored_len(pieces);
                    Some((
                        pieces[0].part?,
                        Extent {
                            len,
                            ..pieces[0].extent()
                        },
                    ))
                },
            );
            // A file that cannot be mapped is read all the same.
            ahead = self.cold_spans(cold).unwrap_or_default();
        } else if cold == Route::SideBySide
            || batches.iter().any(|batch| batch.direct || batch.fetches)
        {
            threads = self.waiting_threads();
        }
        Schedule {
            batches,
            threads,
            ahead,
            // Decoding needs every core from the start.
            has_reserve: threads > 1 && work == stored,
        }
    }
}

pub(super) fn jumps(pieces: &[Piece]) -> usize {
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
    match piece.is_copy() {
        true => piece.len,
        false => piece.decoded_len().saturating_mul(DECODE_COST),
    }
}

/// While the disk is the limit, picking from plain bytes is no extra work.
fn direct_cost(piece: &Piece) -> u64 {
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
