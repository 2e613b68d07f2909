//! The sequential rule that turns pairs of timings into a verdict.

use super::wilcoxon::{p_above, p_below};

/// The numbers of rounds after which a cell is tested.
pub const LOOKS: [usize; 6] = [15, 30, 60, 120, 240, 400];

/// The chance of any false "regressed" in a whole run, shared among all cells and looks.
const FALSE_ALARM: f64 = 0.05;
/// The chance, at one look, of clearing a cell whose slowdown equals the tolerance.
const FALSE_CLEARANCE: f64 = 0.01;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Regressed,
    Improved,
    Cleared,
    Inconclusive,
}

#[derive(Clone, Copy, Debug)]
pub struct Rule {
    /// The share by which a cell must be slower to have regressed, or faster to have improved.
    /// Two builds of the same code differ a little, so a margin of zero gives false alarms.
    pub margin: f64,
    /// A cell that is shown to be slower by less than this share is cleared.
    pub tolerance: f64,
    /// How many cells are being judged together.
    pub cells: usize,
}

impl Rule {
    /// The verdict on a cell, given `ln(new time / base time)` of each round so far, or `None`
    /// while it needs more rounds. Call it after every round, and stop at the first verdict.
    pub fn judge(&self, logs: &[f64]) -> Option<Verdict> {
        let look = LOOKS.iter().position(|&rounds| rounds == logs.len())?;
        let level = FALSE_ALARM / (self.cells * LOOKS.len()) as f64;
        if p_above(logs, self.margin.ln_1p()) <= level {
            Some(Verdict::Regressed)
        } else if p_below(logs, -self.margin.ln_1p()) <= level {
            Some(Verdict::Improved)
        } else if p_below(logs, self.tolerance.ln_1p()) <= FALSE_CLEARANCE {
            Some(Verdict::Cleared)
        } else {
            (look + 1 == LOOKS.len()).then_some(Verdict::Inconclusive)
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;
    use rand_distr::StandardNormal;

    use super::Verdict::*;
    use super::*;

    const RULE: Rule = Rule {
        margin: 0.03,
        tolerance: 0.10,
        cells: 8,
    };

    /// The logarithm of the factor by which one sample is off.
    type Noise = fn(&mut ChaCha8Rng) -> f64;

    fn five_percent(rng: &mut ChaCha8Rng) -> f64 {
        0.05 * rng.sample::<f64, _>(StandardNormal)
    }

    /// A neighbour's work makes one sample in ten up to three times slower.
    fn stalls(rng: &mut ChaCha8Rng) -> f64 {
        let stalled = rng.random_bool(0.1);
        five_percent(rng)
            + if stalled {
                rng.random_range(0.0..1.1)
            } else {
                0.0
            }
    }

    /// The verdicts on `cells` cells whose true ratio is `ratio`, and the rounds that each took.
    fn simulate(cells: usize, ratio: f64, noise: Noise) -> Vec<(Verdict, usize)> {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        let mut cell = || {
            let mut logs = Vec::new();
            loop {
                logs.push(ratio.ln() + noise(&mut rng) - noise(&mut rng));
                if let Some(verdict) = RULE.judge(&logs) {
                    return (verdict, logs.len());
                }
            }
        };
        (0..cells).map(|_| cell()).collect()
    }

    fn share(cells: &[(Verdict, usize)], verdict: Verdict) -> f64 {
        cells.iter().filter(|cell| cell.0 == verdict).count() as f64 / cells.len() as f64
    }

    fn share_of_runs_with_an_alarm(ratio: f64, noise: Noise) -> f64 {
        const RUNS: usize = 100;
        let cells = simulate(RUNS * RULE.cells, ratio, noise);
        let alarms = cells
            .chunks(RULE.cells)
            .filter(|run| share(run, Regressed) > 0.0);
        alarms.count() as f64 / RUNS as f64
    }

    #[test]
    fn equal_builds_raise_no_alarm() {
        assert_eq!(share_of_runs_with_an_alarm(1.0, five_percent), 0.0);
        assert_eq!(share_of_runs_with_an_alarm(1.0, stalls), 0.0);
    }

    #[test]
    fn false_alarms_stay_under_five_percent_at_the_margin_itself() {
        assert!(share_of_runs_with_an_alarm(1.03, five_percent) <= 0.05);
    }

    #[test]
    fn equal_builds_are_cleared_early() {
        let cells = simulate(200, 1.0, five_percent);
        assert_eq!(share(&cells, Cleared), 1.0);
        assert!(cells.iter().all(|cell| cell.1 <= 30));
    }

    #[test]
    fn ten_percent_slowdowns_are_found() {
        let cells = simulate(600, 1.10, five_percent);
        assert!(
            share(&cells, Regressed) >= 0.97,
            "{}",
            share(&cells, Regressed)
        );
        let rounds = cells.iter().map(|cell| cell.1).sum::<usize>() / cells.len();
        assert!(rounds <= 55, "{rounds}");
    }

    #[test]
    fn fifteen_percent_slowdowns_are_found_among_stalls() {
        assert!(share(&simulate(200, 1.15, stalls), Regressed) >= 0.99);
    }

    #[test]
    fn improved_mirrors_regressed() {
        let slower: Vec<f64> = (0..15).map(|i| 0.04 + f64::from(i) / 1000.0).collect();
        let faster: Vec<f64> = slower.iter().map(|log| -log).collect();
        // Both are within the tolerance too, so this also fixes the order of the tests.
        assert_eq!(RULE.judge(&slower), Some(Regressed));
        assert_eq!(RULE.judge(&faster), Some(Improved));
    }

    #[test]
    fn verdicts_come_only_at_looks() {
        let judged = (0..=400).filter(|&rounds| RULE.judge(&vec![1.0; rounds]).is_some());
        assert_eq!(judged.collect::<Vec<_>>(), LOOKS);
    }

    #[test]
    fn the_last_look_gives_up() {
        let wild: Vec<f64> = [1.0, -1.0]
            .into_iter()
            .cycle()
            .take(400)
            .enumerate()
            .map(|(i, sign)| 0.06 + sign * (1 + i / 2) as f64)
            .collect();
        assert_eq!(RULE.judge(&wild[..240]), None);
        assert_eq!(RULE.judge(&wild), Some(Inconclusive));
    }
}
