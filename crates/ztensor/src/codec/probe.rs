//! Cheap guesses, from samples, at what will compress.

/// Whether entropy coding would save about 2% or more.
pub(super) fn is_skewed(plane: &[u8]) -> bool {
    const SAMPLES: usize = 4096;
    const MAX_BITS: f32 = 7.8;
    let mut counts = [0u32; 256];
    let mut total = 0f32;
    // An odd step visits every column of a matrix whose width is a power of two.
    for &byte in plane.iter().step_by((plane.len() / SAMPLES) | 1) {
        counts[usize::from(byte)] += 1;
        total += 1.0;
    }
    let shares = counts
        .iter()
        .filter(|&&count| count > 0)
        .map(|&count| count as f32 / total);
    shares.map(|share| -share * share.log2()).sum::<f32>() < MAX_BITS
}

/// Whether a fair part of the block repeats another part, at any distance.
///
/// `len`, from 5 to 8, is the shortest repeat that counts. Weights seldom have those by chance.
pub(super) fn has_repeats(block: &[u8], len: u32) -> bool {
    let mask = u64::MAX >> (64 - 8 * len);
    words_repeat(block.len(), |at| word_at(block, at) & mask)
}

/// The same for repeats of 8 bytes, among values that lie in `planes`.
pub(super) fn planes_have_repeats(planes: &[&[u8]]) -> bool {
    fn of_width<const WIDTH: usize>(planes: [&[u8]; WIDTH]) -> bool {
        let bits = 64 / WIDTH as u32;
        words_repeat(planes[0].len(), |at| {
            let parts = planes.map(|plane| word_at(plane, at) & u64::MAX >> (64 - bits));
            parts
                .iter()
                .fold(0, |word: u64, part| word.rotate_left(bits) | part)
        })
    }
    match *planes {
        [a] => of_width([a]),
        [a, b] => of_width([a, b]),
        [a, b, c, d] => of_width([a, b, c, d]),
        _ => planes.try_into().is_ok_and(of_width::<8>),
    }
}

fn word_at(bytes: &[u8], at: usize) -> u64 {
    bytes[at..]
        .first_chunk()
        .copied()
        .map_or(0, u64::from_le_bytes)
}

/// Samples fall at random among `len` places, so by the birthday effect some land on both copies
/// of a repeat.
fn words_repeat(len: usize, word: impl Fn(usize) -> u64) -> bool {
    const SLOT_BITS: u32 = 12;
    const ENOUGH_MATCHES: usize = 4;
    /// The number of samples, over the square root of the number of places.
    const EFFORT: usize = 8;
    /// Words fetched before any is looked up, so that their cache misses overlap.
    const AT_ONCE: usize = 64;
    let Some(starts) = len.checked_sub(7).filter(|&starts| starts > 0) else {
        return false;
    };
    // Part of a word's hash, and where the word was.
    let mut seen = [(0u32, 0u32); 1 << SLOT_BITS];
    let mut state = 1u64;
    let mut sample = |_| {
        state = state.wrapping_mul(0x5851_F42D_4C95_7F2D).wrapping_add(1);
        let at = (((state >> 32) * starts as u64) >> 32) as u32;
        (at, word(at as usize).wrapping_mul(0x9E37_79B9_7F4A_7C15))
    };
    let mut matches = 0;
    for _ in 0..(EFFORT * starts.isqrt()).div_ceil(AT_ONCE) {
        for (at, hash) in std::array::from_fn::<_, AT_ONCE, _>(&mut sample) {
            let (slot, mark) = ((hash >> (64 - SLOT_BITS)) as usize, (hash >> 20) as u32);
            let (earlier_mark, earlier_at) = std::mem::replace(&mut seen[slot], (mark, at));
            matches += usize::from((earlier_mark == mark) & (earlier_at != at));
        }
    }
    matches >= ENOUGH_MATCHES
}
