//! Splitting a round into bursts: samples whose workers are all alive at once.

use std::collections::{BTreeSet, HashSet};

use rand::seq::SliceRandom;

use super::Attempt;
use super::workspace::Workspace;
use crate::measure::scheduler::Round;
use crate::model::Cache;

/// More processes than this at once would run into the user's limits.
const MOST_PROCESSES: usize = 48;

/// The turns of `round` by their index, in bursts that fit in `memory`, each with the baselines of
/// its cells. Only warm samples share one.
pub(super) fn split(
    round: &Round,
    attempts: &[Attempt],
    workspace: &Workspace,
    memory: u64,
) -> Vec<Vec<usize>> {
    let (task, turns) = (round.race.task, &round.turns);
    let fits = |burst: &[usize]| {
        let unknown = 2 * workspace.dataset.copy_bytes(task);
        let private = (burst.iter()).map(|&turn| attempts[turn].allocation.unwrap_or(unknown));
        let files = BTreeSet::from_iter(burst.iter().map(|&turn| attempts[turn].cell.file));
        let cached = files.iter().filter_map(|file| workspace.files.get(file));
        let cached = cached.map(|file| file.listing.bytes());
        task.cache == Some(Cache::Warm)
            && burst.len() * task.processes <= MOST_PROCESSES
            && private.chain(cached).sum::<u64>() <= memory
    };
    let baseline =
        |turn: usize| (turns.iter()).position(|it| Some(it.cell) == turns[turn].baseline);
    let baselines = HashSet::<usize>::from_iter((0..turns.len()).filter_map(baseline));
    let (last, first) = (0..turns.len()).partition::<Vec<_>, _>(|it| baselines.contains(it));

    let (mut bursts, mut placed) = (Vec::<Vec<usize>>::new(), HashSet::new());
    for turn in first.into_iter().chain(last) {
        if placed.contains(&turn) {
            continue;
        }
        let joined = |burst: &[usize]| {
            let partner = baseline(turn).filter(|it| !burst.contains(it));
            let burst = Vec::from_iter(burst.iter().copied().chain([turn]).chain(partner));
            fits(&burst).then_some(burst)
        };
        match bursts.last().and_then(|burst| joined(burst)) {
            Some(burst) => *bursts.last_mut().expect("there is a last burst") = burst,
            None => bursts.push(joined(&[]).unwrap_or_else(|| vec![turn])),
        }
        placed.extend(bursts.last().into_iter().flatten().copied());
    }
    // Samples that are taken one at a time keep the round's random order.
    if bursts.iter().all(|burst| burst.len() == 1) {
        return (0..turns.len()).map(|turn| vec![turn]).collect();
    }
    let mut rng = round.rng.clone();
    bursts.iter_mut().for_each(|burst| burst.shuffle(&mut rng));
    bursts
}
