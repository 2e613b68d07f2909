//! Which cells of a race need more rounds, and how badly.

use super::{Comparison, Rule, Times};

/// Every race takes this many timed rounds, whatever its budget.
pub const LEAST_ROUNDS: usize = 3;

/// When a cell is done.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Policy {
    /// After this many timed rounds.
    Rounds(usize),
    /// When it has a verdict against the baseline and against the leader, and is known to within
    /// `precision` if it is near either.
    Verdicts { precision: f64 },
    /// When it is faster or slower than its baseline, or a slowdown of `precision` is ruled out.
    Gate { precision: f64 },
}

/// What more rounds would bring, from the least urgent to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    Nothing,
    Precision,
    Verdict,
    /// A first interval.
    Interval,
    /// The rounds that are taken whatever the budget.
    Rounds,
}

/// A cell that is still in its race. Other cells are named by their index among the cells.
#[derive(Clone, Copy, Debug)]
pub struct OpenCell<'a> {
    pub times: &'a Times,
    /// `None` for a baseline.
    pub baseline: Option<usize>,
    /// The quickest of the ranked cells that it can be compared with, if that is another.
    pub leader: Option<usize>,
    /// Whether it is the baseline's twin.
    pub is_control: bool,
}

impl Policy {
    /// The timed rounds that every cell gets, whatever they show.
    pub fn least_rounds(self) -> usize {
        match self {
            Self::Rounds(rounds) => rounds,
            _ => LEAST_ROUNDS,
        }
    }

    /// The need of each cell. A baseline or a leader runs for as long as anyone needs it.
    pub fn needs(self, rule: Rule, cells: &[OpenCell]) -> Vec<Need> {
        let least = self.least_rounds();
        let mut needs = vec![Need::Nothing; cells.len()];
        for (index, cell) in cells.iter().enumerate() {
            let mut raise = |need: Need, partner: Option<usize>| {
                for index in partner.into_iter().chain([index]) {
                    needs[index] = needs[index].max(need);
                }
            };
            // A baseline that is measured anew has no round in common with the others.
            let baseline = cell.baseline.map(|it| cells[it].times);
            let is_cut_off = baseline.is_some_and(|it| cell.times.log_speedups(it).is_empty());
            if cell.times.rounds() < least || is_cut_off {
                raise(Need::Rounds, cell.baseline);
                continue;
            }
            let leader = cell.leader.filter(|&leader| {
                let counts = matches!(self, Self::Verdicts { .. }) && !cell.is_control;
                counts && Some(leader) != cell.baseline
            });
            for partner in cell.baseline.into_iter().chain(leader) {
                let comparison = || rule.compare(cell.times, cells[partner].times);
                raise(self.need(cell, comparison), Some(partner));
            }
        }
        needs
    }

    fn need(self, cell: &OpenCell, compare: impl Fn() -> Option<Comparison>) -> Need {
        let (Self::Verdicts { precision } | Self::Gate { precision }) = self else {
            return Need::Nothing;
        };
        let Some(it) = compare().filter(|it| it.interval.is_some()) else {
            return Need::Interval;
        };
        let (has_verdict, is_precise) = match self {
            Self::Gate { .. } if it.is_faster() || it.is_slower() => (true, true),
            // A cell that leans towards a regression is as urgent as one without a verdict.
            Self::Gate { .. } => {
                let is_precise = it.rules_out_slowdown(precision);
                let is_suspect = !is_precise && it.speedup * (1.0 + precision) < 1.0;
                (it.is_cleared() && !is_suspect, is_precise)
            }
            // The truth about a twin is 1, so its precision counts from there.
            _ if cell.is_control => (
                it.is_decided(),
                it.is_within(precision) || it.is_known_to(precision / 2.0) || !it.is_near(),
            ),
            _ => (it.is_decided(), it.is_known_to(precision) || !it.is_near()),
        };
        match (has_verdict, is_precise) {
            (false, _) => Need::Verdict,
            (true, false) => Need::Precision,
            (true, true) => Need::Nothing,
        }
    }

    /// How many more rounds a cell that has `taken` some should take before it is judged again.
    pub fn rounds_until_next_look(self, rule: Rule, taken: usize) -> usize {
        let milestones = match self {
            Self::Rounds(rounds) => [rounds; 2],
            _ => [LEAST_ROUNDS, rule.least_rounds()],
        };
        let next = milestones.into_iter().find(|&rounds| rounds > taken);
        next.map_or((taken / 6).max(4), |rounds| rounds - taken)
    }
}
