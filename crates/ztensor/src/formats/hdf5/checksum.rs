//! The checksum of HDF5 1.8 and later metadata: Bob Jenkins's lookup3 hash.

use crate::fault::{Fault, Outcome};

pub(super) const LEN: usize = 4;

pub(super) fn verify(bytes: &[u8], stored: &[u8], what: &str) -> Outcome<()> {
    // A fuzzer cannot guess checksums, and would never get past them.
    if cfg!(fuzzing) || lookup3(bytes).to_le_bytes() == stored {
        return Ok(());
    }
    Err(Fault::malformed(format_args!(
        "{what} does not match its checksum"
    )))
}

fn lookup3(bytes: &[u8]) -> u32 {
    let mut state = [0xDEAD_BEEF_u32.wrapping_add(bytes.len() as u32); 3];
    if bytes.is_empty() {
        return state[2];
    }
    // The last block is treated apart even when it is whole.
    let (body, tail) = bytes.split_at((bytes.len() - 1) / 12 * 12);
    for block in body.as_chunks().0 {
        let [mut a, mut b, mut c] = absorb(state, block);
        for bits in [4, 6, 8, 16, 19, 4] {
            (a, b, c) = (
                b,
                c.wrapping_add(b),
                a.wrapping_sub(c) ^ c.rotate_left(bits),
            );
        }
        state = [a, b, c];
    }
    let mut last = [0; 12];
    last[..tail.len()].copy_from_slice(tail);
    let [mut a, mut b, mut c] = absorb(state, &last);
    for bits in [14, 11, 25, 16, 4, 14, 24] {
        (a, b, c) = (b, (c ^ b).wrapping_sub(b.rotate_left(bits)), a);
    }
    b
}

#[inline]
fn absorb(state: [u32; 3], block: &[u8; 12]) -> [u32; 3] {
    let (words, _) = block.as_chunks();
    std::array::from_fn(|index| state[index].wrapping_add(u32::from_le_bytes(words[index])))
}

#[cfg(test)]
mod tests {
    #[test]
    fn matches_the_published_values() {
        assert_eq!(super::lookup3(b""), 0xDEAD_BEEF);
        assert_eq!(
            super::lookup3(b"Four score and seven years ago"),
            0x1777_0551
        );
    }
}
