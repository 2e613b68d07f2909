//! Intervals that hold at every number of values at once, so that sampling may stop at any time.
//!
//! They assume no distribution. A third of the error level pays for the first interval, which is
//! the range of the values: it misses only if all of them lie on one side of the truth. The rest
//! pays for a boundary that a random walk is unlikely ever to cross (Robbins's normal mixture).

use std::f64::consts::SQRT_2;
use std::sync::LazyLock;

/// The share of the error level that pays for the range.
const RANGE_SHARE: f64 = 1.0 / 3.0;
/// Makes the boundary tightest at a few dozen values, where most races end.
const MIXTURE_VARIANCE: f64 = 4.0;
/// Above this many values the signed-rank sum is taken as normal, which errs on the wide side.
const EXACT_UP_TO: usize = 50;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
}

/// The fewest values that have an interval at this `error` level.
pub fn least_values(error: f64) -> usize {
    (1.0 - (error * RANGE_SHARE).log2()).ceil() as usize
}

/// The boundary after `count` values, in standard deviations. `None` if they are too few.
fn boundary(count: usize, error: f64) -> Option<f64> {
    let spread = count as f64 + MIXTURE_VARIANCE;
    let level = error * (1.0 - RANGE_SHARE);
    let squared = spread / count as f64 * (spread / (MIXTURE_VARIANCE * level * level)).ln();
    (count >= least_values(error)).then(|| squared.sqrt())
}

/// The interval of the median of `values`, from their order alone.
pub fn median_interval(values: impl IntoIterator<Item = f64>, error: f64) -> Option<Interval> {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    let count = values.len() as f64;
    let outside = ((count - boundary(values.len(), error)? * count.sqrt()) / 2.0) as usize;
    Some(Interval {
        low: values[outside],
        high: values[values.len() - 1 - outside],
    })
}

/// The Hodges–Lehmann centre of `values`, and the signed-rank interval that belongs to it.
pub(super) fn centre(mut values: Vec<f64>, error: f64) -> Option<(f64, Option<Interval>)> {
    values.sort_by(f64::total_cmp);
    let last = (values.len() * (values.len() + 1) / 2).checked_sub(1)?;
    let mean = |place| pair_mean(&values, place);
    let interval = boundary(values.len(), error).map(|boundary| {
        let outside = rejected_rank_sum(values.len(), boundary);
        Interval {
            low: mean(outside),
            high: mean(last - outside),
        }
    });
    Some((mean(last / 2).midpoint(mean(last.div_ceil(2))), interval))
}

/// The largest signed-rank sum that is as unlikely as `boundary` standard deviations, or else 0.
fn rejected_rank_sum(count: usize, boundary: f64) -> usize {
    /// For each count, the chance of each rank sum or a smaller one.
    static CUMULATIVE: LazyLock<Vec<Vec<f64>>> = LazyLock::new(|| {
        let mut chances = vec![1.0_f64];
        let mut tables = vec![chances.clone()];
        for rank in 1..=EXACT_UP_TO {
            chances.resize(chances.len() + rank, 0.0);
            for sum in (0..chances.len()).rev() {
                let with_rank = sum.checked_sub(rank).map_or(0.0, |rest| chances[rest]);
                chances[sum] = chances[sum].midpoint(with_rank);
            }
            let running = chances.iter().scan(0.0, |total, chance| {
                *total += chance;
                Some(*total)
            });
            tables.push(running.collect());
        }
        tables
    });
    if let Some(cumulative) = CUMULATIVE.get(count) {
        let tail = libm::erfc(boundary / SQRT_2) / 2.0;
        return (cumulative.partition_point(|&chance| chance <= tail)).saturating_sub(1);
    }
    let n = count as f64;
    let deviation = (n * (n + 1.0) * (2.0 * n + 1.0) / 24.0).sqrt();
    (n * (n + 1.0) / 4.0 - boundary * deviation - 0.5) as usize
}

/// The mean at `place` among the sorted means of all pairs of `sorted`, each value with itself
/// included. It bisects, since there may be millions of pairs.
fn pair_mean(sorted: &[f64], place: usize) -> f64 {
    let (mut low, mut high) = (2.0 * sorted[0], 2.0 * sorted[sorted.len() - 1]);
    while low < high {
        let middle = low.midpoint(high).min(high.next_down());
        // The sums up to `middle`, and the nearest sum on either side of it.
        let (mut count, mut below, mut above) = (0, low, high);
        let (mut first, mut end) = (0, sorted.len());
        while first < end {
            let sum = sorted[first] + sorted[end - 1];
            if sum <= middle {
                count += end - first;
                below = if sum > below { sum } else { below };
                first += 1;
            } else {
                above = if sum < above { sum } else { above };
                end -= 1;
            }
        }
        if count > place {
            high = below;
        } else {
            low = above;
        }
    }
    low / 2.0
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Darwin's differences in plant height.
    const PLANTS: [f64; 15] = [
        -67.0, -48.0, 6.0, 8.0, 14.0, 16.0, 23.0, 24.0, 28.0, 29.0, 41.0, 49.0, 56.0, 60.0, 75.0,
    ];

    #[test]
    fn bisection_finds_every_mean_of_a_pair() {
        for values in [&PLANTS[..], &[1.0, 1.0, 1.0, 2.5, 2.5], &[0.1]] {
            let pairs = (0..values.len()).flat_map(|i| (i..values.len()).map(move |j| (i, j)));
            let mut means = Vec::from_iter(pairs.map(|(i, j)| (values[i] + values[j]) / 2.0));
            means.sort_by(f64::total_cmp);
            let found = (0..means.len()).map(|place| pair_mean(values, place));
            assert_eq!(Vec::from_iter(found), means);
        }
    }

    /// At a fixed 5%, the printed tables of the signed-rank test reject these sums, and scipy
    /// puts the plants' centre at 25, within 4 to 41.5.
    #[test]
    fn rank_sums_agree_with_the_tables() {
        let sums = [10, 15, 30, 50, 60].map(|count| rejected_rank_sum(count, 1.959_964));
        assert_eq!(sums, [8, 25, 137, 434, 648]);
        assert_eq!(centre(PLANTS.into(), 0.05).unwrap().0, 25.0);
        assert_eq!([25, 94].map(|place| pair_mean(&PLANTS, place)), [4.0, 41.5]);
    }

    #[test]
    fn the_first_interval_is_the_range_of_seven_values() {
        let range = Some(Interval {
            low: -67.0,
            high: 23.0,
        });
        assert_eq!(centre(Vec::new(), 0.05), None);
        assert_eq!(centre(PLANTS[..6].into(), 0.05).unwrap().1, None);
        assert_eq!(centre(PLANTS[..7].into(), 0.05).unwrap().1, range);
        assert_eq!(median_interval(PLANTS[..6].to_vec(), 0.05), None);
        assert_eq!(median_interval(PLANTS[..7].to_vec(), 0.05), range);
        assert_eq!(least_values(0.005), 11);
    }
}
