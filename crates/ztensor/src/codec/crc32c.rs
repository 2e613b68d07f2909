//! CRC-32C of bytes that come in pieces, in any order.

use crc_fast::{CrcAlgorithm, Digest};

use crate::platform;

/// Joining the lanes' CRCs costs more than they save on less than this.
const MIN_FOR_LANES: usize = 32 << 10;

pub(crate) fn crc32c(bytes: &[u8]) -> u32 {
    crc32c_extend(0, bytes)
}

/// The CRC of some bytes followed by `bytes`, from the `crc` of the former.
pub(crate) fn crc32c_extend(mut crc: u32, mut bytes: &[u8]) -> u32 {
    if bytes.len() >= MIN_FOR_LANES {
        let lane_words = bytes.len() / 8 / 3;
        let lanes = [0, 1, 2].map(|lane| &bytes.as_chunks().0[lane * lane_words..][..lane_words]);
        if let Some(crcs) = platform::crc32c_lanes(lanes) {
            let shift = shift_over(8 * lane_words as u64);
            crc = crcs
                .into_iter()
                .fold(crc, |crc, lane| multiply(crc, shift) ^ lane);
            bytes = &bytes[3 * 8 * lane_words..];
        }
    }
    let mut digest = Digest::new_with_init_state(CrcAlgorithm::Crc32Iscsi, (!crc).into());
    digest.update(bytes);
    digest.finalize() as u32
}

/// The CRC of two runs of bytes joined, from the CRC of each.
///
/// The crates square a matrix for every call, which is too slow for thousands of pieces.
pub(crate) fn crc32c_join(first: u32, second: u32, second_len: u64) -> u32 {
    multiply(first, shift_over(second_len)) ^ second
}

/// What moves a CRC past `len` bytes: x^(8 * len) modulo the polynomial.
fn shift_over(len: u64) -> u32 {
    const ONE: u32 = 1 << 31;
    /// Entry `i` is for 2^i bytes.
    const SHIFTS: [u32; 64] = {
        let mut shifts = [ONE >> 8; 64];
        let mut i = 1;
        while i < 64 {
            shifts[i] = multiply(shifts[i - 1], shifts[i - 1]);
            i += 1;
        }
        shifts
    };
    let needed = (0..64).filter(|bit| len >> bit & 1 == 1);
    needed.fold(ONE, |shift, bit| multiply(shift, SHIFTS[bit]))
}

/// Multiplies polynomials whose constant term is the top bit.
const fn multiply(mut a: u32, mut b: u32) -> u32 {
    const POLYNOMIAL: u32 = 0x82F6_3B78;
    let mut product = 0;
    while a != 0 {
        product ^= b * (a >> 31);
        b = (b >> 1) ^ (POLYNOMIAL * (b & 1));
        a <<= 1;
    }
    product
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_of_any_length_give_the_crc_of_the_whole() {
        let bytes: Vec<u8> = (0..100_001u32).map(|i| (i * 31 + i / 7) as u8).collect();
        let whole = crc_fast::crc32_iscsi(&bytes);
        let around_lanes = MIN_FOR_LANES - 1..MIN_FOR_LANES + 25;
        for cut in around_lanes.chain([0, 1, 4465, 100_000, 100_001]) {
            let (a, b) = bytes.split_at(cut);
            assert_eq!(crc32c(a), crc_fast::crc32_iscsi(a));
            assert_eq!(crc32c_extend(crc32c(a), b), whole);
            assert_eq!(crc32c_join(crc32c(a), crc32c(b), b.len() as u64), whole);
        }
    }
}
