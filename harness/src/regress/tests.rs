//! Races over scripted samples.

use super::outcome::{Ending, Figures, Outcome};
use super::race::{Side, Track, race};
use super::report::Report;
use crate::runner::Miss;
use crate::stats::{Rule, Verdict};

const MIB: u64 = 1 << 20;

/// A cell's sample, by side and by round.
type Script = fn(Side, usize) -> Result<Figures, Miss>;

/// The cell and side of each sample, in order.
type Taken = Vec<(usize, Side)>;

struct Scripted {
    cells: Vec<Script>,
    taken: Taken,
    /// In samples.
    budget: usize,
}

impl Track for Scripted {
    fn sample(&mut self, cell: usize, side: Side) -> Result<Figures, Miss> {
        let round = self.taken.iter().filter(|&&it| it == (cell, side)).count();
        self.taken.push((cell, side));
        self.cells[cell](side, round)
    }

    fn out_of_time(&self) -> bool {
        self.taken.len() >= self.budget
    }
}

fn rule(cells: usize) -> Rule {
    Rule {
        margin: 0.03,
        tolerance: 0.10,
        cells,
    }
}

fn run(cells: &[Script], budget: usize, seed: u64) -> (Result<Vec<Outcome>, Miss>, Taken) {
    let mut track = Scripted {
        cells: cells.to_vec(),
        taken: Vec::new(),
        budget,
    };
    (race(&mut track, rule(cells.len()), seed), track.taken)
}

fn report(cells: &[Script], budget: usize) -> Report {
    let outcomes = run(cells, budget, 0).0.unwrap().into_iter().enumerate();
    Report {
        base: "v1|<b>".into(),
        rule: rule(cells.len()),
        seed: 0,
        cells: outcomes
            .map(|(i, outcome)| (format!("cell {i}"), outcome))
            .collect(),
    }
}

/// The new build takes `percent` of the base's 10 ms, give or take a little.
fn timed(side: Side, round: usize, percent: u64) -> Result<Figures, Miss> {
    let wobble = round as u64 % 5 * 50_000;
    Ok(Figures {
        time_ns: if side == Side::Base {
            10_000_000
        } else {
            percent * 100_000 - 100_000 + wobble
        },
        peak_memory_bytes: Some(100 * MIB),
        file_bytes: Some(64 * MIB),
    })
}

fn unless(missing: bool, miss: fn(String) -> Miss) -> Result<Figures, Miss> {
    if missing {
        Err(miss("why".into()))
    } else {
        timed(Side::Base, 0, 100)
    }
}

const SAME: Script = |side, round| timed(side, round, 100);
const SLOWER: Script = |side, round| timed(side, round, 115);
const FASTER: Script = |side, round| timed(side, round, 80);
const NOISY: Script =
    |side, round| timed(side, round, [11, 25, 50, 106, 225, 450, 1000][round % 7]);
const LARGER: Script = |side, round| {
    let grown = u64::from(side == Side::New);
    Ok(Figures {
        file_bytes: Some((64 + grown) * MIB),
        peak_memory_bytes: Some((100 + 20 * grown) * MIB),
        ..FASTER(side, round)?
    })
};
const NEW: Script = |side, _| unless(side == Side::Base, Miss::Unsupported);
const LOST: Script = |side, _| unless(side == Side::New, Miss::Unsupported);
const NEITHER: Script = |_, _| unless(true, Miss::Unsupported);
const BREAKS: Script = |side, round| unless(side == Side::New && round == 3, Miss::Failed);
const BASE_BREAKS: Script = |side, round| unless(side == Side::Base && round == 3, Miss::Failed);
const NOT_COLD: Script = |side, _| unless(side == Side::Base, Miss::Skipped);

#[test]
fn every_ending_is_reported() {
    let cells = [
        SAME,
        SLOWER,
        FASTER,
        NOISY,
        LARGER,
        NEW,
        LOST,
        NEITHER,
        BREAKS,
        BASE_BREAKS,
        NOT_COLD,
    ];
    let report = report(&cells, 200);
    insta::assert_snapshot!("terminal", report);
    insta::assert_snapshot!("markdown", report.to_markdown());
}

#[test]
fn the_worst_cell_decides() {
    let verdict = |cells: &[Script]| report(cells, 200).verdict();
    assert_eq!(verdict(&[SAME, FASTER, NEW, NEITHER]), Verdict::Cleared);
    for unsure in [NOISY, BASE_BREAKS, NOT_COLD] {
        assert_eq!(verdict(&[SAME, unsure]), Verdict::Inconclusive);
    }
    for bad in [SLOWER, LARGER, LOST, BREAKS] {
        assert_eq!(verdict(&[SAME, NOISY, bad]), Verdict::Regressed);
    }
    assert_eq!(verdict(&[NEW, NEITHER]), Verdict::Inconclusive);
}

#[test]
fn samples_are_adjacent_pairs_in_seeded_random_order() {
    let order = |seed| run(&[SAME, SLOWER, FASTER], usize::MAX, seed).1;
    let taken = order(1);
    assert_eq!(taken.len(), 3 * 2 * (1 + 15));
    for pair in taken.chunks(2) {
        assert!(pair[0].0 == pair[1].0 && pair[0].1 != pair[1].1);
    }
    let base_first = taken.chunks(2).filter(|pair| pair[0].1 == Side::Base);
    assert!((14..=34).contains(&base_first.count()));
    assert_eq!(order(1), taken);
    assert_ne!(order(2), taken);
}

#[test]
fn a_cell_stops_at_its_verdict_and_the_others_go_on() {
    let outcomes = run(&[SAME, NOISY], 2 * (16 + 51), 0).0.unwrap();
    assert_eq!(outcomes[0].pairs.len(), 15);
    assert_eq!(outcomes[1].pairs.len(), 50);
    assert_eq!(outcomes[1].ending, Ending::OutOfTime);
}

#[test]
fn the_warm_up_round_does_not_count() {
    let slow_start: Script = |side, round| timed(side, 2, if round == 0 { 900 } else { 100 });
    let outcomes = run(&[slow_start], usize::MAX, 0).0.unwrap();
    assert_eq!(outcomes[0].log_ratios(), [0.0; 15]);
}

#[test]
fn an_interruption_ends_the_race_at_once() {
    let (outcomes, taken) = run(&[|_, _| Err(Miss::Interrupted)], usize::MAX, 0);
    assert_eq!(outcomes.unwrap_err(), Miss::Interrupted);
    assert_eq!(taken.len(), 1);
}
