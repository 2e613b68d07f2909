//! The size of a change, estimated from paired samples.

use super::{median, wilcoxon};

/// The chance left on each side of a 95% interval.
const TAIL: f64 = 0.025;

/// The Hodges–Lehmann estimate of a ratio: the one that belongs to the signed-rank test.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ratio {
    pub estimate: f64,
    /// The 95% interval. It takes six pairs to have one.
    pub interval: Option<(f64, f64)>,
}

impl Ratio {
    /// Takes the natural logarithm of each pair's ratio. `None` if there are no pairs.
    pub fn from_logs(logs: &[f64]) -> Option<Self> {
        let mut means: Vec<f64> = (0..logs.len())
            .flat_map(|i| logs[i..].iter().map(move |other| other.midpoint(logs[i])))
            .collect();
        means.sort_by(f64::total_cmp);

        // A centre with `k` means on one side of it has a rank sum of `k` on that side.
        let ranks: Vec<usize> = (1..=logs.len()).map(|rank| 2 * rank).collect();
        let rejected = (0..means.len())
            .take_while(|k| wilcoxon::upper_tail(&ranks, 2 * (means.len() - k)) <= TAIL)
            .last();
        Some(Self {
            interval: rejected.map(|k| (means[k].exp(), means[means.len() - 1 - k].exp())),
            estimate: median(means)?.exp(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The bounds are where scipy's exact two-sided p-value crosses 0.05.
    #[test]
    fn agrees_with_scipy() {
        let expected = Ratio {
            estimate: 25_f64.exp(),
            interval: Some((4_f64.exp(), 41.5_f64.exp())),
        };
        assert_eq!(Ratio::from_logs(&wilcoxon::tests::PLANTS), Some(expected));
    }

    #[test]
    fn few_pairs_give_no_interval() {
        assert_eq!(Ratio::from_logs(&[]), None);
        let interval = |logs: &[f64]| Ratio::from_logs(logs).unwrap().interval;
        assert_eq!(interval(&[0.0; 5]), None);
        assert_eq!(interval(&[0.0; 6]), Some((1.0, 1.0)));
    }
}
