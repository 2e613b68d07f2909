//! Bounds on what a file may ask of the reader.

use crate::fault::{Cause, Outcome};

/// Bounds on what a file may ask for. A file past one is refused when it is opened.
///
/// The defaults are well above real use.
///
/// ```
/// let mut limits = ztensor::Limits::default();
/// limits.tensor_count = 10_000;
/// let options = ztensor::ReadOptions::new().limits(limits);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// Bytes of header, manifest or index in one file, and of all names together. Default 1 GiB.
    pub header_bytes: u64,
    /// Tensors in one model, skipped ones included. Default 10 million.
    pub tensor_count: u64,
    /// Dimensions of one tensor. Default 64.
    pub rank: u64,
    /// Depth of nested containers, groups and subgraphs. Default 128.
    pub nesting: u64,
    /// Entries in a pickle's memo. Default 50 million.
    pub pickle_memo: u64,
    /// Size of one compressed tensor once decoded. Default 256 GiB.
    pub decompressed_bytes: u64,
    /// Bytes that shared, broadcast or unwritten data may add beyond 64 times the size on disk.
    /// Default 8 GiB.
    pub expansion_bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            header_bytes: 1 << 30,
            tensor_count: 10_000_000,
            rank: 64,
            nesting: 128,
            pickle_memo: 50_000_000,
            decompressed_bytes: 256 << 30,
            expansion_bytes: 8 << 30,
        }
    }
}

/// Names a field of [`Limits`].
#[derive(Clone, Copy, Debug)]
pub(crate) enum Limit {
    HeaderBytes,
    TensorCount,
    Rank,
    Nesting,
    PickleMemo,
    DecompressedBytes,
    ExpansionBytes,
}

impl Limits {
    #[inline]
    pub(crate) fn check(&self, limit: Limit, found: u64) -> Outcome<()> {
        let (allowed, limit, what) = match limit {
            Limit::HeaderBytes => (self.header_bytes, "header_bytes", "the header size"),
            Limit::TensorCount => (self.tensor_count, "tensor_count", "the tensor count"),
            Limit::Rank => (self.rank, "rank", "the rank"),
            Limit::Nesting => (self.nesting, "nesting", "the nesting depth"),
            Limit::PickleMemo => (self.pickle_memo, "pickle_memo", "the pickle memo size"),
            Limit::DecompressedBytes => (
                self.decompressed_bytes,
                "decompressed_bytes",
                "the decompressed size",
            ),
            Limit::ExpansionBytes => (
                self.expansion_bytes,
                "expansion_bytes",
                "the expansion of shared, broadcast or unwritten data",
            ),
        };
        if found <= allowed {
            return Ok(());
        }
        Err(Cause::Limit {
            what: what.to_owned(),
            limit,
            found,
            allowed,
        }
        .into())
    }
}
