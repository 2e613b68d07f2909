//! A range of a file whose CRC the file states.

use std::sync::atomic::AtomicBool;

use super::Extent;
use crate::codec::Crc;

pub(crate) struct StoredCrc {
    pub(crate) owner: CrcOwner,
    pub(crate) extent: Extent,
    pub(crate) kind: Crc,
    /// The CRC of what it covers before `extent`.
    pub(crate) before: u32,
    pub(crate) expected: u32,
    /// Set once it has matched, since many tensors and slices can lie in one range.
    pub(crate) checked: AtomicBool,
}

/// What a mismatch is blamed on.
pub(crate) enum CrcOwner {
    /// A member of an archive, stored as it is.
    Member(Box<str>),
    Tensor {
        object: u32,
        component: u8,
    },
}

impl StoredCrc {
    pub(crate) fn new(owner: CrcOwner, extent: Extent, kind: Crc, expected: u32) -> Self {
        Self {
            owner,
            extent,
            kind,
            before: 0,
            expected,
            checked: false.into(),
        }
    }

    /// Takes in the range's first bytes, which a parser has read, so that no load has to.
    pub(crate) fn pass_over(&mut self, header: &[u8]) {
        self.before = self.kind.extend(self.before, header);
        self.extent.offset += header.len() as u64;
        self.extent.len -= header.len() as u64;
    }
}
