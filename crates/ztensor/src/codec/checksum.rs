//! Checksums, and how `.zt` spells them.

use std::fmt;

use sha2::Digest as _;

use super::Crc;
use crate::fault::{Fault, Outcome};

/// The checksum that a writer stores with a tensor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Checksum {
    /// No checksum.
    #[default]
    None,
    /// CRC-32C, which costs little time.
    Crc32c,
    /// SHA-256.
    Sha256,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Digest {
    Crc32c(u32),
    /// The CRC of zip archives.
    Crc32(u32),
    Xxh3(u64),
    Sha256(Box<[u8; 32]>),
}

impl Digest {
    /// `None` for an algorithm that we do not know.
    pub(crate) fn parse(text: &str) -> Outcome<Option<Self>> {
        let Some((algorithm, hex)) = text.split_once(':') else {
            return Ok(None);
        };
        let hex = hex
            .strip_prefix("0x")
            .or(hex.strip_prefix("0X"))
            .unwrap_or(hex);
        let digest = match algorithm {
            "crc32c" => u32::from_str_radix(hex, 16).ok().map(Self::Crc32c),
            "xxh3" => u64::from_str_radix(hex, 16).ok().map(Self::Xxh3),
            "sha256" => parse_sha256(hex).map(Self::Sha256),
            _ => return Ok(None),
        };
        digest
            .map(Some)
            .ok_or_else(|| Fault::malformed(format_args!("the checksum {text:?} is malformed")))
    }

    pub(crate) fn hasher(&self) -> Hasher {
        match self {
            Self::Crc32c(_) => Hasher::Crc(Crc::Castagnoli, 0),
            Self::Crc32(_) => Hasher::Crc(Crc::Zip, 0),
            Self::Xxh3(_) => Hasher::Xxh3(Box::default()),
            Self::Sha256(_) => Hasher::Sha256(Default::default()),
        }
    }
}

fn parse_sha256(hex: &str) -> Option<Box<[u8; 32]>> {
    let mut bytes = Box::new([0; 32]);
    for (index, byte) in bytes.iter_mut().enumerate() {
        *byte = u8::from_str_radix(hex.get(2 * index..2 * index + 2)?, 16).ok()?;
    }
    (hex.len() == 64).then_some(bytes)
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Crc32c(crc) => write!(f, "crc32c:0x{crc:08X}"),
            Self::Crc32(crc) => write!(f, "crc32:0x{crc:08X}"),
            Self::Xxh3(hash) => write!(f, "xxh3:{hash:016x}"),
            Self::Sha256(bytes) => {
                f.write_str("sha256:")?;
                bytes.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
            }
        }
    }
}

pub(crate) enum Hasher {
    Crc(Crc, u32),
    Xxh3(Box<xxhash_rust::xxh3::Xxh3Default>),
    Sha256(sha2::Sha256),
}

impl Hasher {
    pub(crate) fn new(checksum: Checksum) -> Option<Self> {
        match checksum {
            Checksum::None => None,
            Checksum::Crc32c => Some(Self::Crc(Crc::Castagnoli, 0)),
            Checksum::Sha256 => Some(Self::Sha256(Default::default())),
        }
    }

    pub(crate) fn update(&mut self, bytes: &[u8]) {
        match self {
            Self::Crc(kind, crc) => *crc = kind.extend(*crc, bytes),
            Self::Xxh3(hash) => hash.update(bytes),
            Self::Sha256(hash) => hash.update(bytes),
        }
    }

    pub(crate) fn finish(self) -> Digest {
        match self {
            Self::Crc(kind, crc) => kind.digest(crc),
            Self::Xxh3(hash) => Digest::Xxh3(hash.digest()),
            Self::Sha256(hash) => Digest::Sha256(Box::new(hash.finalize().into())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn crc32c_has_the_standard_check_value() {
        assert_eq!(
            Digest::Crc32c(Crc::Castagnoli.extend(0, b"123456789")).to_string(),
            "crc32c:0xE3069283"
        );
    }

    #[test]
    fn digests_parse_in_either_case() {
        assert_eq!(
            Digest::parse("crc32c:0Xabcdef01").unwrap(),
            Some(Digest::Crc32c(0xABCD_EF01))
        );
        let sha = Digest::parse(&format!("sha256:{}", "AB".repeat(32))).unwrap();
        assert_eq!(sha, Some(Digest::Sha256(Box::new([0xAB; 32]))));
        assert_eq!(Digest::parse("blake3:00").unwrap(), None);
        assert!(Digest::parse("sha256:abcd").is_err());
    }
}
