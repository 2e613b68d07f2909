//! Verdicts and ranks: where each cell stands in its race.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::cells::Cell;
use crate::model::{CellKey, Role, Standing, Verdict, choose_baseline};
use crate::stats::{Comparison, Rule};

pub(super) fn standings<'a>(
    cells: &BTreeMap<&'a CellKey, Cell>,
    rule: Rule,
) -> HashMap<&'a CellKey, Standing> {
    let mut races: BTreeMap<_, Vec<(&CellKey, &Cell)>> = BTreeMap::new();
    let timed = || cells.iter().filter(|(_, cell)| cell.times.rounds() > 0);
    // A write counts only beside a read that was verified.
    let reads = timed().filter(|(key, _)| !key.task.is_write());
    let verified = HashSet::<_>::from_iter(reads.map(|(key, _)| key.write()));
    for (&key, cell) in timed().filter(|(key, _)| verified.contains(&key.write())) {
        let race = (&key.dataset, key.task, key.task.class(cell.mode()));
        races.entry(race).or_default().push((key, cell));
    }
    let mut standings = HashMap::new();
    for ((_, task, class), mut race) in races {
        // A view among owned loads, or the other way round, has nobody to be compared with.
        if race.len() == 1 && class != task.class(None) {
            continue;
        }
        race.sort_by_key(|(key, _)| key.contender.listing_order());
        let (keys, cells): (Vec<_>, Vec<_>) = race.into_iter().unzip();
        standings.extend(keys.into_iter().zip(of_race(&cells, rule)));
    }
    standings
}

fn of_race(cells: &[&Cell], rule: Rule) -> Vec<Standing> {
    let facts = cells
        .iter()
        .map(|it| (&it.last.cell.contender, &it.last.profile));
    let facts = Vec::from_iter(facts);
    let compare = |cell: usize, other: usize| rule.compare(&cells[cell].times, &cells[other].times);
    let ceiling = facts
        .iter()
        .position(|(_, profile)| profile.role == Role::Ceiling);
    let mut baselines = HashMap::new();
    let standing = |cell: usize| {
        let wanted = &cells[cell].last.baseline;
        let baseline = *baselines
            .entry(wanted)
            .or_insert_with(|| choose_baseline(&facts, wanted));
        // A control is the twin of the planned baseline, and of no stand-in.
        let is_twin = |&it: &usize| facts[it].0.label() == *wanted;
        let baseline = baseline.filter(|it| facts[cell].1.role != Role::Control || is_twin(it));
        let against = |other: Option<usize>| match other? {
            other if other == cell => Some((1.0, None, None)),
            other => compare(cell, other).map(|it| (it.speedup, it.interval, Some(verdict(&it)))),
        };
        let (speedup, of_raw) = (against(baseline), against(ceiling));
        let has_rival = baseline.is_some_and(|it| it != cell);
        Standing {
            baseline: baseline.map_or(String::new(), |it| facts[it].0.label()),
            speedup: speedup.map(|it| it.0),
            speedup_low: speedup.and_then(|it| Some(it.1?.low)),
            speedup_high: speedup.and_then(|it| Some(it.1?.high)),
            verdict: speedup
                .and_then(|it| it.2)
                .or(has_rival.then_some(Verdict::Undecided)),
            rank: facts[cell].1.is_ranked().then_some(1),
            of_raw: of_raw.map(|it| it.0),
            of_raw_low: of_raw.and_then(|it| Some(it.1?.low)),
            of_raw_high: of_raw.and_then(|it| Some(it.1?.high)),
            trusted: None,
        }
    };
    let mut standings = Vec::from_iter((0..cells.len()).map(standing));

    let has_interval = |&cell: &usize| cells[cell].times.rounds() >= rule.least_rounds();
    let ranked = (0..cells.len()).filter(|&cell| facts[cell].1.is_ranked());
    let ranked = Vec::from_iter(ranked.filter(has_interval));
    for (place, &first) in ranked.iter().enumerate() {
        for &second in &ranked[place + 1..] {
            let direct = compare(first, second).filter(|it| it.interval.is_some());
            let ahead = |a: usize, b: usize| is_ahead(&standings[a], &standings[b], rule);
            let loser = match direct.as_ref().map(verdict) {
                Some(Verdict::Faster) => second,
                Some(Verdict::Slower) => first,
                None if ahead(first, second) => second,
                None if ahead(second, first) => first,
                _ => continue,
            };
            standings[loser].rank.iter_mut().for_each(|rank| *rank += 1);
        }
    }

    let control = facts
        .iter()
        .position(|(_, profile)| profile.role == Role::Control);
    let verdict = control.and_then(|control| standings[control].verdict);
    let trusted = verdict
        .filter(|&it| it != Verdict::Undecided)
        .map(|it| it == Verdict::Same);
    standings
        .iter_mut()
        .for_each(|standing| standing.trusted = trusted);
    standings
}

/// For cells that ran in different waves: whether their intervals against the baseline lie apart.
fn is_ahead(cell: &Standing, other: &Standing, rule: Rule) -> bool {
    let ends = cell.speedup_low.zip(other.speedup_high);
    cell.baseline == other.baseline
        && ends.is_some_and(|(low, high)| low > high * (1.0 + rule.margin))
}

pub(super) fn verdict(comparison: &Comparison) -> Verdict {
    match comparison {
        it if it.is_faster() => Verdict::Faster,
        it if it.is_slower() => Verdict::Slower,
        it if it.is_same() => Verdict::Same,
        _ => Verdict::Undecided,
    }
}
