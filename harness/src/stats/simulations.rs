//! Seeded races under the real stopping rules, with noise like that of a shared virtual machine.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

use super::*;

const VERDICTS: Policy = Policy::Verdicts { precision: 0.05 };
const GATE: Policy = Policy::Gate { precision: 0.05 };

/// In rounds. The default budget has time for several times as many bursts of two short loads.
const BUDGET: usize = 240;

/// A host that flips between two speeds 1.6 times apart, and stalls now and then.
#[derive(Clone, Copy)]
struct Noise {
    /// The chance that the speed is drawn anew between the two samples of a round.
    redraw: f64,
    jitter: f64,
    /// The chance that a sample takes up to four times as long.
    stall: f64,
}

const BURST: Noise = Noise {
    redraw: 0.15,
    jitter: 0.05,
    stall: 0.03,
};
/// Samples that lie so far apart that they share nothing.
const APART: Noise = Noise {
    redraw: 1.0,
    jitter: 0.08,
    stall: 0.05,
};

impl Noise {
    /// The factors by which the two samples of a round are off.
    fn round(self, rng: &mut ChaCha8Rng) -> [f64; 2] {
        let first = rng.random_bool(0.5);
        let second = match rng.random_bool(self.redraw) {
            true => rng.random_bool(0.5),
            false => first,
        };
        [first, second].map(|is_slow| {
            let jitter = (self.jitter * rng.sample::<f64, _>(StandardNormal)).exp();
            let stall = match rng.random_bool(self.stall) {
                true => rng.random_range(1.0..4.0),
                false => 1.0,
            };
            jitter * stall * if is_slow { 1.6 } else { 1.0 }
        })
    }
}

/// How each of `races` ends in which a cell has the true `speedup`, within `budget` rounds.
fn simulate(
    (policy, rule): (Policy, Rule),
    speedup: f64,
    noise: Noise,
    (races, budget): (usize, usize),
) -> Vec<Comparison> {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let mut race = || {
        let (mut baseline, mut cell) = (Times::default(), Times::default());
        loop {
            let cells = [(&baseline, None), (&cell, Some(0))].map(|(times, baseline)| OpenCell {
                times,
                baseline,
                leader: None,
                is_control: false,
            });
            let taken = cell.rounds();
            if policy.needs(rule, &cells)[1] == Need::Nothing || taken >= budget {
                return rule.compare(&cell, &baseline).unwrap();
            }
            for round in taken..taken + policy.rounds_until_next_look(rule, taken) {
                let [first, second] = noise.round(&mut rng);
                baseline.add(round as u32, 0, first);
                cell.add(round as u32, 0, second / speedup);
            }
        }
    };
    (0..races).map(|_| race()).collect()
}

fn share(races: &[Comparison], test: impl Fn(&Comparison) -> bool) -> f64 {
    races.iter().filter(|it| test(it)).count() as f64 / races.len() as f64
}

fn covers(race: &Comparison, truth: f64) -> bool {
    (race.interval).is_some_and(|it| (it.low..=it.high).contains(&truth))
}

#[test]
fn equal_contenders_get_a_winner_in_under_one_race_of_a_hundred() {
    for noise in [BURST, APART] {
        let races = simulate((VERDICTS, Rule::default()), 1.0, noise, (600, 120));
        let winners = share(&races, |it| it.is_faster() || it.is_slower());
        assert!(winners < 0.01, "{winners}");
        assert!(share(&races, |it| covers(it, 1.0)) >= 0.95);
    }
}

#[test]
fn a_gap_of_a_quarter_is_called_and_its_interval_covers_it() {
    for noise in [BURST, APART] {
        let races = simulate((VERDICTS, Rule::default()), 1.25, noise, (400, BUDGET));
        let (called, covered) = (
            share(&races, Comparison::is_faster),
            share(&races, |it| covers(it, 1.25)),
        );
        assert!(called >= 0.95 && covered >= 0.95, "{called} {covered}");
    }
}

#[test]
fn intervals_cover_a_truth_that_lies_where_verdicts_change() {
    for truth in [1.03, 1.10] {
        let races = simulate((VERDICTS, Rule::default()), truth, BURST, (300, 120));
        let covered = share(&races, |it| covers(it, truth));
        assert!(covered >= 0.95, "{truth}: {covered}");
    }
}

/// The worst that a stopping rule can do is to stop at the first interval that misses.
#[test]
fn intervals_hold_at_all_rounds_at_once() {
    const RACES: usize = 300;
    let mut rng = ChaCha8Rng::seed_from_u64(2);
    let mut ever_misses = || {
        let (mut baseline, mut cell) = (Times::default(), Times::default());
        (0..60).any(|round| {
            let [first, second] = APART.round(&mut rng);
            baseline.add(round, 0, first);
            cell.add(round, 0, second);
            let it = Rule::default().compare(&cell, &baseline).unwrap();
            it.interval.is_some() && !covers(&it, 1.0)
        })
    };
    let misses = (0..RACES).filter(|_| ever_misses()).count();
    assert!(misses <= RACES / 20, "{misses}");
}

#[test]
fn a_gate_of_nine_cells_finds_seven_percent_and_raises_no_false_alarm() {
    let gate = (GATE, Rule::default().divided_among(9));
    let slowed = simulate(gate, 1.0 / 1.07, BURST, (100, 400));
    assert!(share(&slowed, Comparison::is_slower) >= 0.95);
    let equal = simulate(gate, 1.0, BURST, (200, 400));
    assert_eq!(share(&equal, Comparison::is_slower), 0.0);
    assert_eq!(share(&equal, |it| it.rules_out_slowdown(0.05)), 1.0);
}

#[test]
fn a_gate_at_its_margin_errs_within_its_level() {
    let gate = (GATE, Rule::default().divided_among(9));
    let races = simulate(gate, 1.0 / 1.03, BURST, (200, 200));
    assert!(share(&races, Comparison::is_slower) <= 0.05 / 9.0);
}
