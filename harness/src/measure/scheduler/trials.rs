//! Choosing among a contender's strategies, by racing them before its first sample.

use anyhow::Result;

use super::budget::Share;
use super::race::OpenRace;
use super::{Scheduler, Turn};
use crate::model::{Cache, Role};
use crate::stats::{LEAST_ROUNDS, Policy, Times, Trial, judge_trial};

/// Strategies that are this hard to tell apart are close enough.
const MOST_TRIAL_ROUNDS: usize = 15;

impl<'a> Scheduler<'a> {
    /// The strategy of `cell`, if it has any. The first call races them.
    pub(super) fn strategy_of(
        &mut self,
        race: &OpenRace<'a>,
        cell: usize,
        share: Option<Share>,
    ) -> Result<Option<String>> {
        let (key, planned) = (&race.keys[cell], &race.race.cells[cell]);
        if let Some(chosen) = &self.log.history(key).strategy {
            return Ok(Some(chosen.clone()));
        }
        let task = planned.loader.task(race.race.task);
        // A download leaves its file in the page cache.
        let cache = planned.downloads.then_some(Cache::Warm).or(task.cache);
        let contender = &planned.loader.entry.contender;
        let mut names = contender.strategies_for(task.scenario, cache, task.storage);
        // The control has to do exactly what its baseline does.
        if let Some(twin) = race.baselines[cell].filter(|_| planned.profile.role == Role::Control)
            && let Some(chosen) = self.strategy_of(race, twin, share)?
        {
            names.retain(|name| *name == chosen);
        }
        let winner = self.run_trials(race, cell, names, share)?;
        if let Some(name) = winner {
            self.log.set_strategy(key, name.to_owned());
        }
        Ok(winner.map(str::to_owned))
    }

    fn run_trials(
        &mut self,
        race: &OpenRace<'a>,
        cell: usize,
        names: Vec<&'a str>,
        share: Option<Share>,
    ) -> Result<Option<&'a str>> {
        let mut rivals = Vec::from_iter(names.into_iter().map(|name| (name, Times::default())));
        let most = match self.policy {
            Policy::Rounds(rounds) => rounds.min(MOST_TRIAL_ROUNDS),
            _ => MOST_TRIAL_ROUNDS,
        };
        let began = self.now();
        for number in 0..most {
            if rivals.len() < 2 || !self.log.is_live(&race.keys[cell]) {
                break;
            }
            let turns = rivals.iter().map(|(name, _)| Turn {
                cell,
                strategy: Some((*name).to_owned()),
                baseline: None,
            });
            let round = self.round(race, number as u32, true, turns.collect());
            let times = self.sampler.take(&round, &mut self.log)?;
            for (turn, time) in round.turns.iter().zip(times) {
                let place = (rivals.iter()).position(|it| Some(it.0) == turn.strategy.as_deref());
                match (place, time) {
                    (Some(place), Some(time)) => rivals[place].1.add(round.number, 0, time as f64),
                    // The last one stays, so that its refusal reaches the row.
                    (Some(place), None) if rivals.len() > 1 => drop(rivals.remove(place)),
                    _ => {}
                }
            }
            // Beyond the first rounds, trials may take a twentieth of the time that is left.
            let deadlines = share.map(|it| it.deadlines(self.pace.ratio()));
            let is_late =
                deadlines.is_some_and(|it| began + (self.now() - began) * 20 > it.refinement);
            let is_last = number + 1 == most || (number + 1 >= LEAST_ROUNDS && is_late);
            let times = Vec::from_iter(rivals.iter().map(|(_, times)| times));
            let open = match judge_trial(self.rule, &times, is_last) {
                Trial::Won(winner) => vec![winner],
                Trial::Open(open) => open,
            };
            rivals = open.into_iter().map(|it| rivals[it].clone()).collect();
        }
        Ok(rivals.first().map(|(name, _)| *name))
    }
}
