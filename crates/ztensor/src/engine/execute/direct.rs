//! Reads that bypass the page cache, and so take only whole blocks, at block boundaries in memory.

use std::fs::File;
use std::io::{self, IoSliceMut};
use std::ops::Range;

use super::staging::Staging;
use crate::engine::plan::Piece;
use crate::platform::{self, BLOCK};

/// A shorter piece is not worth a buffer of its own in the request.
const MIN_IN_PLACE: usize = 64 << 10;

/// The whole blocks of a piece that the disk puts straight into the piece's memory.
struct Interior {
    /// Where they belong in the piece.
    place: Range<usize>,
    /// Where they land: the first block boundary of its memory.
    landing: usize,
}

impl Interior {
    fn of(piece: &Piece) -> Option<Self> {
        let start = (piece.offset as usize).wrapping_neg() % BLOCK;
        let landing = piece.run().as_ptr().addr().wrapping_neg() % BLOCK;
        let len = piece.run().len().checked_sub(start.max(landing))? / BLOCK * BLOCK;
        (len >= MIN_IN_PLACE).then_some(Self {
            place: start..start + len,
            landing,
        })
    }
}

/// Fills plain pieces with one request. Their edges, and small pieces, pass through `staging`.
pub(crate) fn read(file: &File, pieces: &mut [Piece], staging: &mut Staging) -> io::Result<()> {
    let start = pieces[0].offset - pieces[0].offset % BLOCK as u64;
    let needed = (pieces[pieces.len() - 1].end() - start) as usize;
    let in_place: usize = pieces
        .iter()
        .filter_map(Interior::of)
        .map(|interior| interior.place.len())
        .sum();
    let staged = staging.for_direct_read((needed.next_multiple_of(BLOCK) - in_place) as u64)?;

    let (mut buffers, mut free, mut covered) = (Vec::new(), &mut *staged, 0);
    for piece in &mut *pieces {
        let Some(Interior { place, landing }) = Interior::of(piece) else {
            continue;
        };
        let at = (piece.offset - start) as usize + place.start;
        let (before, rest) = free.split_at_mut(at - covered);
        buffers.extend([before, &mut piece.run_mut()[landing..][..place.len()]]);
        (free, covered) = (rest, at + place.len());
    }
    buffers.push(free);
    let mut buffers: Vec<_> = buffers
        .into_iter()
        .filter(|buffer| !buffer.is_empty())
        .map(IoSliceMut::new)
        .collect();
    platform::read_vectored_at(file, start, &mut buffers, needed)?;

    let mut bypassed = 0;
    for piece in pieces {
        let from = &staged[(piece.offset - start) as usize - bypassed..];
        let Some(Interior { place, landing }) = Interior::of(piece) else {
            let len = piece.len as usize;
            piece.run_mut().copy_from_slice(&from[..len]);
            continue;
        };
        if landing != place.start {
            piece
                .run_mut()
                .copy_within(landing..landing + place.len(), place.start);
        }
        let (head, rest) = piece.run_mut().split_at_mut(place.start);
        let tail = &mut rest[place.len()..];
        head.copy_from_slice(&from[..place.start]);
        tail.copy_from_slice(&from[place.start..][..tail.len()]);
        bypassed += place.len();
    }
    Ok(())
}
