//! Choosing among a contender's strategies, by racing them before its first sample.

use std::time::Instant;

use anyhow::Result;
use rand::seq::SliceRandom;

use super::Run;
use super::budget::Share;
use super::files::Stage;
use super::race::OpenRace;
use super::round::Slot;
use crate::model::{Cache, Role};
use crate::stats::{LEAST_ROUNDS, Policy, Times, Trial, judge_trial};

/// Strategies that are this hard to tell apart are close enough.
const MOST_TRIAL_ROUNDS: usize = 15;

impl Run<'_> {
    /// Races the strategies of `cell`, unless it has only one or has chosen.
    pub(super) fn choose_strategy(
        &mut self,
        stage: &mut Stage,
        race: &OpenRace,
        cell: usize,
        share: Option<Share>,
    ) -> Result<()> {
        let (task, key, planned) = (race.race.task, &race.keys[cell], &race.race.cells[cell]);
        let scenario = planned.loader.task(task).scenario;
        // A download leaves its file in the page cache.
        let cache = if planned.downloads {
            Some(Cache::Warm)
        } else {
            task.cache
        };
        let names = planned
            .loader
            .entry
            .contender
            .strategies_for(scenario, cache, task.storage)
            .into_iter();
        let mut field = Vec::from_iter(names.map(|name| (name.to_owned(), Times::default())));
        if self.ledger.history(key).strategy.is_some() || field.is_empty() {
            return Ok(());
        }
        // A twin is a twin in this too.
        if let Some(twin) = race.baselines[cell].filter(|_| planned.profile.role == Role::Control) {
            self.choose_strategy(stage, race, twin, share)?;
            if let Some(name) = self.ledger.history(&race.keys[twin]).strategy.clone() {
                field.retain(|(own, _)| *own == name);
            }
        }
        let most = match self.policy {
            Policy::Rounds(rounds) => rounds.min(MOST_TRIAL_ROUNDS),
            _ => MOST_TRIAL_ROUNDS,
        };
        let began = Instant::now();
        for round in 0..most {
            if field.len() < 2 || !self.ledger.is_live(key) {
                break;
            }
            let mut entries =
                Vec::from_iter(field.iter().map(|(name, _)| (cell, Some(name.clone()))));
            entries.shuffle(&mut self.rng(stage.dataset, task, !(round as u32)));
            let slot = Slot {
                round: round as u32,
                burst: 0,
                is_trial: true,
            };
            let together = self.fit_together(stage, race, &vec![cell; entries.len()]);
            for entries in entries.chunks(if together { entries.len() } else { 1 }) {
                for ((_, name), time) in entries.iter().zip(self.take(stage, race, entries, slot)?)
                {
                    let place = field.iter().position(|(own, _)| Some(own) == name.as_ref());
                    match (place, time) {
                        (Some(place), Some(time)) => field[place].1.add(slot.round, 0, time as f64),
                        // The last one stays, so that its refusal reaches the row.
                        (Some(place), None) if field.len() > 1 => drop(field.remove(place)),
                        _ => {}
                    }
                }
            }
            // Beyond the first rounds, trials may take a twentieth of the time that is left.
            let deadlines = share.map(|it| it.deadlines(self.progress.pace()));
            let is_late = deadlines.is_some_and(|it| began + began.elapsed() * 20 > it.refinement);
            let is_last = round + 1 == most || (round + 1 >= LEAST_ROUNDS && is_late);
            let times = Vec::from_iter(field.iter().map(|(_, times)| times));
            let open = match judge_trial(self.options.rule, &times, is_last) {
                Trial::Won(winner) => vec![winner],
                Trial::Open(open) => open,
            };
            let places = field.into_iter().enumerate();
            field = places
                .filter(|(place, _)| open.contains(place))
                .map(|(_, it)| it)
                .collect();
        }
        if let Some((name, _)) = field.into_iter().next() {
            self.ledger.set_strategy(key, name);
        }
        Ok(())
    }
}
