//! Merges neighbouring pieces into reads, and chooses how each is made.

use super::Engine;
use super::plan::{Piece, Step};
use crate::IoMode;

/// The most that one thread takes at a time.
const BATCH_LEN: u64 = 8 << 20;
/// The least, as the work runs out.
const LAST_BATCH_LEN: u64 = 2 << 20;
/// The same for direct reads, which may pass through a buffer of each of many threads.
pub(super) const DIRECT_LEN: u64 = 2 << 20;
/// Reading this much padding costs less than another call.
pub(super) const MAX_GAP: u64 = 4096;
/// Read-ahead serves a smaller load well, unless it is scattered over the file.
const MIN_DIRECT_LOAD: u64 = 8 << 20;
/// From this many jumps on, a load is scattered, and each jump would wait for the disk in turn.
const MIN_JUMPS: usize = 4;

/// How much longer decoding a byte takes than copying one, roughly.
const DECODE_COST: u64 = 4;

/// Pieces that one read covers, in file order.
pub(super) struct Batch<'p, 't> {
    pub(super) pieces: &'p mut [Piece<'t>],
    pub(super) direct: bool,
}

impl Engine<'_> {
    /// The batches, and the threads to run them on.
    pub(super) fn batches<'p, 't>(
        self,
        mut pieces: &'p mut [Piece<'t>],
    ) -> (Vec<Batch<'p, 't>>, usize) {
        let (stored, work) = pieces.iter().fold((0u64, 0u64), |(stored, work), piece| {
            (
                stored.saturating_add(piece.len),
                work.saturating_add(cost(piece)),
            )
        });
        let mut threads = self.threads_for(work);
        let suits_direct = stored >= MIN_DIRECT_LOAD || is_scattered(pieces);
        let mut batches = Vec::new();
        let mut work_left = work;
        while let Some(first) = pieces.first() {
            let direct = self.wants_direct(first, suits_direct);
            let share = (work_left / (2 * threads as u64)).clamp(LAST_BATCH_LEN, BATCH_LEN);
            let (count, work) = neighbours(pieces, if direct { DIRECT_LEN } else { share });
            let (batch, rest) = pieces.split_at_mut(count);
            batches.push(Batch {
                pieces: batch,
                direct,
            });
            pieces = rest;
            work_left = work_left.saturating_sub(work);
        }
        if batches.iter().any(|batch| batch.direct) {
            threads = self.disk_threads();
        }
        (batches, threads)
    }

    fn wants_direct(self, first: &Piece, suits_direct: bool) -> bool {
        let Some(file) = self
            .files
            .local(first.file)
            .filter(|_| !first.reads_for_itself())
        else {
            return false;
        };
        let wanted = match self.options.io_mode {
            IoMode::Buffered => false,
            IoMode::Direct => true,
            // The middle, because reading a header caches the pages next to it.
            IoMode::Auto => {
                suits_direct
                    && file
                        .mapping()
                        .is_ok_and(|map| !map.is_cached(first.offset + first.len / 2))
            }
        };
        wanted && file.direct().is_some()
    }
}

fn is_scattered(pieces: &[Piece]) -> bool {
    let is_jump = |pair: &&[Piece]| pair[1].offset > pair[0].end() + MAX_GAP;
    pieces.windows(2).filter(is_jump).count() >= MIN_JUMPS
}

fn cost(piece: &Piece) -> u64 {
    match piece.step {
        Step::Copy | Step::Discard => piece.len,
        _ => (piece.out.len() as u64).saturating_mul(DECODE_COST),
    }
}

/// How many leading pieces make one batch, and their cost.
fn neighbours(pieces: &[Piece], max_cost: u64) -> (usize, u64) {
    let first = &pieces[0];
    let mut total = cost(first);
    let joins = |pair: &&[Piece]| {
        let (last, next) = (&pair[0], &pair[1]);
        let joins = !last.reads_for_itself()
            && !next.reads_for_itself()
            && next.file == last.file
            && (last.end()..=last.end() + MAX_GAP).contains(&next.offset)
            && next.end() - first.offset <= max_cost
            && total.saturating_add(cost(next)) <= max_cost;
        total += if joins { cost(next) } else { 0 };
        joins
    };
    (1 + pieces.windows(2).take_while(joins).count(), total)
}
