//! The tiered code of a plane in which a few bytes are common, as exponents are.
//!
//! It is nearly as small as a Huffman code there, and it is coded 64 bytes at a time.

use super::ranking::Ranking;
use crate::platform::Simd;
use crate::platform::tier::{self, Codes, GROUP_LEN, Group, Output, Symbols};

/// Values that share their symbols. Their tiers stay in a core's own cache.
pub(super) const RUN_LEN: usize = 32_768;
const MAX_TIERS: usize = 4;
/// The least that zstd spends on a frame's headers and its Huffman table.
const ZSTD_OVERHEAD: usize = 24;

/// What one tier passes to the next, and back.
#[derive(Default)]
pub(super) struct Coder {
    buffers: Vec<u8>,
}

impl Coder {
    /// Two buffers for runs of up to `len` values. They start on cache lines.
    fn buffers(&mut self, len: usize) -> (&mut [u8], &mut [u8]) {
        let len = len.next_multiple_of(GROUP_LEN);
        if self.buffers.len() < 2 * len + GROUP_LEN {
            self.buffers.resize(2 * len + GROUP_LEN, 0);
        }
        let start = self.buffers.as_ptr().addr().wrapping_neg() % GROUP_LEN;
        self.buffers[start..][..2 * len].split_at_mut(len)
    }

    /// Appends `plane`, unless that takes over `slack` bytes more than a Huffman code would.
    pub(super) fn encode(
        &mut self,
        simd: Simd,
        plane: &[u8],
        slack: usize,
        out: &mut Vec<u8>,
    ) -> bool {
        let start = out.len();
        let mut allowed = slack + ZSTD_OVERHEAD;
        for run in plane.chunks(RUN_LEN) {
            let ranking = Ranking::of(run);
            allowed += ranking.huffman_len(run.len());
            self.encode_run(simd, &ranking.tiers(MAX_TIERS, run.len()), run, out);
            if out.len() - start > allowed.min(plane.len() - 1) {
                out.truncate(start);
                return false;
            }
        }
        true
    }

    fn encode_run(&mut self, simd: Simd, tiers: &[Symbols], run: &[u8], out: &mut Vec<u8>) {
        let (mut escaped, mut spare) = self.buffers(run.len());
        let mut count = run.len();
        out.push(tiers.len() as u8);
        for (depth, &symbols) in tiers.iter().enumerate() {
            std::mem::swap(&mut escaped, &mut spare);
            let (groups, rest) = if depth == 0 { run } else { &spare[..count] }.as_chunks();
            let start = out.len();
            out.resize(start + size_of::<Header>() + codes_len(count), 0);
            let (header, codes) = out[start..].split_at_mut(size_of::<Header>());
            let (codes, last) = codes.as_chunks_mut().0.split_at_mut(groups.len());
            count = tier::encode(simd, symbols, groups, codes, escaped);
            if !rest.is_empty() {
                let mut padded: Group = [symbols[0]; GROUP_LEN];
                padded[..rest.len()].copy_from_slice(rest);
                count += tier::encode(simd, symbols, &[padded], last, &mut escaped[count..]);
            }
            header[..3].copy_from_slice(&symbols);
            header[3..].copy_from_slice(&(count as u16).to_le_bytes());
        }
        out.extend_from_slice(if tiers.is_empty() {
            run
        } else {
            &escaped[..count]
        });
    }

    /// Takes a run of `len` values off the front of `stored`. `None` if it is damaged.
    ///
    /// Given the low plane and the memory of `bf16` values, it completes all that it can of them.
    /// It gives the bytes of the values that are left, which are the last ones.
    pub(super) fn decode_run(
        &mut self,
        simd: Simd,
        stored: &mut &[u8],
        len: usize,
        mut bf16: Option<(&[u8], &mut [u8])>,
    ) -> Option<&[u8]> {
        let mut tiers: [(Symbols, &[Codes], usize); MAX_TIERS] = Default::default();
        let tiers = tiers.get_mut(..usize::from(*stored.split_off_first()?))?;
        let mut count = len;
        for tier in &mut *tiers {
            let [a, b, c, low, high]: Header =
                stored.split_off(..size_of::<Header>())?.try_into().ok()?;
            let codes = stored.split_off(..codes_len(count))?.as_chunks().0;
            let escapes = usize::from(u16::from_le_bytes([low, high]));
            if escapes > count || !is_padded_with_zeros(codes, count) {
                return None;
            }
            (*tier, count) = (([a, b, c], codes, escapes), escapes);
        }
        let (mut decoded, mut spare) = self.buffers(len);
        decoded[..count].copy_from_slice(stored.split_off(..count)?);
        let mut complete = 0;
        for (depth, &(symbols, codes, escapes)) in tiers.iter().enumerate().rev() {
            let mut taken = 0;
            if let Some((low, values)) = bf16.take_if(|_| depth == 0) {
                complete = len / GROUP_LEN;
                let output = Output::Bf16(low.as_chunks().0, values.as_chunks_mut().0);
                taken = tier::decode(simd, symbols, &codes[..complete], decoded, output);
            }
            let output = Output::Bytes(spare.as_chunks_mut().0);
            taken += tier::decode(simd, symbols, &codes[complete..], &decoded[taken..], output);
            if taken != escapes {
                return None;
            }
            std::mem::swap(&mut decoded, &mut spare);
        }
        Some(&decoded[..len - complete * GROUP_LEN])
    }
}

