//! A group is one register, and VBMI2 packs and expands its bytes by a mask.

use std::arch::x86_64::*;

use super::{Codes, GROUP_LEN, Group, Output, Symbols, bits_of, codes_of};

#[target_feature(enable = "avx512bw,avx512vbmi2,popcnt")]
pub(super) fn encode(
    symbols: Symbols,
    groups: &[Group],
    codes: &mut [Codes],
    escaped: &mut [u8],
) -> usize {
    let [first, second, third] = symbols.map(|symbol| _mm512_set1_epi8(symbol as i8));
    let mut count = 0;
    for (group, codes) in groups.iter().zip(codes) {
        let bytes = vector(group);
        let escapes;
        (*codes, escapes) = codes_of([
            _mm512_cmpeq_epi8_mask(bytes, first),
            _mm512_cmpeq_epi8_mask(bytes, second),
            _mm512_cmpeq_epi8_mask(bytes, third),
        ]);
        // Packing straight into memory is very slow on Zen 4.
        let packed = group_of(_mm512_mask_compress_epi8(bytes, escapes, bytes));
        escaped[count..count + GROUP_LEN].copy_from_slice(&packed);
        count += escapes.count_ones() as usize;
    }
    count
}

#[target_feature(enable = "avx512bw,avx512vbmi2,popcnt")]
pub(super) fn decode(symbols: Symbols, codes: &[Codes], escaped: &[u8], output: Output) -> usize {
    match output {
        Output::Bytes(groups) => expand(symbols, codes, escaped, groups, |group, bytes| {
            *group = group_of(bytes);
        }),
        Output::Bf16(low, values) => {
            let places = low.iter().zip(values);
            expand(symbols, codes, escaped, places, |(low, values), high| {
                // Unpacking works within lanes of 16 bytes, which get their values from both halves.
                let order = _mm512_setr_epi64(0, 4, 1, 5, 2, 6, 3, 7);
                let low = _mm512_permutexvar_epi64(order, vector(low));
                let high = _mm512_permutexvar_epi64(order, high);
                let rotate = |values| group_of(_mm512_shrdi_epi16::<1>(values, values));
                *values = bytemuck::cast([
                    rotate(_mm512_unpacklo_epi8(low, high)),
                    rotate(_mm512_unpackhi_epi8(low, high)),
                ]);
            })
        }
    }
}

/// Hands each group to `put`, with its place.
#[inline]
#[target_feature(enable = "avx512bw,avx512vbmi2,popcnt")]
fn expand<Place>(
    symbols: Symbols,
    codes: &[Codes],
    escaped: &[u8],
    places: impl IntoIterator<Item = Place>,
    put: impl Fn(Place, __m512i),
) -> usize {
    let [first, second, third] = symbols.map(|symbol| _mm512_set1_epi8(symbol as i8));
    let mut count = 0;
    for (codes, place) in codes.iter().zip(places) {
        let [low, high] = bits_of(codes);
        let common = _mm512_mask_blend_epi8(low, first, second);
        let common = _mm512_mask_blend_epi8(high, common, third);
        let next = vector(&escaped[count..count + GROUP_LEN].as_chunks().0[0]);
        put(place, _mm512_mask_expand_epi8(common, low & high, next));
        count += (low & high).count_ones() as usize;
    }
    count
}

#[inline]
#[target_feature(enable = "avx512bw")]
fn vector(group: &Group) -> __m512i {
    // SAFETY: any 64 bytes are a valid vector.
    unsafe { std::mem::transmute(*group) }
}

#[inline]
#[target_feature(enable = "avx512bw")]
fn group_of(vector: __m512i) -> Group {
    // SAFETY: a vector is 64 plain bytes.
    unsafe { std::mem::transmute(vector) }
}
