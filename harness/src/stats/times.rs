//! The timed samples of one cell, by round.

use std::collections::BTreeMap;

use super::median;

/// Each round's times, by burst. Only a baseline has several in one round.
#[derive(Clone, Debug, Default)]
pub struct Times(BTreeMap<u32, Vec<(u32, f64)>>);

impl Times {
    pub fn add(&mut self, round: u32, burst: u32, time: f64) {
        self.0.entry(round).or_default().push((burst, time));
    }

    pub fn rounds(&self) -> usize {
        self.0.len()
    }

    pub fn median(&self) -> Option<f64> {
        median(self.0.values().flatten().map(|&(_, time)| time))
    }

    /// The logarithm of the speed-up over `other` in each round that both took, from samples of
    /// one burst where there are such.
    pub(super) fn log_speedups(&self, other: &Self) -> Vec<f64> {
        let of_round = |(round, own): (&u32, &Vec<(u32, f64)>)| {
            let theirs = other.0.get(round)?;
            let beside = |own: (u32, f64)| Some((own, theirs.iter().find(|it| it.0 == own.0)?));
            let pair = own.iter().copied().find_map(beside);
            let (own, theirs) = pair.unwrap_or((own[0], &theirs[0]));
            Some((theirs.1 / own.1).ln())
        };
        self.0.iter().filter_map(of_round).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn samples_pair_within_their_round_and_burst() {
        let times = |samples: &[(u32, u32, f64)]| {
            let mut times = Times::default();
            (samples.iter()).for_each(|&(round, burst, time)| times.add(round, burst, time));
            times
        };
        let baseline = times(&[(1, 0, 8.0), (1, 1, 4.0), (2, 0, 6.0), (3, 0, 9.0)]);
        let cell = times(&[(1, 1, 2.0), (2, 1, 2.0), (4, 0, 1.0)]);
        assert_eq!(cell.log_speedups(&baseline), [2.0, 3.0].map(f64::ln));
    }
}
