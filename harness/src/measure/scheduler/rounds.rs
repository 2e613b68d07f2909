//! Which race of a wave gets the next rounds, and which of its cells take part.

use std::time::{Duration, Instant};

use anyhow::Result;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use super::budget::{Deadlines, Share};
use super::race::OpenRace;
use super::{Round, Scheduler, Turn};
use crate::stats::Need;

/// A race that lacks a verdict gets this many times the share of one that lacks only precision.
const VERDICT_WEIGHT: f64 = 4.0;

/// The share of a race's run of rounds that the first, with all its setup, should take at most.
const SETUP_SHARE: f64 = 0.25;

impl<'a> Scheduler<'a> {
    /// Runs `races` until none needs a round that there is time for.
    pub(super) fn run_races(
        &mut self,
        races: &mut [OpenRace<'a>],
        share: Option<Share>,
    ) -> Result<()> {
        let (policy, rule) = (self.policy, self.rule);
        for race in &mut *races {
            race.judge(&self.log, policy, rule);
        }
        // Races before this one have had the rounds that are taken whatever the time.
        let mut first = 0;
        let mut previous = None;
        loop {
            let rest = races[first..].iter();
            first += rest.take_while(|it| it.need() != Need::Rounds).count();
            let deadlines = share.map(|it| it.deadlines(self.pace.ratio()));
            let next = (first < races.len()).then_some(first);
            let Some(next) = next.or_else(|| self.most_useful(races, deadlines?)) else {
                return Ok(());
            };
            if !races[next].has_begun {
                let seconds: f64 = races[first..].iter().map(OpenRace::round_seconds).sum();
                self.pace.owed = seconds * self.owed_rounds();
            }
            if previous.replace(next) != Some(next) {
                self.sampler.switch_race();
            }
            let race = &mut races[next];
            let rounds = match race.need() {
                Need::Rounds => 1,
                _ => policy.rounds_until_next_look(rule, race.rounds_taken(&self.log)),
            };
            let deadline = deadlines.map(|it| match race.need() {
                Need::Interval => it.intervals,
                _ => it.refinement,
            });
            // Another race may have replaced or evicted the files. What it costs to get them back
            // is spread over enough rounds to be worth it.
            let (began, has_intervals) = (self.now(), race.need() < Need::Interval);
            self.take_round(race, share)?;
            let worthwhile = SETUP_SHARE.recip() * self.seconds_since(began) / race.round_seconds();
            let worthwhile = (worthwhile as usize).min(race.rounds_taken(&self.log));
            for _ in 1..rounds.max(usize::from(has_intervals) * worthwhile) {
                if !deadline.is_some_and(|it| self.has_time(race, 1, it)) {
                    break;
                }
                self.take_round(race, share)?;
            }
            race.judge(&self.log, policy, rule);
        }
    }

    /// First the races that are cheapest to bring to their first intervals. Then each in turn.
    fn most_useful(&self, races: &[OpenRace], deadlines: Deadlines) -> Option<usize> {
        let cost = |race: &OpenRace| {
            let least = self.rule.least_rounds();
            let lacking = least.saturating_sub(race.rounds_taken(&self.log)).max(1);
            match race.need() {
                // Short of the first interval, more rounds change no answer.
                Need::Interval if self.has_time(race, lacking, deadlines.intervals) => {
                    Some((0, race.round_seconds() * lacking as f64))
                }
                Need::Nothing | Need::Interval => None,
                _ if !self.has_time(race, 1, deadlines.refinement) => None,
                Need::Precision => Some((1, race.spent_seconds * VERDICT_WEIGHT)),
                _ => Some((1, race.spent_seconds)),
            }
        };
        let costs = (races.iter().enumerate()).filter_map(|(index, it)| Some((index, cost(it)?)));
        let least = costs.min_by(|(_, a), (_, b)| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        least.map(|(index, _)| index)
    }

    fn has_time(&self, race: &OpenRace, rounds: usize, deadline: Instant) -> bool {
        self.now() + Duration::from_secs_f64(race.round_seconds() * rounds as f64) <= deadline
    }

    fn take_round(&mut self, race: &mut OpenRace<'a>, share: Option<Share>) -> Result<()> {
        let (began, dataset) = (self.now(), self.dataset(race.dataset));
        let (number, cells) = self.next_cells(race);
        let turn = |cell| Turn {
            cell,
            strategy: None,
            baseline: race.baselines[cell],
        };
        let mut round = self.round(race, number, false, cells.into_iter().map(turn).collect());
        let (data, task, open) = (
            dataset.key.label(),
            race.race.task.label(),
            round.turns.len(),
        );
        self.announce(&format!("{data}: {task}, round {number}, {open} open"));
        race.has_begun = true;

        self.sampler.provide_files(&round, &mut self.log)?;
        for turn in &mut round.turns {
            turn.strategy = self.strategy_of(race, turn.cell, share)?;
        }
        (round.turns).retain(|turn| self.log.is_live(&race.keys[turn.cell]));
        let (sampling, samples) = (self.now(), round.turns.len() as f64);
        self.sampler.take(&round, &mut self.log)?;

        let each = self.seconds_since(sampling) / samples.max(1.0);
        let estimate = dataset.race_seconds(race.race) / race.keys.len() as f64;
        (self.pace).learn(estimate * samples, self.seconds_since(began));
        // A round that had to warm its files says little about the next.
        race.sample_seconds = match race.spent_seconds > 0.0 {
            true => each.min(1.25 * race.sample_seconds),
            false => each,
        };
        race.spent_seconds += self.seconds_since(began);
        Ok(())
    }

    /// The number of the next round, and who takes part.
    fn next_cells(&self, race: &OpenRace) -> (u32, Vec<usize>) {
        let history = |cell: usize| self.log.history(&race.keys[cell]);
        let only = |keep: &dyn Fn(usize) -> bool| {
            let cells = Vec::from_iter(race.wanted().into_iter().filter(|&it| keep(it)));
            Some(cells).filter(|cells| !cells.is_empty())
        };
        let last = (self.log).last_round(&self.dataset(race.dataset).key, race.race.task);
        // An interruption may have cut the last round short.
        if let Some(last) = last.filter(|_| !race.has_begun)
            && let Some(behind) = only(&|it| history(it).last_round == last.checked_sub(1))
        {
            return (last, behind);
        }
        let warming = only(&|cell| history(cell).warmups < self.plan.settings.warmup);
        let number = last.map_or(0, |last| last + 1);
        (number, warming.unwrap_or_else(|| race.wanted()))
    }

    /// A round of `turns`, in an order that the seed, the race and the number decide.
    pub(super) fn round(
        &self,
        race: &OpenRace<'a>,
        number: u32,
        is_trial: bool,
        mut turns: Vec<Turn>,
    ) -> Round<'a> {
        let data = self.dataset(race.dataset).key.label();
        let name = crc32fast::hash(format!("{data}, {}", race.race.task.label()).as_bytes());
        let mut rng = ChaCha8Rng::seed_from_u64(self.plan.settings.seed);
        rng.set_stream(u64::from(name) << 32 | u64::from(if is_trial { !number } else { number }));
        turns.shuffle(&mut rng);
        Round {
            dataset: race.dataset,
            race: race.race,
            number,
            is_trial,
            turns,
            open: race.wanted(),
            rng,
        }
    }
}
