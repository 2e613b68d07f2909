//! Blosc's bit shuffle: the lowest bit of every element, then the next bit, and so on.

/// Both slices have one length.
pub(super) fn unshuffle(element_size: usize, input: &[u8], output: &mut [u8]) {
    // Blosc moves nothing unless the bits fill whole bytes, and never a partial element.
    output.copy_from_slice(input);
    let count = input.len() / element_size;
    if count == 0 || !count.is_multiple_of(8) {
        return;
    }
    let row_len = count / 8;
    for (byte, rows) in input.chunks_exact(count).take(element_size).enumerate() {
        for (column, elements) in output.chunks_exact_mut(8 * element_size).enumerate() {
            let bits = std::array::from_fn(|bit| rows[bit * row_len + column]);
            let values = transpose(u64::from_le_bytes(bits)).to_le_bytes();
            for (element, value) in elements.chunks_exact_mut(element_size).zip(values) {
                element[byte] = value;
            }
        }
    }
}

/// Transposes 8 by 8 bits, by swapping the corners of ever larger squares.
fn transpose(mut bits: u64) -> u64 {
    for (distance, corners) in [
        (7, 0x00AA_00AA_00AA_00AA),
        (14, 0x0000_CCCC_0000_CCCC),
        (28, 0x0000_0000_F0F0_F0F0),
    ] {
        let differing = (bits ^ bits >> distance) & corners;
        bits ^= differing | differing << distance;
    }
    bits
}
