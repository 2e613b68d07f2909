//! Checks stored checksums, with as little extra reading as each kind allows.

mod crcs;
mod hashes;

pub(super) use crcs::{PartialCrcs, StoredCrcs};
pub(super) use hashes::{is_of_result, needs_hashing};
