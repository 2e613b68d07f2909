//! As with AVX2, byte shuffles do the packing and expanding.

use std::arch::aarch64::*;

use bytemuck::{cast, pod_read_unaligned};

use super::{Codes, GROUP_LEN, Group, Output, PACK, Symbols, bits_of, codes_of};

const OWN_BIT: [u8; 16] = [1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128];

#[target_feature(enable = "neon")]
pub(super) fn encode(
    symbols: Symbols,
    groups: &[Group],
    codes: &mut [Codes],
    escaped: &mut [u8],
) -> usize {
    let [first, second, third] = symbols.map(|symbol| vdupq_n_u8(symbol));
    let mut count = 0;
    for (group, codes) in groups.iter().zip(codes) {
        let [a, b, c, d]: [uint8x16_t; 4] = cast(*group);
        let places = |symbol| {
            let bits = |bytes| vandq_u8(vceqq_u8(bytes, symbol), cast(OWN_BIT));
            let sums = vpaddq_u8(vpaddq_u8(bits(a), bits(b)), vpaddq_u8(bits(c), bits(d)));
            cast(vget_low_u8(vpaddq_u8(sums, sums)))
        };
        let escapes;
        (*codes, escapes) = codes_of([places(first), places(second), places(third)]);
        let (room, mut used) = (&mut escaped[count..count + GROUP_LEN], 0);
        for (&bytes, mask) in group.as_chunks::<8>().0.iter().zip(escapes.to_le_bytes()) {
            let packed: [u8; 8] = cast(vtbl1_u8(cast(bytes), cast(PACK[usize::from(mask)])));
            room[used..used + 8].copy_from_slice(&packed);
            used += mask.count_ones() as usize;
        }
        count += used;
    }
    count
}

#[target_feature(enable = "neon")]
pub(super) fn decode(symbols: Symbols, codes: &[Codes], escaped: &[u8], output: Output) -> usize {
    match output {
        Output::Bytes(groups) => expand(symbols, codes, escaped, groups, |group, bytes| {
            *group = cast(bytes);
        }),
        Output::Bf16(low, values) => {
            let places = low.iter().zip(values);
            expand(symbols, codes, escaped, places, |(low, values), high| {
                let low: [uint8x16_t; 4] = cast(*low);
                let join = |at: usize| join_bf16(low[at], high[at]);
                *values = cast([join(0), join(1), join(2), join(3)]);
            })
        }
    }
}

/// Hands each group to `put`, with its place.
#[inline]
#[target_feature(enable = "neon")]
fn expand<Place>(
    symbols: Symbols,
    codes: &[Codes],
    escaped: &[u8],
    places: impl IntoIterator<Item = Place>,
    put: impl Fn(Place, [uint8x16_t; 4]),
) -> usize {
    let [first, second, third] = symbols.map(|symbol| vdupq_n_u8(symbol));
    let mut count = 0;
    for (codes, place) in codes.iter().zip(places) {
        let [low, high] = bits_of(codes);
        let (escapes, next) = (low & high, &escaped[count..count + GROUP_LEN]);
        let quarter = |value: u32| {
            let before = (escapes & ((1 << value) - 1)).count_ones() as usize;
            let (low, high) = (
                spread((low >> value) as u16),
                spread((high >> value) as u16),
            );
            let next = pod_read_unaligned(&next[before..before + 16]);
            let expanded = vqtbl1q_u8(next, ranks(vandq_u8(low, high)));
            vbslq_u8(
                high,
                vbslq_u8(low, expanded, third),
                vbslq_u8(low, second, first),
            )
        };
        put(place, [quarter(0), quarter(16), quarter(32), quarter(48)]);
        count += escapes.count_ones() as usize;
    }
    count
}

#[inline]
#[target_feature(enable = "neon")]
fn join_bf16(low: uint8x16_t, high: uint8x16_t) -> [uint8x16_t; 2] {
    // Rotating right moves the lowest bit of each byte to the top of the other.
    let (low, high) = (
        vsliq_n_u8::<7>(vshrq_n_u8::<1>(low), high),
        vsliq_n_u8::<7>(vshrq_n_u8::<1>(high), low),
    );
    [vzip1q_u8(low, high), vzip2q_u8(low, high)]
}

/// Byte `i` is all ones if bit `i` is set.
#[inline]
#[target_feature(enable = "neon")]
fn spread(bits: u16) -> uint8x16_t {
    let [front, back] = bits.to_le_bytes();
    vtstq_u8(
        vcombine_u8(vdup_n_u8(front), vdup_n_u8(back)),
        cast(OWN_BIT),
    )
}

/// For each byte of `mask` that is all ones, how many such come before it.
#[inline]
#[target_feature(enable = "neon")]
fn ranks(mask: uint8x16_t) -> uint8x16_t {
    let zero = vdupq_n_u8(0);
    let sum = vaddq_u8(mask, vextq_u8::<15>(zero, mask));
    let sum = vaddq_u8(sum, vextq_u8::<14>(zero, sum));
    let sum = vaddq_u8(sum, vextq_u8::<12>(zero, sum));
    let sum = vaddq_u8(sum, vextq_u8::<8>(zero, sum));
    // Each counts as -1, and the sum includes the byte itself.
    vsubq_u8(mask, sum)
}
