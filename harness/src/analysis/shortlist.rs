//! The few contenders that a headline shows, and the ranks that it may show.

use std::collections::{BTreeSet, HashMap};

use super::metric::Metric;
use super::select::{by_state, filter, is_ceiling};
use super::{Finding, Race};
use crate::model::{CellKey, ContenderKey, Role, Row};
use crate::stats::Rule;

/// The rows of about `most` contenders among `rows`, which are reads of one dataset.
///
/// The ceiling, the baseline and our plain loader always stay. The best rivals of each state fill
/// the other places, so our many variants cannot crowd them out.
pub fn shortlist<'a>(rows: &[&'a Row], most: usize) -> Vec<&'a Row> {
    let contenders = BTreeSet::from_iter(rows.iter().map(|row| &row.contender));
    let baselines = BTreeSet::from_iter(rows.iter().map(|row| &row.standing.baseline));
    // Where each contender has a baseline of its own, as in a gate, no pair matters less.
    if contenders.len() <= most + 2 || baselines.len() > most / 2 {
        return rows.to_vec();
    }
    let baselines = filter(rows, |row| baselines.contains(&row.contender.label()));
    let ours = filter(rows, |row| row.profile.role == Role::Ours);
    let on_baselines_file = filter(&ours, |row| {
        baselines
            .iter()
            .any(|it| it.profile.file == row.profile.file)
    });
    let plainest =
        |rows: Vec<&'a Row>| (rows.into_iter()).min_by_key(|&row| row.contender.listing_order());
    let fixed = [filter(rows, is_ceiling), baselines].concat().into_iter();
    let fixed = fixed
        .chain(plainest(ours))
        .chain(plainest(on_baselines_file));
    let mut kept: BTreeSet<&ContenderKey> = fixed.map(|row| &row.contender).collect();

    let rivals = filter(rows, |row| {
        matches!(row.profile.role, Role::Rival | Role::Tuned)
    });
    let places = |rows: &[&'a Row]| {
        let states = by_state(rows).into_iter();
        let sorted = states.map(|(_, rows)| Metric::READ_TIME.sorted(&rows));
        let mut places = Vec::from_iter(sorted.flat_map(|rows| rows.into_iter().enumerate()));
        places.sort_by_key(|&(place, _)| place);
        places
    };
    for (place, row) in places(&rivals) {
        if place == 0 || kept.len() < most {
            kept.insert(&row.contender);
        }
    }
    for (_, row) in places(rows) {
        if kept.len() < most {
            kept.insert(&row.contender);
        }
    }
    filter(rows, |row| kept.contains(&row.contender))
}

/// The ranks that verdicts support. A cell with too few rounds has rank 1 only for lack of them,
/// and the ranks of a race that cannot be trusted mean nothing.
pub fn supported_ranks(races: &[Race], rule: Rule) -> HashMap<CellKey, u64> {
    let least = rule.least_rounds() as u64;
    let mut ranks = HashMap::new();
    for race in races {
        if race.is_distrusted() || !matches!(race.finding(), Finding::Leaders(..)) {
            continue;
        }
        for entry in race.entries.iter().filter(|it| it.runs >= Some(least)) {
            let key = race.key(entry.row);
            ranks.extend(entry.standing.rank.map(|rank| (key, rank)));
        }
    }
    ranks
}
