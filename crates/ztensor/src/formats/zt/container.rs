//! Finds the manifest of a `.zt` file, and tells the layouts apart.

use crate::fault::{Fault, Outcome};
use crate::framing::cbor::Cbor;
use crate::limits::{Limit, Limits};
use crate::platform::Arena;
use crate::source::Input;

const MAGIC_V0: [u8; 8] = *b"ZTEN0001";
pub(crate) const MAGIC: [u8; 8] = *b"ZTEN1000";
const MAGIC_V2: [u8; 8] = *b"\x89ZT2\r\n\x1A\n";
pub(super) const MAGICS: [[u8; 8]; 3] = [MAGIC, MAGIC_V2, MAGIC_V0];
pub(super) const V2_FOOTER_LEN: u64 = 40;
/// Holds the footer and the manifest of a usual model, which then take one wait and not two.
const USUAL_TAIL: u64 = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Version {
    V0_1,
    V1_0,
    /// 1.1 too, which differs only by lacking some keys.
    V1_2,
    V2,
}

impl Version {
    pub(super) fn entries_key(self) -> &'static str {
        if self == Self::V1_0 {
            "tensors"
        } else {
            "objects"
        }
    }
}

pub(crate) struct Manifest {
    pub(crate) version: Version,
    pub(crate) bytes: Arena,
    /// Where the blobs end.
    pub(crate) data_end: u64,
}

pub(crate) fn read_manifest(input: &Input, limits: &Limits) -> Outcome<Manifest> {
    let cut_off = || Fault::truncated("its manifest");
    let magic: [u8; 8] = input.read_array(0, "its magic number")?;
    if input.is_slow() {
        input.prefetch(input.len().saturating_sub(USUAL_TAIL), USUAL_TAIL);
    }
    if magic == MAGIC_V2 {
        return read_v2(input, limits);
    }
    let last = input
        .len()
        .checked_sub(8)
        .filter(|&last| last >= 8)
        .ok_or_else(cut_off)?;
    let (version, length_at) = match (magic, input.read_array(last, "its footer")?) {
        (MAGIC, MAGIC) => (Version::V1_2, last - 8),
        (MAGIC, _) => (Version::V1_0, last),
        _ => (Version::V0_1, last),
    };
    let len = u64::from_le_bytes(input.read_array(length_at, "its footer")?);
    let Some(start) = length_at
        .checked_sub(len)
        .filter(|&start| start >= 8 && len > 0)
    else {
        return Err(match version {
            Version::V1_2 => Fault::malformed(format_args!(
                "the footer gives a manifest of {len} bytes, which cannot be"
            )),
            _ => cut_off(),
        });
    };
    limits.check(Limit::HeaderBytes, len)?;
    let bytes = input.read(start, len, "its manifest")?;
    // The older layouts have no closing magic, so only their content tells them from a cut-off file.
    let mut cbor = Cbor::new(&bytes, *limits);
    let whole = match version {
        Version::V0_1 => cbor.array().is_ok(),
        Version::V1_0 => has_key(&mut cbor, version.entries_key()).unwrap_or(false),
        _ => super::manifest_crc::check(&bytes).map(|()| true)?,
    };
    if whole {
        Ok(Manifest {
            version,
            bytes,
            data_end: start,
        })
    } else {
        Err(cut_off())
    }
}

/// Leaves the decoder at the value of the root's `wanted` key, if there is one.
pub(super) fn has_key(cbor: &mut Cbor, wanted: &str) -> Outcome<bool> {
    let mut keys = cbor.map()?;
    while let Some(key) = cbor.key(&mut keys)? {
        if key == wanted.as_bytes() {
            return Ok(true);
        }
        cbor.skip()?;
    }
    Ok(false)
}

/// The manifest's offset, length and hash.
pub(super) fn read_v2_footer(input: &Input) -> Outcome<[u64; 3]> {
    let at = input
        .len()
        .checked_sub(V2_FOOTER_LEN)
        .filter(|&at| at >= 8)
        .ok_or_else(|| Fault::truncated("its footer"))?;
    let footer: [u8; V2_FOOTER_LEN as usize] = input.read_array(at, "its footer")?;
    let [offset, len, hash, version, magic] =
        std::array::from_fn(|index| u64::from_le_bytes(footer.as_chunks().0[index]));
    if magic.to_le_bytes() != MAGIC_V2 {
        return Err(Fault::truncated("its footer"));
    }
    match version as u32 {
        2 => Ok([offset, len, hash]),
        other => Err(Fault::unsupported(format_args!(
            ".zt version {other} is newer than this library"
        ))),
    }
}

fn read_v2(input: &Input, limits: &Limits) -> Outcome<Manifest> {
    let [offset, len, hash] = read_v2_footer(input)?;
    limits.check(Limit::HeaderBytes, len)?;
    let bytes = input.read(offset, len, "its manifest")?;
    if len > 0 && !cfg!(fuzzing) && xxhash_rust::xxh3::xxh3_64(&bytes) != hash {
        return Err(Fault::malformed("the manifest does not match its checksum"));
    }
    Ok(Manifest {
        version: Version::V2,
        bytes,
        data_end: input.len() - V2_FOOTER_LEN,
    })
}
