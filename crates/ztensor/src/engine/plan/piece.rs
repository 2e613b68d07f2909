//! The unit of a plan: stored bytes, how they are decoded, and where the result goes.

use std::ops::Range;
use std::sync::Arc;

use super::output::Output;
use super::pick::Pick;
use crate::catalog::{Extent, Recipe};
use crate::codec::Encoding;
use crate::engine::PartId;
use crate::fault::Outcome;
use crate::platform::Pages;

pub(crate) struct Piece<'a> {
    /// `None` for bytes that are only passed over.
    pub(crate) part: Option<PartId>,
    pub(crate) file: u32,
    pub(crate) offset: u64,
    pub(crate) len: u64,
    pub(crate) coding: Coding<'a>,
    /// The position of the first decoded byte, as `out` counts.
    pub(crate) start: u64,
    pub(crate) out: Out<'a>,
}

#[derive(Clone, Copy)]
pub(crate) enum Coding<'a> {
    Plain,
    /// One frame of a compressed blob, with its decoded length.
    Frame(Encoding, u64),
    /// A whole small blob, with its decoded length.
    Blob(Encoding, u64),
    /// The recipe's filters, but for those that are skipped.
    Filtered {
        recipe: &'a Recipe,
        skipped: u32,
        len: u64,
    },
    /// Too long to hold, and only decodable from its beginning. Reads for itself.
    Stream {
        /// That of the filter, or none for zstd.
        recipe: Option<&'a Recipe>,
        len: u64,
        /// Go on past what is needed, since a checksum comes last.
        to_the_end: bool,
    },
}

pub(crate) enum Out<'a> {
    /// A run of the decoded bytes, from this position on.
    Run(u64, Output<'a>),
    Pick(Arc<Pick<'a>>),
}

impl<'a> Piece<'a> {
    pub(crate) fn end(&self) -> u64 {
        self.offset + self.len
    }

    pub(crate) fn extent(&self) -> Extent {
        Extent {
            file: self.file,
            offset: self.offset,
            len: self.len,
        }
    }

    pub(crate) fn decoded_len(&self) -> u64 {
        match self.coding {
            Coding::Plain => self.len,
            Coding::Frame(_, len)
            | Coding::Blob(_, len)
            | Coding::Filtered { len, .. }
            | Coding::Stream { len, .. } => len,
        }
    }

    pub(crate) fn is_stream(&self) -> bool {
        matches!(self.coding, Coding::Stream { .. })
    }

    /// Whether the stored bytes can be read straight into the tensor's memory.
    pub(crate) fn is_copy(&self) -> bool {
        matches!(self.coding, Coding::Plain) && self.run().len() as u64 == self.len
    }

    /// Whether only some of its plain bytes are wanted, as for a slice of columns.
    pub(crate) fn has_gaps(&self) -> bool {
        let is_sparse = |pick: &Pick| pick.byte_len() < pick.span().end - pick.span().start;
        matches!((self.coding, &self.out), (Coding::Plain, Out::Pick(pick)) if is_sparse(pick))
    }

    /// The memory of a run, and none for a pick or a cast.
    pub(crate) fn run(&self) -> &[u8] {
        match &self.out {
            Out::Run(_, output) => output.uncast(),
            Out::Pick(_) => &[],
        }
    }

    pub(crate) fn run_mut(&mut self) -> &mut [u8] {
        match &mut self.out {
            Out::Run(_, output) => output.uncast_mut(),
            Out::Pick(_) => &mut [],
        }
    }

    /// Faults in the memory that it is about to fill.
    #[inline]
    pub(crate) fn touch(&mut self, pages: &Pages) {
        match &mut self.out {
            Out::Run(_, output) => pages.touch(output.memory()),
            Out::Pick(pick) => pages.touch(pick.lock().memory()),
        }
    }

    /// Whether one decoding serves both pieces.
    pub(crate) fn shares_decoding(&self, other: &Self) -> bool {
        use Coding::*;
        // Each tensor on a shared storage has filters of its own, so they are compared as text.
        let alike = |a: &Recipe, b: &Recipe| {
            std::ptr::eq(a, b) || format!("{:?}", a.filters) == format!("{:?}", b.filters)
        };
        self.extent() == other.extent()
            && self.decoded_len() == other.decoded_len()
            && match (self.coding, other.coding) {
                (Frame(a, _), Frame(b, _)) | (Blob(a, _), Blob(b, _)) => a == b,
                (
                    Filtered {
                        recipe, skipped, ..
                    },
                    Filtered {
                        recipe: other,
                        skipped: others,
                        ..
                    },
                ) => skipped == others && alike(recipe, other),
                (Stream { recipe: a, .. }, Stream { recipe: b, .. }) => match a.zip(b) {
                    Some((a, b)) => alike(a, b),
                    None => a.is_none() && b.is_none(),
                },
                _ => false,
            }
    }
}

impl Out<'_> {
    pub(crate) fn byte_len(&self) -> u64 {
        match self {
            Self::Run(_, output) => output.len(),
            Self::Pick(pick) => pick.byte_len(),
        }
    }

    /// The decoded bytes from the first that is needed to the last.
    pub(crate) fn span(&self) -> Range<u64> {
        match self {
            Self::Run(start, output) => *start..start + output.len(),
            Self::Pick(pick) => pick.span(),
        }
    }

    /// Copies what it needs of `decoded`, which lies at `start`. Gives the bytes that it has filled.
    pub(crate) fn take(&mut self, start: u64, decoded: &[u8]) -> Outcome<u64> {
        match self {
            Self::Pick(pick) => pick.take(start, decoded),
            Self::Run(own, output) => {
                let low = start.max(*own);
                let high = (start + decoded.len() as u64).min(*own + output.len());
                if low >= high {
                    return Ok(0);
                }
                output.write(
                    low - *own,
                    &decoded[(low - start) as usize..(high - start) as usize],
                )
            }
        }
    }
}

/// From the first piece's start to the furthest end.
pub(crate) fn stored_len(pieces: &[Piece]) -> u64 {
    pieces.iter().map(Piece::end).fold(0, u64::max) - pieces[0].offset
}

/// How many leading pieces share bytes, and so have to be held together, or end within `len`.
pub(crate) fn overlapping(pieces: &[Piece], len: u64) -> usize {
    let (mut end, limit) = (pieces[0].end(), pieces[0].offset + len);
    let joins = |next: &&Piece| {
        let joins = next.offset < end || next.end() <= limit;
        end = end.max(next.end());
        joins
    };
    1 + pieces[1..].iter().take_while(joins).count()
}
