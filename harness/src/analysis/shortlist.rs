//! The few contenders that a headline shows, and the ranks that it may show.

use std::collections::{BTreeSet, HashMap};

use super::metric::Metric;
use super::select::{by_state, filter, is_ceiling};
use super::{Entry, Finding, Race};
use crate::model::{CellKey, ContenderKey, Role, Row, Verdict};
use crate::stats::Rule;

/// The rows of about `most` contenders among `rows`, which are reads of one dataset.
///
/// The ceiling, the baseline, our plain loader and the `wanted` ones always stay. The best rivals
/// of each state fill the other places, so our many variants cannot crowd them out.
pub fn shortlist<'a>(rows: &[&'a Row], most: usize, wanted: impl Fn(&Row) -> bool) -> Vec<&'a Row> {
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
    let fixed = [filter(rows, is_ceiling), filter(rows, wanted), baselines]
        .concat()
        .into_iter();
    let fixed = fixed
        .chain(plainest(ours))
        .chain(plainest(on_baselines_file));
    let mut kept: BTreeSet<&ContenderKey> = fixed.map(|row| &row.contender).collect();

    let rivals = filter(rows, |row| {
        matches!(row.profile.role, Role::Rival | Role::Tuned)
    });
    let best_first = |rows: &[&'a Row]| {
        let states = by_state(rows).into_iter();
        let sorted = states.map(|(_, rows)| Metric::READ_TIME.sorted(&rows));
        let mut places = Vec::from_iter(sorted.flat_map(|rows| rows.into_iter().enumerate()));
        places.sort_by_key(|&(place, _)| place);
        places
    };
    // A title names the winner, who must then be there.
    let leaders = best_first(&filter(rows, |row| !is_ceiling(row))).into_iter();
    kept.extend(leaders.take(1).map(|(_, row)| &row.contender));
    for (place, row) in best_first(&rivals) {
        if place == 0 || kept.len() < most {
            kept.insert(&row.contender);
        }
    }
    for (_, row) in best_first(rows) {
        if kept.len() < most {
            kept.insert(&row.contender);
        }
    }
    filter(rows, |row| kept.contains(&row.contender))
}

/// The place of each cell in its race, from the lowest median on, so that places never run
/// backwards. A new one starts where every row from there on has a worse rank than the rows above.
///
/// A cell with too few rounds has none, and nor has any in a race that cannot be trusted.
pub fn places(races: &[Race], rule: Rule) -> HashMap<CellKey, u64> {
    let least = rule.least_rounds() as u64;
    let mut places = HashMap::new();
    for race in races {
        if race.is_distrusted() || !matches!(race.finding(), Finding::Leaders(..)) {
            continue;
        }
        let judged = race.entries.iter().filter(|it| it.runs >= Some(least));
        let ranked = Vec::from_iter(judged.filter(|it| it.standing.rank.is_some()));
        let mut first = 0;
        for (index, entry) in ranked.iter().enumerate() {
            let best = |rows: &[&Entry]| rows.iter().filter_map(|it| it.standing.rank).min();
            let above = &ranked[first..index];
            // A row that is called slower than another cannot share its place.
            let is_beaten = above.iter().any(|it| match (it.standing, entry.standing) {
                (other, own) if other.is_baseline() => own.verdict == Some(Verdict::Slower),
                (other, own) => own.is_baseline() && other.verdict == Some(Verdict::Faster),
            });
            if is_beaten || !above.is_empty() && best(above) < best(&ranked[index..]) {
                first = index;
            }
            places.insert(race.key(entry.row), first as u64 + 1);
        }
    }
    places
}
