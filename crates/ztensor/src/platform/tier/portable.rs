//! Eight bytes at a time, in ordinary registers.

use super::{Codes, Group, Output, Symbols, bits_of, codes_of};

const ONES: u64 = 0x0101_0101_0101_0101;

pub(super) fn encode(
    symbols: Symbols,
    groups: &[Group],
    codes: &mut [Codes],
    escaped: &mut [u8],
) -> usize {
    let mut count = 0;
    for (group, codes) in groups.iter().zip(codes) {
        let words: [u64; 8] = bytemuck::cast(*group);
        let places = |symbol: u8| {
            u64::from_le_bytes(words.map(|word| zero_bytes(word ^ (u64::from(symbol) * ONES))))
        };
        let escapes;
        (*codes, escapes) = codes_of(symbols.map(places));
        for place in set_bits(escapes) {
            escaped[count] = group[place];
            count += 1;
        }
    }
    count
}

pub(super) fn decode(symbols: Symbols, codes: &[Codes], escaped: &[u8], output: Output) -> usize {
    match output {
        Output::Bytes(groups) => expand(symbols, codes, escaped, groups, |group, bytes| {
            *group = bytes;
        }),
        Output::Bf16(low, values) => {
            let places = low.iter().zip(values);
            expand(symbols, codes, escaped, places, |(low, values), high| {
                for ((value, &low), high) in values.as_chunks_mut().0.iter_mut().zip(low).zip(high)
                {
                    *value = u16::from_le_bytes([low, high])
                        .rotate_right(1)
                        .to_le_bytes();
                }
            })
        }
    }
}

/// Hands each group to `put`, with its place.
#[inline]
fn expand<Place>(
    symbols: Symbols,
    codes: &[Codes],
    escaped: &[u8],
    places: impl IntoIterator<Item = Place>,
    put: impl Fn(Place, Group),
) -> usize {
    let [first, second, third] = symbols.map(u64::from);
    let mut count = 0;
    for (codes, place) in codes.iter().zip(places) {
        let mut group: Group = [0; _];
        for (at, word) in group.as_chunks_mut().0.iter_mut().enumerate() {
            let (low, high) = (spread(codes[at]), spread(codes[8 + at]));
            let changes = (low * (first ^ second)) ^ (high * (first ^ third));
            *word = ((first * ONES) ^ changes).to_le_bytes();
        }
        let [low, high] = bits_of(codes);
        for at in set_bits(low & high) {
            group[at] = escaped[count];
            count += 1;
        }
        put(place, group);
    }
    count
}

/// Bit `i` tells whether byte `i` is zero.
fn zero_bytes(word: u64) -> u8 {
    let top_bits = !(((word & (0x7F * ONES)) + 0x7F * ONES) | word) & (0x80 * ONES);
    ((top_bits >> 7).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8
}

/// Byte `i` is bit `i`.
fn spread(bits: u8) -> u64 {
    ((((u64::from(bits) * ONES) & 0x8040_2010_0804_0201) + 0x7F * ONES) >> 7) & ONES
}

fn set_bits(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let place = (mask != 0).then_some(mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        Some(place)
    })
}
