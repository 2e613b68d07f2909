//! The unit of a plan: stored bytes, how they are decoded, and where the result goes.

use std::ops::Range;
use std::sync::Arc;

use super::PartId;
use super::pick::Pick;
use crate::catalog::{Extent, Recipe};
use crate::codec::Encoding;

pub(super) struct Piece<'a> {
    /// `None` for bytes that are only passed over.
    pub(super) part: Option<PartId>,
    pub(super) file: u32,
    pub(super) offset: u64,
    pub(super) len: u64,
    pub(super) coding: Coding<'a>,
    /// The position of the first decoded byte, as `out` counts.
    pub(super) start: u64,
    pub(super) out: Out<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum Coding<'a> {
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

pub(super) enum Out<'a> {
    /// A run of the decoded bytes, from this position on.
    Run(u64, &'a mut [u8]),
    Pick(Arc<Pick<'a>>),
}

impl<'a> Piece<'a> {
    pub(super) fn end(&self) -> u64 {
        self.offset + self.len
    }

    pub(super) fn extent(&self) -> Extent {
        Extent {
            file: self.file,
            offset: self.offset,
            len: self.len,
        }
    }

    pub(super) fn decoded_len(&self) -> u64 {
        match self.coding {
            Coding::Plain => self.len,
            Coding::Frame(_, len)
            | Coding::Blob(_, len)
            | Coding::Filtered { len, .. }
            | Coding::Stream { len, .. } => len,
        }
    }

    pub(super) fn is_stream(&self) -> bool {
        matches!(self.coding, Coding::Stream { .. })
    }

    /// Whether the stored bytes can be read straight into the tensor's memory.
    pub(super) fn is_copy(&self) -> bool {
        matches!(self.coding, Coding::Plain) && self.run().len() as u64 == self.len
    }

    /// Whether only some of its plain bytes are wanted, as for a slice of columns.
    pub(super) fn has_gaps(&self) -> bool {
        let is_sparse = |pick: &Pick| pick.byte_len() < pick.span().end - pick.span().start;
        matches!((self.coding, &self.out), (Coding::Plain, Out::Pick(pick)) if is_sparse(pick))
    }

    /// The memory of a run, and none for a pick.
    pub(super) fn run(&self) -> &[u8] {
        match &self.out {
            Out::Run(_, bytes) => bytes,
            Out::Pick(_) => &[],
        }
    }

    pub(super) fn run_mut(&mut self) -> &mut [u8] {
        match &mut self.out {
            Out::Run(_, bytes) => bytes,
            Out::Pick(_) => &mut [],
        }
    }

    /// Whether one decoding serves both pieces.
    pub(super) fn shares_decoding(&self, other: &Self) -> bool {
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
    pub(super) fn byte_len(&self) -> u64 {
        match self {
            Self::Run(_, bytes) => bytes.len() as u64,
            Self::Pick(pick) => pick.byte_len(),
        }
    }

    /// The decoded bytes from the first that is needed to the last.
    pub(super) fn span(&self) -> Range<u64> {
        match self {
            Self::Run(start, bytes) => *start..start + bytes.len() as u64,
            Self::Pick(pick) => pick.span(),
        }
    }

    /// Copies what it needs of `decoded`, which lies at `start`. Gives how much that was.
    pub(super) fn take(&mut self, start: u64, decoded: &[u8]) -> u64 {
        match self {
            Self::Pick(pick) => pick.take(start, decoded),
            Self::Run(own, bytes) => {
                let low = start.max(*own);
                let high = (start + decoded.len() as u64).min(*own + bytes.len() as u64);
                let len = high.saturating_sub(low) as usize;
                if len > 0 {
                    bytes[(low - *own) as usize..][..len]
                        .copy_from_slice(&decoded[(low - start) as usize..][..len]);
                }
                len as u64
            }
        }
    }
}
