//! Each loader's times from release to release, and where they stepped.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::cells::{Cell, cells};
use super::metric::Timer;
use super::select::{beats_raw, contenders, is_ceiling, writes};
use super::{Run, Spread, release, rule_of};
use crate::model::{CellKey, ContenderKey, DatasetKey, Role, Row, Subject, Task};

pub struct History<'a> {
    /// Every run, oldest release first, and once for each release that raced in it.
    pub releases: Vec<Release<'a>>,
    pub tracks: Vec<Track<'a>>,
}

/// One release, as one run measured it.
pub struct Release<'a> {
    pub folder: &'a str,
    pub run: &'a Run,
    pub subject: Subject,
}

/// One task on one dataset, in the releases that were measured on it.
pub struct Track<'a> {
    pub dataset: &'a DatasetKey,
    pub task: Task,
    pub timer: Timer,
    /// Indexes into [`History::releases`].
    pub releases: Vec<usize>,
    /// The loaders that were measured more than once, the subject's first and then those that stepped.
    pub lines: Vec<Line<'a>>,
}

pub struct Line<'a> {
    /// The subject's name, for a loader whose releases raced under several.
    pub name: Option<String>,
    /// One for each of the track's releases.
    pub points: Vec<Option<Point<'a>>>,
}

#[derive(Clone, Copy)]
pub struct Point<'a> {
    pub row: &'a Row,
    pub seconds: Option<Spread>,
    /// Its speed as a share of the ceiling's in the same run.
    pub of_raw: Option<Spread>,
    pub step: Option<Step>,
}

/// A change from the point before.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    /// The new time over the old.
    pub ratio: f64,
    /// Whether the two raced in the same rounds. Otherwise the machine may be the cause.
    pub is_verdict: bool,
}

/// Tells one line from another. It starts with whether the loader is another than the subject.
type LoaderKey = (bool, ContenderKey);

/// The history of `runs`, which are named and in the order of their releases. It has no track
/// unless two releases share a race.
pub fn history(runs: &[(String, Run)]) -> Option<History<'_>> {
    let releases = Vec::from_iter(runs.iter().flat_map(|(name, run)| releases_in(name, run)));
    let mut found: BTreeMap<_, BTreeMap<LoaderKey, BTreeMap<usize, Point>>> = BTreeMap::new();
    for (index, release) in releases.iter().enumerate() {
        let rows = contenders(&release.run.rows);
        let reads = rows.iter().map(|&row| (row, Timer::Read));
        let saves = writes(&rows).into_iter().map(|row| (row, Timer::Durable));
        for (row, timer) in reads.chain(saves) {
            if let Some(loader) = release.loader(row) {
                let task = timer.operation().key(row).task;
                let race = (&release.subject.name, &row.dataset, task.is_write(), task);
                let line = found.entry(race).or_default().entry(loader).or_default();
                line.insert(index, release.point(row, timer));
            }
        }
    }
    let tracks = found
        .into_iter()
        .filter_map(|((_, dataset, _, task), lines)| track(dataset, task, lines, &releases));
    let tracks = most_telling(tracks.collect());
    (!releases.is_empty()).then_some(History { releases, tracks })
}

fn releases_in<'a>(folder: &'a str, run: &'a Run) -> Vec<Release<'a>> {
    let subjects = match &run.info {
        Some(info) if info.subjects.len() > 1 => info.subjects.clone(),
        _ => vec![release::subject(folder, run)],
    };
    let release = |subject| Release {
        folder,
        run,
        subject,
    };
    subjects.into_iter().map(release).collect()
}

impl<'a> Release<'a> {
    fn siblings(&self) -> &'a [Subject] {
        self.run.info.as_ref().map_or(&[], |it| &it.subjects)
    }

    /// The line that `row` belongs to, if it is a point of this release.
    fn loader(&self, row: &Row) -> Option<LoaderKey> {
        let mut key = row.contender.clone();
        let own = self
            .subject
            .contenders
            .iter()
            .position(|it| *it == key.name);
        // Beside several releases, the other contenders were measured once for all of them.
        if is_ceiling(row) || own.is_none() && self.siblings().len() > 1 {
            return None;
        }
        match own {
            Some(0) => key.name.clone_from(&self.subject.name),
            Some(index) => key.name = format!("{} {}", self.subject.name, index + 1),
            None => {}
        }
        Some((own.is_none(), key))
    }

    fn point(&self, row: &'a Row, timer: Timer) -> Point<'a> {
        let it = timer.operation().standing(row);
        let of_raw = it.of_raw.map(|share| {
            Spread::interval(share, it.of_raw_low, it.of_raw_high).unwrap_or(Spread::exact(share))
        });
        Point {
            row,
            seconds: timer.seconds(row).filter(|_| !beats_raw(&row.profile, it)),
            of_raw: of_raw.filter(|_| !beats_raw(&row.profile, it)),
            step: None,
        }
    }
}

