//! One tier of the tiered code, with each processor's own instructions.
//!
//! A tier gives every byte two bits. 0, 1 and 2 stand for its three symbols. 3 is an escape, and the
//! byte then goes on to the next tier.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;

use super::cpu::{Instructions, Simd};

pub(crate) const GROUP_LEN: usize = 64;
pub(crate) type Group = [u8; GROUP_LEN];
pub(crate) type Bf16Group = [u8; 2 * GROUP_LEN];
/// The low bits of a group's codes, and then the high bits.
pub(crate) type Codes = [u8; GROUP_LEN / 4];
pub(crate) type Symbols = [u8; 3];

/// Codes `groups`, and gives how many bytes it put in `escaped`, which has room for them all.
/// The symbols must differ from each other.
pub(crate) fn encode(
    simd: Simd,
    symbols: Symbols,
    groups: &[Group],
    codes: &mut [Codes],
    escaped: &mut [u8],
) -> usize {
    match simd.instructions() {
        Instructions::Portable => portable::encode(symbols, groups, codes, escaped),
        // SAFETY: a `Simd` only names instructions that this processor has.
        #[cfg(target_arch = "x86_64")]
        Instructions::Avx2 => unsafe { avx2::encode(symbols, groups, codes, escaped) },
        // SAFETY: as above.
        #[cfg(target_arch = "x86_64")]
        Instructions::Avx512 => unsafe { avx512::encode(symbols, groups, codes, escaped) },
        // SAFETY: as above.
        #[cfg(target_arch = "aarch64")]
        Instructions::Neon => unsafe { neon::encode(symbols, groups, codes, escaped) },
    }
}

/// Where the bytes of a tier go.
pub(crate) enum Output<'a> {
    Bytes(&'a mut [Group]),
    /// They are the exponents of bf16 values, and are joined with the low plane at once. The wait
    /// for the values' memory then hides the decoding.
    Bf16(&'a [Group], &'a mut [Bf16Group]),
}

/// Fills `output`, and gives how many bytes it took from `escaped`, which has one for each value.
pub(crate) fn decode(
    simd: Simd,
    symbols: Symbols,
    codes: &[Codes],
    escaped: &[u8],
    output: Output,
) -> usize {
    match simd.instructions() {
        Instructions::Portable => portable::decode(symbols, codes, escaped, output),
        // SAFETY: a `Simd` only names instructions that this processor has.
        #[cfg(target_arch = "x86_64")]
        Instructions::Avx2 => unsafe { avx2::decode(symbols, codes, escaped, output) },
        // SAFETY: as above.
        #[cfg(target_arch = "x86_64")]
        Instructions::Avx512 => unsafe { avx512::decode(symbols, codes, escaped, output) },
        // SAFETY: as above.
        #[cfg(target_arch = "aarch64")]
        Instructions::Neon => unsafe { neon::decode(symbols, codes, escaped, output) },
    }
}

#[inline(always)]
fn bits_of(codes: &Codes) -> [u64; 2] {
    bytemuck::cast(*codes)
}

/// The codes of a group, from where each of the three symbols is, and the mask of its escapes.
#[inline(always)]
fn codes_of([first, second, third]: [u64; 3]) -> (Codes, u64) {
    let (low, high) = (!(first | third), !(first | second));
    (bytemuck::cast([low, high]), low & high)
}

/// For each mask of 8 bits, the shuffle that moves the chosen bytes to the front.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
static PACK: [u64; 256] = {
    let (mut table, mut mask) = ([0; 256], 1usize);
    while mask < 256 {
        table[mask] = table[mask & (mask - 1)] << 8 | mask.trailing_zeros() as u64;
        mask += 1;
    }
    table
};

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn every_processor_codes_alike(dice in vec(any::<u8>(), 0..700), kinds in 1..12u8) {
            let bytes = Vec::from_iter(dice.iter().map(|byte| (byte % kinds).wrapping_sub(2)));
            let (groups, symbols) = (bytes.as_chunks().0, [255, 0, 2]);
            let others = groups.as_flattened().iter().filter(|it| !symbols.contains(it));
            let others = Vec::from_iter(others.copied());
            let mut expected = None;
            for simd in Simd::all() {
                let mut codes = vec![Codes::default(); groups.len()];
                let mut escaped = vec![0; groups.len() * GROUP_LEN];
                let count = encode(simd, symbols, groups, &mut codes, &mut escaped);
                prop_assert_eq!(&escaped[..count], &others[..], "{:?}", simd);
                prop_assert_eq!(&*expected.get_or_insert(codes.clone()), &codes, "{:?}", simd);

                let mut back = vec![[7; GROUP_LEN]; groups.len()];
                prop_assert_eq!(decode(simd, symbols, &codes, &escaped, Output::Bytes(&mut back)), count);
                prop_assert_eq!(&back[..], groups, "{:?}", simd);

                let mut values = vec![[7; 2 * GROUP_LEN]; groups.len()];
                let output = Output::Bf16(dice.as_chunks().0, &mut values);
                prop_assert_eq!(decode(simd, symbols, &codes, &escaped, output), count);
                for (at, &value) in values.as_flattened().as_chunks().0.iter().enumerate() {
                    let planes = u16::from_le_bytes(value).rotate_left(1).to_le_bytes();
                    prop_assert_eq!(planes, [dice[at], bytes[at]], "{:?}", simd);
                }
            }
        }
    }
}
