//! Each loader's times across releases, as charts and as terminal tables.

use std::collections::{BTreeMap, BTreeSet};

use super::draw::{Chart, Lines, Panel, Series};
use super::names::Names;
use super::palette::{ACCENT, FASTER, PLAIN, SLOWER};
use super::provenance::{self, WHISKERS, caveats, distrust, legend, machine};
use super::sentences::{race_words, speed};
use crate::analysis::history::{History, Line, Point, Release, Step, Track, history};
use crate::analysis::select::excuse;
use crate::analysis::{Run, Spread};
use crate::model::{Row, Status};
use crate::text::{self, Table, paragraph};

/// A chart has so many loaders at most.
const LOADERS: usize = 8;
const UNCONFIRMED: &str = "A step with a question mark lies between two stored runs, which cannot \
    confirm it; ztbench history --revisions and ztbench regress can. Its size leaves out a \
    change that raw made too.";
const VERDICTS: &str = "A step is a verdict: the releases raced each other in the same rounds.";

/// The charts of a run in which several releases raced.
pub fn of_one_run(run: &Run) -> Vec<Chart> {
    if run.is_gate() || (run.info.as_ref()).is_none_or(|it| it.subjects.len() < 2) {
        return Vec::new();
    }
    let runs = [(String::new(), run.clone())];
    history(&runs).iter().flat_map(charts).collect()
}

pub fn charts(history: &History) -> Vec<Chart> {
    let mut uses: BTreeMap<String, usize> = BTreeMap::new();
    let chart = |track: &Track| {
        let mut name = track.task.cache.map_or("history-write".to_owned(), |it| {
            format!("history-load-{it}")
        });
        let count = uses.entry(name.clone()).or_default();
        *count += 1;
        if *count > 1 {
            name += &format!("-{count}");
        }
        let told = Told::new(history, track);
        let panels = vec![vec![told.panels()]];
        Chart {
            name,
            title: told.finding(),
            subtitle: match track.lines.len() {
                ..=LOADERS => format!("{}.", told.race()),
                all => format!(
                    "{}. Shown are {LOADERS} of {all} loaders; ztbench history prints all.",
                    told.race()
                ),
            },
            warnings: told.warnings(),
            key: legend(&panels, WHISKERS),
            rows: panels,
            in_columns: false,
            footer: told.footer(),
        }
    };
    history.tracks.iter().map(chart).collect()
}

/// What `ztbench history` prints.
pub fn tables(history: &History) -> String {
    let mut page = String::new();
    for (index, release) in history.releases.iter().enumerate() {
        let is_shown = history.tracks.iter().any(|it| it.releases.contains(&index));
        let remark = if is_shown {
            ""
        } else {
            "; it shares no race with another run"
        };
        let about = match release.run.rows.is_empty() {
            true => format!("no figures. {}", release.run.warnings.join(" ")),
            false => provenance::release(&release.subject),
        };
        page += &paragraph(&format!("{}: {about}{remark}", release.folder), "");
    }
    let mut legends = BTreeSet::new();
    for track in &history.tracks {
        let told = Told::new(history, track);
        page += &format!("\n{}", paragraph(&told.race(), ""));
        page += &told.table().to_string();
        if told.steps().next().is_some() {
            page += &paragraph(&format!("{}.", told.finding()), "");
        }
        page.extend(told.warnings().iter().map(|it| paragraph(it, "")));
        legends.extend(told.legends());
    }
    let closing = match history.tracks.is_empty() {
        true => "A history takes two runs of one race.",
        false => "Times are medians.",
    };
    let closing = Vec::from_iter([closing].into_iter().chain(legends)).join(" ");
    format!("{page}\n{}", paragraph(&closing, ""))
}

/// A track, with what its releases and its lines are called.
struct Told<'a> {
    track: &'a Track<'a>,
    releases: Vec<&'a Release<'a>>,
    labels: Vec<String>,
    names: Vec<String>,
}

impl<'a> Told<'a> {
    fn new(history: &'a History<'a>, track: &'a Track<'a>) -> Self {
        let releases = Vec::from_iter(track.releases.iter().map(|&it| &history.releases[it]));
        let label = |release: &&Release| {
            let version = &release.subject.version;
            let is_only = releases
                .iter()
                .filter(|it| it.subject.version == *version)
                .count()
                == 1;
            let has_siblings = releases
                .iter()
                .filter(|it| it.folder == release.folder)
                .count()
                > 1;
            match is_only && !version.is_empty() || has_siblings {
                true => version.clone(),
                false => release.folder.to_owned(),
            }
        };
        let latest = |line: &'a Line<'a>| line.points.iter().flatten().next_back().map(|it| it.row);
        let rows = Vec::from_iter(track.lines.iter().filter_map(latest));
        let names = Names::new(&rows, &[]);
        let name = |(line, row): (&Line, &&Row)| line.name.clone().unwrap_or_else(|| names.of(row));
        Self {
            track,
            labels: releases.iter().map(label).collect(),
            names: track.lines.iter().zip(&rows).map(name).collect(),
            releases,
        }
    }

    fn race(&self) -> String {
        let [data, task] = race_words(self.track.dataset, self.track.task);
        format!("{task}, on {data}")
    }

    /// Every step, with the indexes of its line and its release.
    fn steps(&self) -> impl Iterator<Item = (usize, usize, Step)> {
        self.track.lines.iter().enumerate().flat_map(|(line, it)| {
            let points = it.points.iter().enumerate();
            points.filter_map(move |(at, point)| Some((line, at, point.as_ref()?.step?)))
        })
    }