fn track<'a>(
    dataset: &'a DatasetKey,
    task: Task,
    mut lines: BTreeMap<LoaderKey, BTreeMap<usize, Point<'a>>>,
    all: &[Release<'a>],
) -> Option<Track<'a>> {
    let timer = if task.is_write() {
        Timer::Durable
    } else {
        Timer::Read
    };
    lines.retain(|_, points| points.values().filter(|it| it.seconds.is_some()).count() > 1);
    let releases = BTreeSet::from_iter(lines.values().flat_map(BTreeMap::keys).copied());
    let line = |((is_other, key), mut points): (LoaderKey, BTreeMap<usize, Point<'a>>)| {
        let mut before: Option<(&Release, Point)> = None;
        for (&index, point) in points.iter_mut().filter(|it| it.1.seconds.is_some()) {
            let now = (&all[index], *point);
            point.step = before.replace(now).and_then(|old| step(old, now, timer));
        }
        Line {
            name: (!is_other).then(|| key.label()),
            points: releases.iter().map(|it| points.get(it).copied()).collect(),
        }
    };
    let mut lines = Vec::from_iter(lines.into_iter().map(line));
    lines.sort_by_key(|line| {
        let points = || line.points.iter().flatten();
        let is_steady = points().all(|it| it.step.is_none());
        let is_other = line.name.is_none() && points().all(|it| it.row.profile.role != Role::Ours);
        let listed = points().next().map(|it| it.row.contender.listing_order().0);
        let length = Reverse(points().count());
        (line.name.is_none(), is_other, is_steady, length, listed)
    });
    (!lines.is_empty()).then(|| Track {
        dataset,
        task,
        timer,
        releases: releases.into_iter().collect(),
        lines,
    })
}

fn step(old: (&Release, Point), new: (&Release, Point), timer: Timer) -> Option<Step> {
    let (run, operation) = (new.0.run, timer.operation());
    let rule = rule_of(run.info.as_ref());
    if [old.1, new.1]
        .iter()
        .any(|it| operation.is_distrusted(it.row))
    {
        return None;
    }
    if std::ptr::eq(old.0.run, run) {
        let cells: BTreeMap<&CellKey, Cell> = cells(&run.samples);
        let times = |point: Point| Some(&cells.get(&operation.key(point.row))?.times);
        let change = rule.compare(times(old.1)?, times(new.1)?)?;
        return (change.is_faster() || change.is_slower()).then_some(Step {
            ratio: change.speedup,
            is_verdict: true,
        });
    }
    let apart = |old: Spread, new: Spread| {
        let gap = 1.0 + rule.tolerance;
        (new.low > old.high * gap || old.low > new.high * gap).then(|| new.median / old.median)
    };
    let by_time = apart(old.1.seconds?, new.1.seconds?);
    let is_one_machine = old.1.row.machine == new.1.row.machine;
    // What the ceiling did too is the machine's doing, and what it did alone is not the loader's.
    let ratio = match old.1.of_raw.zip(new.1.of_raw) {
        Some((old, new)) if is_one_machine => match (by_time?, apart(new, old)?) {
            (time @ 1.0.., share @ 1.0..) => Some(time.min(share)),
            (time @ ..1.0, share @ ..1.0) => Some(time.max(share)),
            _ => None,
        },
        Some((old, new)) => apart(new, old),
        None => by_time.filter(|_| is_one_machine),
    };
    Some(Step {
        ratio: ratio?,
        is_verdict: false,
    })
}

/// The tracks of the datasets with the longest history, and of as many more as it takes to show
/// every release that shares a race with another.
fn most_telling(tracks: Vec<Track>) -> Vec<Track> {
    let mut datasets: BTreeMap<&DatasetKey, Vec<Track>> = BTreeMap::new();
    for track in tracks {
        datasets.entry(track.dataset).or_default().push(track);
    }
    let releases = |tracks: &[Track]| {
        BTreeSet::from_iter(tracks.iter().flat_map(|it| it.releases.iter().copied()))
    };
    let mut datasets = Vec::from_iter(datasets.into_values());
    datasets.sort_by_key(|it| Reverse((releases(it).len(), it[0].dataset.distribution.realism())));
    let longest = datasets.first().map_or(0, |it| releases(it).len());
    let mut shown = BTreeSet::new();
    datasets.retain(|tracks| {
        let own = releases(tracks);
        let is_needed = own.len() == longest || !own.is_subset(&shown);
        shown.extend(own);
        is_needed
    });
    datasets.into_iter().flatten().collect()
}
