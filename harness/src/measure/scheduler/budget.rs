//! Each wave's share of the budget, and how the estimates compare with the clock.

use std::time::{Duration, Instant};

use crate::plan::DatasetPlan;

/// The estimates count as this many seconds of experience, so that the pace starts steady.
const PRIOR_SECONDS: f64 = 2.0;

/// Work is counted in estimated seconds, and the pace turns those into real ones.
#[derive(Debug, Default)]
pub(super) struct Pace {
    /// The work that is done, and what it took.
    estimated: f64,
    taken: f64,
    /// The work that is left whatever the budget: in this wave, and after it.
    pub owed: f64,
    pub owed_later: f64,
}

impl Pace {
    /// Notes that work which was `estimated` at so many seconds is done.
    pub fn learn(&mut self, estimated: f64, taken: f64) {
        self.estimated += estimated;
        self.taken += taken;
        self.owed = (self.owed - estimated).max(0.0);
    }

    /// Real seconds for each estimated one.
    pub fn ratio(&self) -> f64 {
        (self.taken + PRIOR_SECONDS) / (self.estimated + PRIOR_SECONDS)
    }

    pub fn seconds_owed(&self) -> f64 {
        (self.owed + self.owed_later) * self.ratio()
    }
}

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

/// The time of a wave that starts `now` and costs `own`, with `later` ones to come before the `end`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Share {
    pub now: Instant,
    pub end: Instant,
    pub own: Cost,
    pub later: Cost,
    /// The rounds that every race takes whatever the time, and those that give its first intervals.
    pub rounds: [f64; 2],
    /// For a dataset that takes several waves: when this one starts, and how many are left.
    pub part: Option<(Instant, usize)>,
}

impl Share {
    /// At a `pace` of so many real seconds for an estimated one. Where time is short, the waves
    /// get their first intervals in order, since equal shares would give none of them a verdict.
    pub fn deadlines(self, pace: f64) -> Deadlines {
        let left = self.end.saturating_duration_since(self.now).as_secs_f64();
        let [least, reserved] = self.rounds.map(|it| self.later.seconds(it) * pace);
        let free = (left - reserved).max(0.0);
        let spare = (free - self.own.seconds(self.rounds[1]) * pace).max(0.0);
        let passed_on = spare * self.later.cells / (self.own.cells + self.later.cells).max(1.0);
        // Of several waves, each gets an equal part of what is left.
        let (start, waves) = self.part.unwrap_or((self.now, 1));
        let after = |seconds: f64| {
            let end = self.now + Duration::from_secs_f64(seconds.max(0.0));
            start + end.saturating_duration_since(start) / waves as u32
        };
        Deadlines {
            intervals: after(left - least),
            refinement: after(free - passed_on),
        }
    }

    /// For the first of so many `waves`, which starts `now`.
    pub fn first_of(self, waves: usize, now: Instant) -> Self {
        let part = Some((now, waves));
        Self { part, ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A wave whose rounds take 16 times the next's.
    fn share(budget: u64) -> Share {
        let [own, later] = [16.0, 1.0].map(|round_seconds| {
            let mut cost = Cost::default();
            cost.add_race(4, round_seconds);
            cost
        });
        let now = Instant::now();
        Share {
            now,
            end: now + Duration::from_secs(budget),
            own,
            later,
            rounds: [2.0, 5.0],
            part: None,
        }
    }

    /// The seconds for intervals and for refinement.
    fn seconds(share: Share, pace: f64) -> [u64; 2] {
        let it = share.deadlines(pace);
        [it.intervals, it.refinement].map(|end| (end - share.now).as_secs_f64().round() as u64)
    }

    #[test]
    fn the_pace_follows_what_the_first_rounds_took() {
        let mut pace = Pace::default();
        assert_eq!(pace.ratio(), 1.0);
        pace.learn(8.0, 28.0);
        assert_eq!(pace.ratio(), 3.0);
    }

    #[test]
    fn spare_time_buys_more_rounds_where_they_are_cheap() {
        // The waves are owed 160 and 10 seconds, and split the other 100 evenly.
        assert_eq!(seconds(share(270), 2.0), [266, 210]);
    }

    #[test]
    fn short_time_goes_to_the_first_intervals_of_the_earlier_wave() {
        // The later wave keeps the 4 seconds that it must take, and no refinement uses its 10.
        assert_eq!(seconds(share(170), 2.0), [166, 160]);
        assert_eq!(seconds(share(164), 2.0), [160, 154]);
        assert_eq!(seconds(share(8), 2.0), [4, 0]);
        assert_eq!(seconds(share(0), 2.0), [0, 0]);
    }

    #[test]
    fn a_slower_pace_leaves_more_to_the_later_wave() {
        assert_eq!(seconds(share(270), 10.0), [250, 220]);
    }

    #[test]
    fn the_waves_of_one_dataset_split_what_is_left() {
        let whole = share(270);
        let part = Some((whole.now + Duration::from_secs(10), 2));
        assert_eq!(seconds(Share { part, ..whole }, 2.0), [138, 110]);
    }
}
