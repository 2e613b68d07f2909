//! The rows of a run as races, and what each race has found.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::select::beats_raw;
use crate::model::{CellKey, DatasetKey, Mode, Role, Row, Scenario, Standing, Task, Verdict};

/// The cells that are compared with each other, from the quickest to the slowest, and then those
/// without a time.
#[derive(Debug)]
pub struct Race<'a> {
    pub dataset: &'a DatasetKey,
    pub task: Task,
    /// What its cells delivered, unless it is a write or either kind is a fair answer.
    pub class: Option<Mode>,
    pub entries: Vec<Entry<'a>>,
}

/// A row's read, or its durable write.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    pub row: &'a Row,
    pub standing: &'a Standing,
    pub seconds: Option<f64>,
    pub runs: Option<u64>,
}

#[derive(Debug)]
pub enum Finding<'a> {
    /// Fewer than two contenders that one could choose have a time.
    NoContest,
    /// No comparison has an interval.
    TooFewRounds,
    /// Nobody was shown to be faster than these. With only one of them, that is the winner.
    Leaders(Vec<Entry<'a>>, Option<Lead<'a>>),
}

/// By how much the first leader beat another: the baseline, or if it is that itself, the next.
#[derive(Debug)]
pub struct Lead<'a> {
    pub over: &'a Row,
    pub speedup: f64,
    pub low: f64,
    pub high: f64,
}

/// By dataset, with its writes first.
pub fn races(rows: &[Row]) -> Vec<Race<'_>> {
    let mut races: BTreeMap<_, Vec<Entry>> = BTreeMap::new();
    let mut written = BTreeSet::new();
    for row in rows {
        let mut enter = |task: Task, standing, seconds, runs| {
            let race = races.entry((&row.dataset, task, task.class(row.mode)));
            race.or_default().push(Entry {
                row,
                standing,
                seconds,
                runs,
            });
        };
        enter(row.task, &row.standing, row.read_seconds, row.runs);
        if row.durable_seconds.is_some() && written.insert(row.key().write()) {
            enter(
                row.task.write(),
                &row.write_standing,
                row.durable_seconds,
                row.write_runs,
            );
        }
    }
    let time = |entry: &Entry| entry.seconds.unwrap_or(f64::INFINITY);
    for entries in races.values_mut() {
        entries.sort_by(|a, b| time(a).total_cmp(&time(b)));
    }
    let race = |((dataset, task, class), entries)| Race {
        dataset,
        task,
        class,
        entries,
    };
    races.into_iter().map(race).collect()
}

/// The few races that sum a run up: those of its most telling dataset, whole loads first.
pub fn headline<'a>(races: &'a [Race<'a>], most: usize) -> Vec<&'a Race<'a>> {
    let contests = races
        .iter()
        .filter(|it| !matches!(it.finding(), Finding::NoContest));
    let weight = |race: &&Race| {
        (
            race.has_intervals() && race.task.scenario == Some(Scenario::FullLoad),
            race.dataset.distribution.realism(),
            // Against plain rivals alone, our lead would look larger than it is.
            (race.entries.iter()).any(|it| it.row.profile.role == Role::Tuned),
            race.dataset.size_mb.or(race.dataset.elements),
            Reverse(race.dataset.distribution),
        )
    };
    let dataset = contests.clone().max_by_key(weight).map(|race| race.dataset);
    let mut chosen = Vec::from_iter(contests.filter(|race| Some(race.dataset) == dataset));
    chosen.sort_by_key(|race| {
        (
            race.task.scenario.unwrap_or(Scenario::FullLoad),
            race.task.is_write(),
            race.task.processes,
        )
    });
    chosen.truncate(most);
    chosen
}

impl<'a> Race<'a> {
    /// The cell that `row` is in this race. A row stands for both a write and a read.
    pub fn key(&self, row: &Row) -> CellKey {
        CellKey {
            task: self.task,
            ..row.key()
        }
    }

    /// Whether its control came out faster or slower than its twin.
    pub fn is_distrusted(&self) -> bool {
        self.entries
            .iter()
            .any(|entry| entry.standing.trusted == Some(false))
    }

    pub fn has_intervals(&self) -> bool {
        self.entries
            .iter()
            .any(|entry| entry.standing.speedup_low.is_some())
    }

    /// The entries with a time that someone could choose.
    pub fn ranked(&self) -> Vec<Entry<'a>> {
        let counts = |it: &Entry| {
            let profile = &it.row.profile;
            it.seconds.is_some() && profile.is_ranked() && !beats_raw(profile, it.standing)
        };
        self.entries.iter().copied().filter(counts).collect()
    }

    pub fn finding(&self) -> Finding<'a> {
        let ranked = self.ranked();
        if ranked.len() < 2 {
            return Finding::NoContest;
        }
        let leaders = Vec::from_iter(
            ranked
                .iter()
                .filter(|it| it.standing.rank == Some(1))
                .copied(),
        );
        let Some(first) = leaders.first().filter(|_| self.has_intervals()) else {
            return Finding::TooFewRounds;
        };
        let is_baseline = |it: &Entry| it.standing.is_baseline();
        let ratios = |it: &Entry| {
            Some((
                it.standing.speedup?,
                it.standing.speedup_low?,
                it.standing.speedup_high?,
            ))
        };
        let over_baseline = || {
            let over = self.entries.iter().find(|it| is_baseline(it))?.row;
            let (speedup, low, high) =
                ratios(first).filter(|_| first.standing.verdict == Some(Verdict::Faster))?;
            Some(Lead {
                over,
                speedup,
                low,
                high,
            })
        };
        let over_next = || {
            let next = ranked
                .iter()
                .find(|it| it.standing.verdict == Some(Verdict::Slower))?;
            let (speedup, high, low) = ratios(next)?;
            let [speedup, low, high] = [speedup, low, high].map(f64::recip);
            Some(Lead {
                over: next.row,
                speedup,
                low,
                high,
            })
        };
        let lead = if is_baseline(first) {
            over_next()
        } else {
            over_baseline()
        };
        Finding::Leaders(leaders, lead)
    }
}