    /// The largest step of the subject, or else of any loader.
    fn finding(&self) -> String {
        let weight = |it: &(usize, usize, Step)| {
            (
                self.track.lines[it.0].name.is_some(),
                it.2.is_verdict,
                (it.2.ratio.ln().abs() * 1e6) as u64,
            )
        };
        let Some((line, at, step)) = self.steps().max_by_key(weight) else {
            let (first, last) = (&self.labels[0], &self.labels[self.labels.len() - 1]);
            return format!("No step was found from {first} to {last}");
        };
        let verb = if step.is_verdict {
            "became"
        } else {
            "seems to have become"
        };
        let others = match self.steps().count() {
            1 => String::new(),
            count => format!(", one of {count} steps"),
        };
        let (name, label) = (&self.names[line], &self.labels[at]);
        format!(
            "{name} {verb} {} at {label}{others}",
            speed(step.ratio.recip())
        )
    }

    /// The steps of `line`, and why it lacks a time.
    fn notes(&self, line: &Line) -> String {
        let note = |(point, label): (&Option<Point>, &String)| {
            Some(format!("{label}: {}", remark((*point)?)?))
        };
        Vec::from_iter(line.points.iter().zip(&self.labels).filter_map(note)).join("; ")
    }

    fn legends(&self) -> BTreeSet<&'static str> {
        let legend = |it: (_, _, Step)| {
            if it.2.is_verdict {
                VERDICTS
            } else {
                UNCONFIRMED
            }
        };
        self.steps().map(legend).collect()
    }

    fn warnings(&self) -> Vec<String> {
        let warning = |(at, label): (usize, &String)| {
            let points = self.track.lines.iter().filter_map(|it| it.points[at]);
            let rows = Vec::from_iter(points.map(|it| it.row));
            Some(format!(
                "{label}: {}",
                distrust(&rows, &[self.track.timer.operation()])?
            ))
        };
        self.labels.iter().enumerate().filter_map(warning).collect()
    }

    /// Each machine and caveat once, with the releases that it holds for.
    fn footer(&self) -> Vec<String> {
        let mut facts: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for (release, label) in self.releases.iter().zip(&self.labels) {
            let machines = release.run.info.iter().flat_map(|it| &it.machines);
            for fact in machines.map(machine).chain(caveats(release.run)) {
                facts.entry(fact).or_default().push(label.clone());
            }
        }
        let line = |(fact, labels): (String, Vec<String>)| match labels.len() == self.labels.len() {
            true => fact,
            false => format!("{}: {fact}", text::list(&labels)),
        };
        let legends = self.legends().into_iter().map(String::from);
        legends.chain(facts.into_iter().map(line)).collect()
    }

    /// A row for each loader and release.
    fn table(&self) -> Table {
        let mut table = Table::new(["Loader", "Release", "Time", "Of raw", "Step"]);
        for (line, name) in self.track.lines.iter().zip(&self.names) {
            let mut name = name.clone();
            let points = line.points.iter().zip(&self.labels);
            for (point, label) in points.filter_map(|(point, label)| Some(((*point)?, label))) {
                table.row([
                    std::mem::take(&mut name),
                    label.clone(),
                    (point.seconds).map_or("-".to_owned(), |it| text::seconds(it.median)),
                    (point.of_raw).map_or(String::new(), |it| format!("{:.2}", it.median)),
                    remark(point).unwrap_or_default(),
                ]);
            }
        }
        table
    }

    /// For each loader a panel of its times, and one of its shares of `raw` if the track has any.
    fn panels(&self) -> Panel {
        let points = || {
            self.track
                .lines
                .iter()
                .flat_map(|it| it.points.iter().flatten())
        };
        let has_shares = points().filter(|it| it.of_raw.is_some()).count() > 1;
        let mut series = Vec::new();
        for (line, name) in self.track.lines.iter().zip(&self.names).take(LOADERS) {
            let values = |of: fn(Point) -> Option<Spread>| {
                Vec::from_iter(line.points.iter().map(|it| of((*it)?)))
            };
            let change = |(at, point): (usize, &Option<Point>)| {
                Some((
                    at,
                    if point.as_ref()?.step?.ratio > 1.0 {
                        SLOWER
                    } else {
                        FASTER
                    },
                ))
            };
            let times = Series {
                name: name.clone(),
                detail: "time in ms; less is better".to_owned(),
                colour: ACCENT,
                values: values(|it| Some(it.seconds?.map(|seconds| seconds * 1e3))),
                changes: line.points.iter().enumerate().filter_map(change).collect(),
                note: self.notes(line),
            };
            let shares = Series {
                detail: "share of raw; more is better".to_owned(),
                colour: PLAIN,
                values: values(|it| it.of_raw),
                changes: Vec::new(),
                note: String::new(),
                ..times.clone()
            };
            let has_line = has_shares && shares.values.iter().flatten().count() > 1;
            series.push(times);
            series.extend(has_line.then_some(shares));
        }
        let axes = match has_shares {
            true => {
                "Each loader's time, and its speed as a share of reading the bare bytes (raw) in the same run"
            }
            false => "Each loader's time",
        };
        Panel::Lines(Lines {
            heading: format!(
                "Releases of {}, oldest first",
                self.releases[0].subject.name
            ),
            axes: format!("{axes}. A thick stroke is a step"),
            steps: (0..).map(f64::from).zip(self.labels.clone()).collect(),
            series,
            reference: None,
            own_scales: true,
        })
    }
}

/// The step that leads to `point`, or why it has no time.
fn remark(point: Point) -> Option<String> {
    let step = |it: Step| speed(it.ratio.recip()) + if it.is_verdict { "" } else { "?" };
    match point.seconds {
        Some(_) => point.step.map(step),
        None if point.row.status == Status::Ok => Some("no time that counts".to_owned()),
        None => Some(excuse(point.row)),
    }
}
