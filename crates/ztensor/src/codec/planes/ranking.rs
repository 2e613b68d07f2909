//! The bytes of a run by how common they are, judged from a sample.

use std::cmp::Reverse;

use smallvec::SmallVec;

use crate::platform::tier::Symbols;

const SAMPLES: usize = 1024;
/// A tier's header, and the padding of its last group on average.
const TIER_OVERHEAD: usize = 13;

pub(super) struct Ranking {
    /// The bytes that were seen and how often, commonest first.
    bytes: SmallVec<[(Reverse<u16>, u8); 32]>,
    samples: usize,
}

impl Ranking {
    pub(super) fn of(run: &[u8]) -> Self {
        let mut counts = [0u16; 256];
        // An odd step visits every column of a matrix whose width is a power of two.
        let step = (run.len() / SAMPLES) | 1;
        for &byte in run.iter().step_by(step) {
            counts[usize::from(byte)] += 1;
        }
        let seen = (0..=u8::MAX).zip(counts).filter(|&(_, count)| count > 0);
        let mut bytes = SmallVec::from_iter(seen.map(|(byte, count)| (Reverse(count), byte)));
        bytes.sort_unstable();
        Self {
            bytes,
            samples: run.len().div_ceil(step),
        }
    }

    /// The symbols of each tier that pays for itself in a run of `len` values.
    pub(super) fn tiers(&self, most: usize, len: usize) -> SmallVec<[Symbols; 4]> {
        let (mut tiers, mut left) = (SmallVec::new(), self.samples);
        for three in self.bytes.chunks(3).take(most) {
            let coded: usize = three.iter().map(|(count, _)| usize::from(count.0)).sum();
            // A tier saves a byte on each value that it codes, and costs two bits on all that reach it.
            if (4 * coded).saturating_sub(left) * len <= 4 * TIER_OVERHEAD * self.samples {
                break;
            }
            // Rare exponents are the next smaller ones.
            let unseen = (1..=u8::MAX).map(|below| three[0].1.wrapping_sub(below));
            let unseen = unseen.filter(|byte| self.bytes.iter().all(|seen| seen.1 != *byte));
            let mut symbols = three.iter().map(|seen| seen.1).chain(unseen);
            let Some(((a, b), c)) = symbols.next().zip(symbols.next()).zip(symbols.next()) else {
                break;
            };
            tiers.push([a, b, c]);
            left -= coded;
        }
        tiers
    }

    /// The bytes that a Huffman code would take for a run of `len` values.
    pub(super) fn huffman_len(&self, len: usize) -> usize {
        let counts = self.bytes.iter().map(|(count, _)| usize::from(count.0));
        let (mut weights, mut bits) = (SmallVec::<[usize; 32]>::from_iter(counts), 0);
        // Joining the two lightest subtrees adds a bit to each value in them.
        while let Some((lightest, next)) = weights.pop().zip(weights.pop()) {
            let joined = lightest + next;
            weights.insert(weights.partition_point(|&it| it > joined), joined);
            bits += joined;
        }
        bits * len / (8 * self.samples)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tiers_and_the_huffman_length_follow_the_counts() {
        let counts = [(5, 400), (9, 200), (2, 100), (30, 50), (31, 50)];
        let run = counts.map(|(byte, count)| vec![byte; count]).concat();
        let ranking = Ranking::of(&run);
        assert_eq!(ranking.tiers(4, 800)[..], [[5, 9, 2], [30, 31, 29]]);
        assert_eq!(ranking.tiers(4, 80)[..], [[5, 9, 2]]);
        assert_eq!(ranking.huffman_len(800), (400 + 400 + 300 + 200 + 200) / 8);
    }
}
