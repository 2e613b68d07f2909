//! Verdicts and ranks: where each cell stands in its race.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::cells::Cell;
use crate::model::{Cache, CellKey, Mode, Role, Sample, Standing, Verdict, choose_baseline};
use crate::stats::{Comparison, Rule};

/// The note of a row that is too quick to be true.
pub const BEATS_RAW: &str = "not ranked: it beat raw without reading fewer bytes, so either it \
    leaves work undone, such as touching every page, or raw is no ceiling on this machine";
/// Where the rounds allow no verdict, only a lead of this much over the ceiling is too much.
const LEAD_BEYOND_NOISE: f64 = 1.5;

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
    let is_ranked = |cell: usize| {
        facts[cell].1.is_ranked()
            && !ceiling.is_some_and(|it| beats_ceiling(cells[cell], cells[it], rule))
    };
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
            rank: is_ranked(cell).then_some(1),
            of_raw: of_raw.map(|it| it.0),
            of_raw_low: of_raw.and_then(|it| Some(it.1?.low)),
            of_raw_high: of_raw.and_then(|it| Some(it.1?.high)),
            trusted: None,
        }
    };
    let mut standings = Vec::from_iter((0..cells.len()).map(standing));

    let has_interval = |&cell: &usize| cells[cell].times.rounds() >= rule.least_rounds();
    let ranked = (0..cells.len()).filter(|&cell| standings[cell].rank.is_some());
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

/// Whether a read was quicker than the ceiling by more than the tolerance, with nothing to explain
/// that.
pub(super) fn beats_ceiling(cell: &Cell, ceiling: &Cell, rule: Rule) -> bool {
    let task = cell.last.cell.task;
    let is_ahead = rule.compare(&cell.times, &ceiling.times).is_some_and(|it| {
        let is_shown = it.is_faster() || it.interval.is_none() && it.speedup > LEAD_BEYOND_NOISE;
        is_shown && it.speedup > 1.0 + rule.tolerance
    });
    let has_fewer = |column: fn(&Sample) -> Option<u64>| {
        let bytes = cell.median(column).zip(ceiling.median(column));
        bytes.is_some_and(|(own, raw)| own * (1.0 + rule.margin) < raw)
    };
    // From a cold cache, a loader that leaves the disk alone has not loaded anything.
    let is_explained = match has_fewer(|it| it.disk_read_bytes) {
        true => matches!(task.cache, Some(Cache::Reload | Cache::Saved)),
        false => cell.mode() == Some(Mode::View) && ceiling.mode() != Some(Mode::View),
    };
    is_ahead && !task.is_write() && !is_explained && !has_fewer(|it| it.file_bytes)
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
