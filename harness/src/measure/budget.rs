//! Each wave's share of the budget.

use std::time::{Duration, Instant};

use crate::plan::DatasetPlan;

/// How long one wave may go on.
#[derive(Clone, Copy, Debug)]
pub(super) struct Deadlines {
    /// For rounds that give a race its first intervals.
    pub intervals: Instant,
    /// For all later rounds.
    pub refinement: Instant,
}

/// What some datasets are estimated to take.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Cost {
    setup_seconds: f64,
    round_seconds: f64,
    /// Their claim on spare time. A tie takes dozens of rounds to decide, so equal time for each
    /// cell decides many cheap races, where equal rounds would decide none.
    cells: f64,
}

impl Cost {
    pub fn of<'a>(datasets: impl Iterator<Item = &'a DatasetPlan>) -> Self {
        let mut cost = Self::default();
        for dataset in datasets {
            cost.setup_seconds += dataset.setup_seconds();
            for race in &dataset.races {
                cost.add_race(race.cells.len(), dataset.race_seconds(race));
            }
        }
        cost
    }

    fn add_race(&mut self, cells: usize, round_seconds: f64) {
        self.round_seconds += round_seconds;
        self.cells += cells as f64;
    }

    pub fn seconds(self, rounds: f64) -> f64 {
        self.setup_seconds + self.round_seconds * rounds
    }
}

impl Deadlines {
    /// For a wave that costs `own`, with `later` ones to come before the `end`. Each is owed the
    /// `rounds` that give its first intervals, at a `pace` of so many real seconds for an estimated one.
    pub fn share(
        now: Instant,
        end: Instant,
        [own, later]: [Cost; 2],
        rounds: f64,
        pace: f64,
    ) -> Self {
        let left = end.saturating_duration_since(now).as_secs_f64();
        let [owed, reserved] = [own, later].map(|it| it.seconds(rounds) * pace);
        let part = |own: f64, later: f64| own / (own + later).max(f64::MIN_POSITIVE);
        let spare = (left - owed - reserved).max(0.0);
        let refinement =
            (left - spare) * part(owed, reserved) + spare * part(own.cells, later.cells);
        let after = |seconds: f64| now + Duration::from_secs_f64(seconds);
        Self {
            intervals: after(refinement.max(left - reserved)),
            refinement: after(refinement),
        }
    }

    /// For the first of so many `waves`, which share what is left equally.
    pub fn first_of(self, waves: usize) -> Self {
        let now = Instant::now();
        let part = |end: Instant| now + end.saturating_duration_since(now) / waves as u32;
        Self {
            intervals: part(self.intervals),
            refinement: part(self.refinement),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds for intervals and for refinement of a wave whose rounds take 16 times the next's.
    fn share(budget: u64) -> [u64; 2] {
        let costs = [16.0, 1.0].map(|round_seconds| {
            let mut cost = Cost::default();
            cost.add_race(4, round_seconds);
            cost
        });
        let now = Instant::now();
        let it = Deadlines::share(now, now + Duration::from_secs(budget), costs, 5.0, 2.0);
        [it.intervals, it.refinement].map(|end| (end - now).as_secs_f64().round() as u64)
    }

    #[test]
    fn spare_time_buys_more_rounds_where_they_are_cheap() {
        // The waves are owed 160 and 10 seconds, and split the other 100 evenly.
        assert_eq!(share(270), [260, 210]);
    }

    #[test]
    fn without_spare_time_every_wave_gets_as_many_rounds() {
        assert_eq!(share(170), [160, 160]);
        assert_eq!(share(85), [80, 80]);
        assert_eq!(share(0), [0, 0]);
    }
}