/// A tier's symbols, and the number of its escapes.
type Header = [u8; 5];

fn codes_len(values: usize) -> usize {
    values.div_ceil(GROUP_LEN) * size_of::<Codes>()
}

/// An escape in the padding would let a value take a byte that no tier gave.
fn is_padded_with_zeros(codes: &[Codes], values: usize) -> bool {
    let used = values % GROUP_LEN;
    codes.last().filter(|_| used > 0).is_none_or(|&last| {
        let [low, high]: [u64; 2] = bytemuck::cast(last);
        (low | high) >> used == 0
    })
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    /// Each byte is half as common as the one before it, or one of 256 equally rare ones.
    fn skewed(dice: &[u32]) -> Vec<u8> {
        let byte = |die: &u32| match die % 64 {
            0 => (die >> 8) as u8,
            _ => 120 + die.leading_zeros() as u8,
        };
        dice.iter().map(byte).collect()
    }

    fn encoded(simd: Simd, tiers: usize, run: &[u8]) -> Vec<u8> {
        let (symbols, mut out) = (Ranking::of(run).tiers(tiers, RUN_LEN), Vec::new());
        Coder::default().encode_run(simd, &symbols, run, &mut out);
        out
    }

    #[test]
    fn the_layout_is_that_of_the_manual() {
        let mut out = Vec::new();
        let tiers = [[7, 8, 9], [1, 2, 3]];
        Coder::default().encode_run(Simd::PORTABLE, &tiers, &[7, 8, 9, 2, 50], &mut out);
        let codes = |low: u64, high: u64| [low.to_le_bytes(), high.to_le_bytes()].concat();
        let first = [&[7, 8, 9, 2, 0], &codes(0b11010, 0b11100)[..]].concat();
        let second = [&[1, 2, 3, 1, 0], &codes(0b11, 0b10)[..]].concat();
        assert_eq!(out, [&[2], &first[..], &second, &[50]].concat());
    }

    #[test]
    fn a_whole_run_can_escape() {
        let (run, mut out, mut coder) = ([200; RUN_LEN], Vec::new(), Coder::default());
        for simd in Simd::all() {
            out.clear();
            coder.encode_run(simd, &[[1, 2, 3], [4, 5, 6]], &run, &mut out);
            assert_eq!(
                coder.decode_run(simd, &mut &out[..], RUN_LEN, None),
                Some(&run[..])
            );
        }
    }

    proptest! {
        #[test]
        fn every_processor_writes_the_same_run_and_reads_it_back(
            dice in vec(any::<u32>(), 1..1500),
            tiers in 0..=MAX_TIERS,
        ) {
            let run = skewed(&dice);
            let stored = encoded(Simd::PORTABLE, tiers, &run);
            for simd in Simd::all() {
                prop_assert_eq!(&encoded(simd, tiers, &run), &stored);
                let (mut rest, mut coder) = (&stored[..], Coder::default());
                prop_assert_eq!(coder.decode_run(simd, &mut rest, run.len(), None), Some(&run[..]));
                prop_assert!(rest.is_empty());
            }
        }

        #[test]
        fn a_damaged_run_reads_alike_everywhere_and_shows_nothing_of_an_earlier_one(
            dice in vec(any::<u32>(), 1..400),
            edits in vec((any::<usize>(), any::<u8>()), 1..4),
        ) {
            let mut stored = encoded(Simd::PORTABLE, MAX_TIERS, &skewed(&dice));
            for (at, flip) in edits {
                let at = at % stored.len();
                stored[at] ^= flip;
            }
            let read = |simd, earlier| {
                let mut coder = Coder { buffers: vec![earlier; 1024] };
                coder.decode_run(simd, &mut &stored[..], dice.len(), None).map(<[u8]>::to_vec)
            };
            for simd in Simd::all() {
                prop_assert_eq!(read(simd, 1), read(Simd::PORTABLE, 2));
            }
        }
    }
}
