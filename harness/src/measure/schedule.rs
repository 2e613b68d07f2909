//! Which race gets the next rounds, so that time goes where it can change an answer.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::Run;
use super::budget::{Deadlines, Share};
use super::files::Stage;
use super::race::OpenRace;
use crate::client::check_interrupt;
use crate::stats::Need;

/// A race that lacks a verdict gets this many times the share of one that lacks only precision.
const VERDICT_WEIGHT: f64 = 4.0;

/// The share of a race's turn that its first round, with all its setup, should take at most.
const SETUP_SHARE: f64 = 0.25;

impl Run<'_> {
    /// Runs `races` until none needs a round that there is time for.
    pub(super) fn run_races(
        &mut self,
        stages: &mut [Stage],
        races: &mut [OpenRace],
        share: Option<Share>,
    ) -> Result<()> {
        let (policy, rule) = (self.policy, self.options.rule);
        races
            .iter_mut()
            .for_each(|race| race.judge(&self.ledger, policy, rule));
        // Races before this one have had the rounds that are taken whatever the time.
        let mut first = 0;
        let mut previous = None;
        loop {
            check_interrupt()?;
            first += races[first..]
                .iter()
                .take_while(|it| it.need() != Need::Rounds)
                .count();
            let deadlines = share.map(|it| it.deadlines(self.progress.pace()));
            let next = (first < races.len()).then_some(first);
            let Some(next) = next.or_else(|| self.most_useful(races, deadlines?)) else {
                return Ok(());
            };
            if !races[next].has_begun {
                self.progress.expect(self.seconds_owed(&races[first..]));
            }
            let race = &mut races[next];
            let stage = &mut stages[race.stage];
            if previous.replace(next) != Some(next) {
                // Linux breaks up the large pages of a cached file that lies idle, and a view of it
                // then takes twice as long. So all files of a race start each turn freshly cached.
                stage.files.values_mut().for_each(|it| it.is_warm = false);
            }
            let rounds = match race.need() {
                Need::Rounds => 1,
                _ => policy.rounds_until_next_look(rule, race.rounds_taken(&self.ledger)),
            };
            let deadline = deadlines.map(|it| match race.need() {
                Need::Interval => it.intervals,
                _ => it.refinement,
            });
            // Another race may have replaced or evicted the files. What it costs to get them back
            // is spread over enough rounds to be worth it.
            let (began, has_intervals) = (Instant::now(), race.need() < Need::Interval);
            self.take_round(stage, race, share)?;
            let worthwhile =
                SETUP_SHARE.recip() * began.elapsed().as_secs_f64() / race.round_seconds();
            let worthwhile = (worthwhile as usize).min(race.rounds_taken(&self.ledger));
            for _ in 1..rounds.max(usize::from(has_intervals) * worthwhile) {
                if !deadline.is_some_and(|it| has_time(race, 1, it)) {
                    break;
                }
                self.take_round(stage, race, share)?;
            }
            race.judge(&self.ledger, policy, rule);
        }
    }

    /// First the races that are cheapest to bring to their first intervals. Then each in turn.
    fn most_useful(&self, races: &[OpenRace], deadlines: Deadlines) -> Option<usize> {
        let cost = |race: &OpenRace| {
            let least = self.options.rule.least_rounds();
            let lacking = least.saturating_sub(race.rounds_taken(&self.ledger)).max(1);
            match race.need() {
                // Short of the first interval, more rounds change no answer.
                Need::Interval if has_time(race, lacking, deadlines.intervals) => {
                    Some((0, race.round_seconds() * lacking as f64))
                }
                Need::Nothing | Need::Interval => None,
                _ if !has_time(race, 1, deadlines.refinement) => None,
                Need::Precision => Some((1, race.spent_seconds * VERDICT_WEIGHT)),
                _ => Some((1, race.spent_seconds)),
            }
        };
        let costs = races
            .iter()
            .enumerate()
            .filter_map(|(index, race)| Some((index, cost(race)?)));
        let least = costs.min_by(|(_, a), (_, b)| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        least.map(|(index, _)| index)
    }

    /// The estimate for the rounds of `races` that are taken whatever the time.
    fn seconds_owed(&self, races: &[OpenRace]) -> f64 {
        let rounds = self.owed_rounds();
        races.iter().map(|race| race.round_seconds() * rounds).sum()
    }

    /// The rounds that every race takes, with its warm-up.
    pub(super) fn owed_rounds(&self) -> f64 {
        f64::from(self.plan.settings.warmup) + self.policy.least_rounds() as f64
    }
}

fn has_time(race: &OpenRace, rounds: usize, deadline: Instant) -> bool {
    Instant::now() + Duration::from_secs_f64(race.round_seconds() * rounds as f64) <= deadline
}
