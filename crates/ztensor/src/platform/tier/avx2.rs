//! Byte shuffles stand in for packing and expanding: from a table, and from a prefix sum.

use std::arch::x86_64::*;

use bytemuck::{cast, pod_read_unaligned};

use super::{Codes, GROUP_LEN, Group, Output, PACK, Symbols, bits_of, codes_of};

#[target_feature(enable = "avx2,popcnt")]
pub(super) fn encode(
    symbols: Symbols,
    groups: &[Group],
    codes: &mut [Codes],
    escaped: &mut [u8],
) -> usize {
    let [first, second, third] = symbols.map(|symbol| _mm256_set1_epi8(symbol as i8));
    for (group, codes) in groups.iter().zip(&mut *codes) {
        let [front, back]: [__m256i; 2] = cast(*group);
        let places = |symbol| {
            let mask = |half| _mm256_movemask_epi8(_mm256_cmpeq_epi8(half, symbol));
            cast([mask(front), mask(back)])
        };
        (*codes, _) = codes_of([places(first), places(second), places(third)]);
    }
    // Many virtual machines let no load pass a store whose address is still unknown. So the masks
    // are ready by now, and all of a group is loaded before any of it is stored.
    let mut count = 0;
    for (group, codes) in groups.iter().zip(codes) {
        let [low, high] = bits_of(codes);
        let masks = (low & high).to_le_bytes();
        let quarters: [__m128i; 4] = cast(*group);
        let pack = |at: usize| {
            let [front, back] = [2 * at, 2 * at + 1].map(|at| PACK[usize::from(masks[at])]);
            let order = _mm_add_epi8(cast([front, back]), cast([[0u8; 8], [8; 8]]));
            _mm_shuffle_epi8(quarters[at], order)
        };
        let packed: [[u8; 8]; 8] = cast([pack(0), pack(1), pack(2), pack(3)]);
        let room = &mut escaped[count..count + GROUP_LEN];
        for (at, bytes) in packed.iter().enumerate() {
            let before = (low & high & ((1 << (8 * at)) - 1)).count_ones() as usize;
            room[before..before + 8].copy_from_slice(bytes);
        }
        count += (low & high).count_ones() as usize;
    }
    count
}

#[target_feature(enable = "avx2,popcnt")]
pub(super) fn decode(symbols: Symbols, codes: &[Codes], escaped: &[u8], output: Output) -> usize {
    match output {
        Output::Bytes(groups) => expand(symbols, codes, escaped, groups, |group, bytes| {
            *group = cast(bytes);
        }),
        Output::Bf16(low, values) => {
            let places = low.iter().zip(values);
            expand(symbols, codes, escaped, places, |(low, values), high| {
                let low: [__m256i; 2] = cast(*low);
                *values = cast([join_bf16(low[0], high[0]), join_bf16(low[1], high[1])]);
            })
        }
    }
}

/// Hands each group to `put`, with its place.
#[inline]
#[target_feature(enable = "avx2,popcnt")]
fn expand<Place>(
    symbols: Symbols,
    codes: &[Codes],
    escaped: &[u8],
    places: impl IntoIterator<Item = Place>,
    put: impl Fn(Place, [__m256i; 2]),
) -> usize {
    let [first, second, third] = symbols.map(|symbol| _mm256_set1_epi8(symbol as i8));
    let mut count = 0;
    for (codes, place) in codes.iter().zip(places) {
        let [low, high] = bits_of(codes);
        let (escapes, next) = (low & high, &escaped[count..count + GROUP_LEN]);
        // The escaped bytes of the 16 values from this one on.
        let from = |value: u32| {
            let before = (escapes & ((1 << value) - 1)).count_ones() as usize;
            pod_read_unaligned(&next[before..before + 16])
        };
        let bits = _mm256_broadcastsi128_si256(cast(*codes));
        let half = |value: u32| {
            let (low, high) = (spread(bits, value / 8), spread(bits, 8 + value / 8));
            let next = _mm256_set_m128i(from(value + 16), from(value));
            let expanded = _mm256_shuffle_epi8(next, ranks(_mm256_and_si256(low, high)));
            _mm256_blendv_epi8(
                _mm256_blendv_epi8(first, second, low),
                _mm256_blendv_epi8(third, expanded, low),
                high,
            )
        };
        put(place, [half(0), half(32)]);
        count += escapes.count_ones() as usize;
    }
    count
}

#[inline]
#[target_feature(enable = "avx2")]
fn join_bf16(low: __m256i, high: __m256i) -> [__m256i; 2] {
    let rotate = |it| _mm256_or_si256(_mm256_srli_epi16::<1>(it), _mm256_slli_epi16::<15>(it));
    let fronts = rotate(_mm256_unpacklo_epi8(low, high));
    let backs = rotate(_mm256_unpackhi_epi8(low, high));
    [
        _mm256_permute2x128_si256::<0x20>(fronts, backs),
        _mm256_permute2x128_si256::<0x31>(fronts, backs),
    ]
}

/// Byte `i` is all ones if bit `i` is set, of the four bytes at `start` in each lane of `bits`.
#[inline]
#[target_feature(enable = "avx2")]
fn spread(bits: __m256i, start: u32) -> __m256i {
    let byte = |at: u32| i64::from(start + at) * 0x0101_0101_0101_0101;
    let own_byte = _mm256_setr_epi64x(byte(0), byte(1), byte(2), byte(3));
    let own_bit = _mm256_set1_epi64x(0x8040_2010_0804_0201_u64 as i64);
    let bytes = _mm256_shuffle_epi8(bits, own_byte);
    _mm256_cmpeq_epi8(_mm256_and_si256(bytes, own_bit), own_bit)
}

/// For each byte of `mask` that is all ones, how many such come before it in its 16.
#[inline]
#[target_feature(enable = "avx2")]
fn ranks(mask: __m256i) -> __m256i {
    let sum = _mm256_add_epi8(mask, _mm256_bslli_epi128::<1>(mask));
    let sum = _mm256_add_epi8(sum, _mm256_bslli_epi128::<2>(sum));
    let sum = _mm256_add_epi8(sum, _mm256_bslli_epi128::<4>(sum));
    let sum = _mm256_add_epi8(sum, _mm256_bslli_epi128::<8>(sum));
    // Each counts as -1, and the sum includes the byte itself.
    _mm256_sub_epi8(mask, sum)
}
