//! The checksum of a 1.2 manifest: a last root key, which other readers pass over.
//!
//! It is found by its place and not by decoding, which damage could lead astray. A writer that does not
//! know the key, and keeps it, does not keep it last.

use crate::codec::crc32c;
use crate::fault::{Fault, Outcome};

pub(crate) const KEY: &[u8] = b"manifest_crc32c";
/// The key as CBOR text, and the start of a string of four bytes.
const MARK: [u8; 17] = *b"\x6Fmanifest_crc32c\x44";

/// Ends a root map that has counted this key.
pub(crate) fn append(manifest: &mut Vec<u8>) {
    manifest.extend(MARK);
    manifest.extend(crc32c(manifest).to_le_bytes());
}

pub(super) fn check(manifest: &[u8]) -> Outcome<()> {
    let Some((covered, stored)) = manifest.split_last_chunk() else {
        return Ok(());
    };
    // The damage may lie in the key itself.
    let is_mark = |end: &[u8; 17]| end.iter().zip(MARK).filter(|(a, b)| *a != b).count() <= 1;
    let has_crc = covered.last_chunk().is_some_and(is_mark) && !cfg!(fuzzing);
    if has_crc && crc32c(covered) != u32::from_le_bytes(*stored) {
        return Err(Fault::malformed("the manifest does not match its checksum"));
    }
    Ok(())
}
