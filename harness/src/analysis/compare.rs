//! Pairing the cells of two stored runs. It gives ratios and no verdicts: samples that were taken
//! at different times cannot tell a change from noise.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::Run;
use super::metric::{Operation, Timer};
use super::select::{contenders, is_ceiling, is_view, writes};
use crate::model::{CellKey, DatasetKey, Row, Task};

pub struct Changes<'a> {
    /// By dataset, with its writes first.
    pub races: Vec<PairedRace<'a>>,
    pub only_old: Vec<CellKey>,
    pub only_new: Vec<CellKey>,
}

/// The cells that both runs have of one dataset and task.
pub struct PairedRace<'a> {
    pub dataset: DatasetKey,
    pub task: Task,
    pub timer: Timer,
    pub pairs: Vec<Pair<'a>>,
}

#[derive(Clone, Copy)]
pub struct Pair<'a> {
    pub old: &'a Row,
    pub new: &'a Row,
    /// The new median over the old.
    pub ratio: Option<f64>,
    /// That ratio over the ceiling's.
    pub relative: Option<f64>,
    pub difference: Option<Difference>,
}

/// Why a cell is no longer the same job.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Difference {
    /// It ended worse than before.
    Status,
    /// One side gave views, and the other owned its tensors.
    Mode,
    /// As with another `--reads`, or another model of the same name.
    Amount,
}

type Matches<'a> = BTreeMap<CellKey, [&'a Row; 2]>;

pub fn changes<'a>(old: &'a Run, new: &'a Run) -> Changes<'a> {
    let [old, new] = [old, new].map(|run| contenders(&run.rows));
    let reads = matches(&old, &new, Operation::Read);
    let written = matches(&writes(&old), &writes(&new), Operation::Write);
    let mut races = paired_races(&written, Timer::Write);
    races.extend(paired_races(&written, Timer::Durable));
    races.extend(paired_races(&reads, Timer::Read));
    races.sort_by(|a, b| a.dataset.cmp(&b.dataset));
    let unmatched = |rows: &[&Row], side: usize| {
        let matched: HashSet<CellKey> = reads.values().map(|pair| pair[side].key()).collect();
        let keys = rows.iter().map(|row| row.key());
        keys.filter(|key| !matched.contains(key)).collect()
    };
    Changes {
        only_old: unmatched(&old, 0),
        only_new: unmatched(&new, 1),
        races,
    }
}

impl Changes<'_> {
    /// Keeps the cells that are `wanted`. With a `share`, it keeps only those that changed by more
    /// than that, or that are no longer the same job.
    pub fn retain(&mut self, wanted: impl Fn(&CellKey) -> bool, share: Option<f64>) {
        for race in &mut self.races {
            race.pairs.retain(|pair| {
                let exceeds = |share| {
                    pair.ratio
                        .is_some_and(|it| it.max(it.recip()) > 1.0 + share)
                };
                let key = CellKey {
                    dataset: race.dataset.clone(),
                    task: race.task,
                    contender: pair.new.contender.clone(),
                };
                wanted(&key) && (share.is_none_or(exceeds) || pair.difference.is_some())
            });
        }
        self.races.retain(|race| !race.pairs.is_empty());
        self.only_old.retain(&wanted);
        self.only_new.retain(&wanted);
    }
}

/// Upstream's rows leave the cache state and the dtype open, and then match any.
fn matches<'a>(old: &[&'a Row], new: &[&'a Row], operation: Operation) -> Matches<'a> {
    let open = |mut key: CellKey| {
        (key.task.cache, key.dataset.dtype) = (None, String::new());
        key
    };
    let mut candidates: HashMap<CellKey, Vec<&Row>> = HashMap::new();
    for &row in new {
        candidates
            .entry(open(operation.key(row)))
            .or_default()
            .push(row);
    }
    let mut found = Matches::new();
    for &old in old {
        let key = operation.key(old);
        for &new in candidates.get(&open(key.clone())).into_iter().flatten() {
            found.extend(common_key(key.clone(), operation.key(new)).map(|key| (key, [old, new])));
        }
    }
    found
}

fn common_key(mut old: CellKey, mut new: CellKey) -> Option<CellKey> {
    old.task.cache = old.task.cache.or(new.task.cache);
    new.task.cache = new.task.cache.or(old.task.cache);
    if old.dataset.dtype.is_empty() {
        old.dataset.dtype.clone_from(&new.dataset.dtype);
    } else if new.dataset.dtype.is_empty() {
        new.dataset.dtype.clone_from(&old.dataset.dtype);
    }
    (old == new).then_some(new)
}

fn paired_races<'a>(matches: &Matches<'a>, timer: Timer) -> Vec<PairedRace<'a>> {
    let mut races: BTreeMap<_, Vec<Pair>> = BTreeMap::new();
    for (key, &rows) in matches {
        // Of a write without a time, the reads of the same cell already say what went wrong.
        if timer == Timer::Read || rows.iter().all(|row| timer.range(row).is_some()) {
            let race = races.entry((&key.dataset, key.task));
            race.or_default().push(pair(rows, timer));
        }
    }
    let race = |((dataset, task), mut pairs): ((&DatasetKey, Task), Vec<Pair<'a>>)| {
        let ceiling = pairs.iter().find(|pair| is_ceiling(pair.new));
        let drift = ceiling.and_then(|pair| pair.ratio);
        for pair in pairs.iter_mut().filter(|pair| !is_ceiling(pair.new)) {
            pair.relative = pair.ratio.zip(drift).map(|(ratio, drift)| ratio / drift);
        }
        PairedRace {
            dataset: dataset.clone(),
            task,
            timer,
            pairs,
        }
    };
    races.into_iter().map(race).collect()
}

fn pair([old, new]: [&Row; 2], timer: Timer) -> Pair<'_> {
    let is_read = timer == Timer::Read;
    let amount = |row: &Row| row.selected_gb.filter(|_| is_read).or(row.data_size_gb);
    let amounts = amount(old).zip(amount(new));
    let modes_differ = is_read && is_view(old) != is_view(new);
    let difference = if old.status < new.status {
        Some(Difference::Status)
    } else if old.status == new.status && modes_differ {
        Some(Difference::Mode)
    } else {
        let differ = amounts.is_some_and(|(old, new)| (new / old - 1.0).abs() > 0.01);
        differ.then_some(Difference::Amount)
    };
    let times = timer.range(old).zip(timer.range(new));
    Pair {
        old,
        new,
        ratio: (times.filter(|_| !modes_differ)).map(|(old, new)| new.median / old.median),
        relative: None,
        difference,
    }
}
