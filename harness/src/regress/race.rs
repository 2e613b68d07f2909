//! The rounds: which sample to take next, and when a cell has had enough.

use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::outcome::{Ending, Figures, Outcome, Pair};
use crate::runner::Miss;
use crate::stats::{Rule, Verdict};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Base,
    New,
}

/// Where samples come from. Cells are numbered from 0.
pub trait Track {
    fn sample(&mut self, cell: usize, side: Side) -> Result<Figures, Miss>;
    fn out_of_time(&self) -> bool;
    /// Called before each round, with the number of cells that are still open.
    fn announce(&mut self, _round: usize, _open: usize) {}
}

/// Races `rule.cells` cells until each has ended. The only error is an interruption.
pub fn race(track: &mut impl Track, mut rule: Rule, seed: u64) -> Result<Vec<Outcome>, Miss> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let mut outcomes = vec![Outcome::default(); rule.cells];
    let mut open: Vec<usize> = (0..rule.cells).collect();

    // Round 0 is not recorded. It warms both sides up, and finds the cells that cannot be raced.
    for round in 0.. {
        if open.is_empty() {
            break;
        }
        if round == 1 {
            rule.cells = open.len();
        }
        track.announce(round, open.len());
        open.shuffle(&mut rng);
        for cell in std::mem::take(&mut open) {
            let outcome = &mut outcomes[cell];
            let ending = if track.out_of_time() {
                Some(Ending::OutOfTime)
            } else {
                match take_pair(track, cell, rng.random())? {
                    (Ok(_), Ok(_)) if round == 0 => None,
                    (Ok(base), Ok(new)) => {
                        outcome.pairs.push(Pair { base, new });
                        rule.judge(&outcome.log_ratios()).map(Ending::Judged)
                    }
                    (base, new) => Some(missed(base.err(), new.err(), round)),
                }
            };
            match ending {
                Some(ending) => outcome.ending = ending,
                None => open.push(cell),
            }
        }
    }
    Ok(outcomes)
}

type Attempt = Result<Figures, Miss>;

/// The base's sample and the new build's, taken one straight after the other.
fn take_pair(
    track: &mut impl Track,
    cell: usize,
    base_first: bool,
) -> Result<(Attempt, Attempt), Miss> {
    let mut take = |side| match track.sample(cell, side) {
        Err(Miss::Interrupted) => Err(Miss::Interrupted),
        attempt => Ok(attempt),
    };
    if base_first {
        Ok((take(Side::Base)?, take(Side::New)?))
    } else {
        let new = take(Side::New)?;
        Ok((take(Side::Base)?, new))
    }
}

fn missed(base: Option<Miss>, new: Option<Miss>, round: usize) -> Ending {
    match (base, new) {
        (_, Some(Miss::Failed(reason))) => Ending::Failed(reason),
        (None, Some(Miss::Unsupported(reason))) => {
            Ending::Failed(format!("only the base can run it: {reason}"))
        }
        (Some(_), Some(Miss::Unsupported(reason))) => Ending::Unsupported(reason),
        // What the machine refused says nothing of either build.
        (_, Some(miss)) | (Some(miss @ Miss::Skipped(_)), None) => Ending::Cut(miss.to_string()),
        (Some(miss), None) if round == 0 => Ending::New(miss.to_string()),
        (Some(miss), None) => Ending::Cut(format!("the base stopped working: {miss}")),
        (None, None) => Ending::Judged(Verdict::Inconclusive),
    }
}
