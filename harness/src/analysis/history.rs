//! The headline cells across runs. Each is a share of `raw` in its own run, which takes out much
//! of the difference between machines.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::metric::Timer;
use super::select::{Dataset, contenders, filter, group, is_ceiling, is_single_load, writes};
use super::{Run, Spread};
use crate::model::{Cache, ContenderKey, Row};

pub struct History<'a> {
    /// The named runs that have the dataset, oldest first.
    pub runs: Vec<&'a (String, Run)>,
    /// The dataset's loads in the first of them.
    pub loads: Vec<&'a Row>,
    pub tracks: Vec<Track<'a>>,
}

/// One task in every run.
pub struct Track<'a> {
    /// `None` for the durable write.
    pub cache: Option<Cache>,
    pub timer: Timer,
    /// The ceiling's time in each run.
    pub ceilings: Vec<Option<Spread>>,
    /// For each contender, its cell in each run.
    pub contenders: BTreeMap<&'a ContenderKey, Vec<Option<Share<'a>>>>,
}

#[derive(Clone, Copy)]
pub struct Share<'a> {
    pub row: &'a Row,
    /// Its speed as a share of the ceiling's, unless it has no time.
    pub of_raw: Option<Spread>,
}

/// The history of `runs`, which are named and oldest first. There is none unless a run loaded a
/// dataset with `raw` and another contender.
pub fn history(runs: &[(String, Run)]) -> Option<History<'_>> {
    let loads = Vec::from_iter(runs.iter().map(|(_, run)| comparable_loads(run)));
    let datasets = loads.iter().flat_map(BTreeMap::keys);
    let count = |dataset: &Dataset| loads.iter().filter(|run| run.contains_key(dataset)).count();
    // The dataset with the longest history; of equals, the headline family at its largest.
    let dataset = datasets.max_by_key(|&it| (count(it), Reverse(&it.family), it))?;
    let (runs, rows): (Vec<_>, Vec<&Vec<&Row>>) = (runs.iter().zip(&loads))
        .filter_map(|(run, loads)| Some((run, loads.get(dataset)?)))
        .unzip();
    let tracks = [Some(Cache::Cold), Some(Cache::Warm), None].map(|cache| track(&rows, cache));
    let tracks = tracks.into_iter().filter(|it| !it.contenders.is_empty());
    Some(History {
        runs,
        loads: rows[0].clone(),
        tracks: tracks.collect(),
    })
}

fn comparable_loads(run: &Run) -> BTreeMap<Dataset, Vec<&Row>> {
    let mut datasets = group(&filter(&contenders(&run.rows), is_single_load), Dataset::of);
    datasets.retain(|_, rows| {
        let measured = filter(rows, |row| Timer::Read.range(row).is_some());
        group(&measured, is_ceiling).len() == 2
    });
    datasets
}

fn track<'a>(runs: &[&Vec<&'a Row>], cache: Option<Cache>) -> Track<'a> {
    let timer = cache.map_or(Timer::Durable, |_| Timer::Read);
    let mut track = Track {
        cache,
        timer,
        ceilings: Vec::new(),
        contenders: BTreeMap::new(),
    };
    for (step, rows) in runs.iter().enumerate() {
        let rows = match cache {
            Some(_) => filter(rows, |row| row.task.cache == cache),
            None => writes(rows),
        };
        let ceiling = rows.iter().find(|row| is_ceiling(row));
        let ceiling = ceiling.and_then(|row| timer.seconds(row));
        track.ceilings.push(ceiling);
        let Some(ceiling) = ceiling else { continue };
        for row in filter(&rows, |row| !is_ceiling(row)) {
            let it = timer.operation().standing(row);
            let within_rounds = || Spread::interval(it.of_raw?, it.of_raw_low, it.of_raw_high);
            let of_medians = || Some(timer.range(row)?.map(|time| ceiling.median / time));
            let of_raw = within_rounds().or_else(of_medians);
            let shares = track.contenders.entry(&row.contender);
            shares.or_insert_with(|| vec![None; runs.len()])[step] = Some(Share { row, of_raw });
        }
    }
    track
}
