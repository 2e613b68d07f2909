//! HDF5's chunk checksum, which follows the data that it covers.

use super::Filter;
use crate::fault::{Fault, Outcome};

#[derive(Debug)]
pub(crate) struct Fletcher32;

impl Filter for Fletcher32 {
    fn name(&self) -> &'static str {
        "fletcher32"
    }

    fn max_expansion(&self) -> u64 {
        1
    }

    fn undo(&self, input: &[u8], _: usize) -> Outcome<Vec<u8>> {
        if let Some((data, &stored)) = input.split_last_chunk::<4>() {
            let [a, b, c, d] = checksum(data).to_le_bytes();
            // HDF5 before 1.6.3 summed words in the machine's byte order.
            if cfg!(fuzzing) || stored == [a, b, c, d] || stored == [b, a, d, c] {
                return Ok(data.to_vec());
            }
        }
        Err(Fault::malformed(
            "a chunk does not match its fletcher32 checksum",
        ))
    }
}

fn checksum(data: &[u8]) -> u32 {
    // Ones' complement: only a sum of nothing but zeros is 0.
    let reduce = |sum: u64| sum.checked_sub(1).map_or(0, |less| less % 0xFFFF + 1);
    let (mut low, mut high) = (0, 0);
    for block in data.chunks(1 << 20) {
        let (words, odd) = block.as_chunks::<2>();
        for word in words
            .iter()
            .copied()
            .chain(odd.first().map(|&byte| [byte, 0]))
        {
            low += u64::from(u16::from_be_bytes(word));
            high += low;
        }
        (low, high) = (reduce(low), reduce(high));
    }
    (high << 16 | low) as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn checks_and_strips_the_checksum() {
        assert_eq!(
            Fletcher32.undo(b"abcde\xC7\x29\xF0\x4F", 9).unwrap(),
            b"abcde"
        );
        assert_eq!(
            Fletcher32.undo(b"abcde\x29\xC7\x4F\xF0", 9).unwrap(),
            b"abcde"
        );
        assert!(Fletcher32.undo(b"abcdf\xC7\x29\xF0\x4F", 9).is_err());
        assert!(Fletcher32.undo(b"abc", 9).is_err());
    }
}
