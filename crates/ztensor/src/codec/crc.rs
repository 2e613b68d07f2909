//! CRCs of bytes that come in pieces, in any order.

use crc_fast::CrcAlgorithm;

use super::Digest;
use crate::platform;

/// Joining the lanes' CRCs costs more than they save on less than this.
const MIN_FOR_LANES: usize = 32 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Crc {
    /// CRC-32C.
    Castagnoli,
    /// The CRC-32 of zip archives.
    Zip,
}

pub(crate) fn crc32c(bytes: &[u8]) -> u32 {
    Crc::Castagnoli.extend(0, bytes)
}

/// In a polynomial whose constant term is the top bit.
const ONE: u32 = 1 << 31;

impl Crc {
    /// The CRC of some bytes followed by `bytes`, from the `crc` of the former.
    pub(crate) fn extend(self, mut crc: u32, mut bytes: &[u8]) -> u32 {
        if self == Self::Castagnoli && bytes.len() >= MIN_FOR_LANES {
            let words = bytes.len() / 8 / 3;
            let lanes = [0, 1, 2].map(|lane| &bytes.as_chunks().0[lane * words..][..words]);
            if let Some(crcs) = platform::crc32c_lanes(lanes) {
                let shift = self.shift_over(8 * words as u64);
                crc = (crcs.into_iter()).fold(crc, |crc, lane| self.multiply(crc, shift) ^ lane);
                bytes = &bytes[3 * 8 * words..];
            }
        }
        let algorithm = match self {
            Self::Castagnoli => CrcAlgorithm::Crc32Iscsi,
            Self::Zip => CrcAlgorithm::Crc32IsoHdlc,
        };
        let mut digest = crc_fast::Digest::new_with_init_state(algorithm, (!crc).into());
        digest.update(bytes);
        digest.finalize() as u32
    }

    /// The CRC of two runs of bytes joined, from the CRC of each.
    ///
    /// The crates square a matrix for every call, which is too slow for thousands of pieces.
    pub(crate) fn join(self, first: u32, second: u32, second_len: u64) -> u32 {
        self.multiply(first, self.shift_over(second_len)) ^ second
    }

    pub(crate) fn digest(self, crc: u32) -> Digest {
        match self {
            Self::Castagnoli => Digest::Crc32c(crc),
            Self::Zip => Digest::Crc32(crc),
        }
    }

    /// What moves a CRC past `len` bytes: x^(8 * len) modulo the polynomial.
    fn shift_over(self, len: u64) -> u32 {
        static SHIFTS: [[u32; 64]; 2] = [Crc::Castagnoli.shifts(), Crc::Zip.shifts()];
        let needed = (0..64).filter(|bit| len >> bit & 1 == 1);
        needed.fold(ONE, |shift, bit| {
            self.multiply(shift, SHIFTS[self as usize][bit])
        })
    }

    /// Entry `i` is the shift for 2^i bytes.
    const fn shifts(self) -> [u32; 64] {
        let (mut shifts, mut i) = ([ONE >> 8; 64], 1);
        while i < 64 {
            shifts[i] = self.multiply(shifts[i - 1], shifts[i - 1]);
            i += 1;
        }
        shifts
    }

    const fn multiply(self, mut a: u32, mut b: u32) -> u32 {
        let polynomial = match self {
            Self::Castagnoli => 0x82F6_3B78,
            Self::Zip => 0xEDB8_8320,
        };
        let mut product = 0;
        while a != 0 {
            product ^= b * (a >> 31);
            b = (b >> 1) ^ (polynomial * (b & 1));
            a <<= 1;
        }
        product
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_of_any_length_give_the_crc_of_the_whole() {
        let bytes: Vec<u8> = (0..100_001u32).map(|i| (i * 31 + i / 7) as u8).collect();
        let whole = [
            crc_fast::crc32_iscsi(&bytes),
            crc_fast::crc32_iso_hdlc(&bytes),
        ];
        for (kind, whole) in [Crc::Castagnoli, Crc::Zip].into_iter().zip(whole) {
            let around_lanes = MIN_FOR_LANES - 1..MIN_FOR_LANES + 25;
            for cut in around_lanes.chain([0, 1, 4465, 100_000, 100_001]) {
                let (a, b) = bytes.split_at(cut);
                let (first, second) = (kind.extend(0, a), kind.extend(0, b));
                assert_eq!(kind.extend(first, b), whole);
                assert_eq!(kind.join(first, second, b.len() as u64), whole);
            }
        }
    }
}
