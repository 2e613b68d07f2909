//! The one-sided Wilcoxon signed-rank test.

use std::f64::consts::SQRT_2;

/// Above this many differences the normal approximation is used. In the far tail, where verdicts
/// are reached, it errs towards larger p-values.
const EXACT_UP_TO: usize = 50;

/// The p-value for "the values are centred above `centre`".
///
/// Values equal to `centre` are dropped and ties share their mean rank. With nothing left to
/// rank, the p-value is 1.
pub fn p_above(values: &[f64], centre: f64) -> f64 {
    p_positive(values.iter().map(|value| value - centre))
}

/// The p-value for "the values are centred below `centre`".
pub fn p_below(values: &[f64], centre: f64) -> f64 {
    p_positive(values.iter().map(|value| centre - value))
}

fn p_positive(differences: impl Iterator<Item = f64>) -> f64 {
    let mut differences: Vec<f64> = differences.filter(|&d| d != 0.0).collect();
    differences.sort_by(|a, b| a.abs().total_cmp(&b.abs()));

    let mut ranks = Vec::with_capacity(differences.len());
    let mut positive_sum = 0;
    for tied in differences.chunk_by(|a, b| a.abs() == b.abs()) {
        let rank = 2 * ranks.len() + tied.len() + 1;
        ranks.extend(std::iter::repeat_n(rank, tied.len()));
        positive_sum += rank * tied.iter().filter(|&&d| d > 0.0).count();
    }
    upper_tail(&ranks, positive_sum)
}

/// The chance that the ranks which a fair coin picks add up to `sum` or more.
///
/// Ranks and sum are doubled, so that mean ranks stay whole numbers.
pub(super) fn upper_tail(ranks: &[usize], sum: usize) -> f64 {
    let total: usize = ranks.iter().sum();
    if ranks.len() > EXACT_UP_TO {
        let variance = ranks.iter().map(|&r| (r as f64).powi(2)).sum::<f64>() / 4.0;
        // The continuity correction is half a rank.
        let z = (sum as f64 - total as f64 / 2.0 - 1.0) / variance.sqrt();
        return libm::erfc(z / SQRT_2) / 2.0;
    }
    // Count by what is left unpicked, which is small whenever the p-value is.
    let unpicked = total - sum;
    let mut ways = vec![0_u64; unpicked + 1];
    ways[0] = 1;
    for &rank in ranks {
        for reached in (rank..=unpicked).rev() {
            ways[reached] += ways[reached - rank];
        }
    }
    ways.iter().sum::<u64>() as f64 / (1_u64 << ranks.len()) as f64
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    /// Darwin's differences in plant height.
    pub const PLANTS: [f64; 15] = [
        6.0, 8.0, 14.0, 16.0, 23.0, 24.0, 28.0, 29.0, 41.0, -48.0, 49.0, 56.0, 60.0, -67.0, 75.0,
    ];

    /// `above` and `below` are the p-values of scipy 1.17's `wilcoxon`.
    #[track_caller]
    fn agrees_with_scipy(values: &[f64], above: f64, below: f64) {
        for (ours, theirs) in [(p_above(values, 0.0), above), (p_below(values, 0.0), below)] {
            assert!((ours / theirs - 1.0).abs() < 1e-9, "{ours} is not {theirs}");
        }
    }

    fn untied(count: u32) -> Vec<f64> {
        let value = |i: u32| f64::from(i * 37 % 101) - 42.0 + f64::from(i) / 1000.0;
        (1..=count).map(value).collect()
    }

    #[test]
    fn exact() {
        let all_positive = [1.83, 0.50, 1.62, 2.48, 1.68, 1.88, 1.55, 3.06, 1.30];
        agrees_with_scipy(&all_positive, 0.001953125, 1.0);
        agrees_with_scipy(&PLANTS, 0.0206298828125, 0.982330322265625);
    }

    #[test]
    fn exact_with_ties_and_zeros() {
        let values = [1, 1, 2, -2, 2, 3, 0, 0, -4, 5, 5, 6].map(f64::from);
        agrees_with_scipy(&values, 0.0478515625, 0.9580078125);
    }

    #[test]
    fn approximate() {
        agrees_with_scipy(&untied(400), 8.541371800101331e-08, 0.9999999147856937);
    }

    #[test]
    fn approximate_with_ties_and_zeros() {
        let values: Vec<f64> = (1..=240).map(|i| f64::from(i * 37 % 21 - 9)).collect();
        agrees_with_scipy(&values, 0.006301269034051418, 0.9937164220473103);
    }

    #[test]
    fn the_approximation_is_close_and_cautious() {
        for (count, exact) in [(60, 0.012116046065520636), (120, 0.001730854691217365)] {
            let excess = p_above(&untied(count), 0.0) / exact;
            assert!((1.0..1.1).contains(&excess), "{count}: {excess}");
        }
    }

    #[test]
    fn no_differences_are_no_evidence() {
        assert_eq!(p_above(&[], 0.0), 1.0);
        assert_eq!(p_below(&[2.0; 80], 2.0), 1.0);
    }
}
