//! Each contender's share of `raw` across runs, as charts and as terminal tables.

use super::charts::panels::unsteady_at;
use super::draw::{Chart, Lines, Panel, Series};
use super::names::{Names, with_version};
use super::palette::{KEY, colour};
use super::provenance::{caveats, distrust, legend, machine, rounds};
use crate::analysis::Spread;
use crate::analysis::history::{History, Share, Track};
use crate::analysis::select::{Family, describe, excuse, label};
use crate::model::Row;
use crate::text::{Table, paragraph};

/// So many runs fit beside the longest name of a contender.
const RUNS_IN_A_TABLE: usize = 6;
const UNCONFIRMED: &str = "Stored runs cannot confirm a change; ztbench regress can.";

pub fn charts(history: &History) -> Vec<Chart> {
    let chart = |track: &Track| {
        let panels = vec![vec![grid(history, track)]];
        let versions = "Library versions are the latest run's.";
        let mut footer = vec![
            format!("{} {versions} {UNCONFIRMED}", legend(&panels))
                .trim()
                .to_owned(),
        ];
        for (step, (name, run)) in history.runs.iter().enumerate() {
            let Some(info) = &run.info else { continue };
            let mut about = vec![rounds(run, &rows(track, step), &[track.timer.operation()])];
            about.extend(info.machines.iter().map(machine).chain(caveats(run)));
            footer.push(format!("{name}: {:.10}. {}", info.date, about.join(" ")));
        }
        Chart {
            name: track.cache.map_or("history-write".to_owned(), |it| {
                format!("history-load-{it}")
            }),
            title: format!("How close to the ceiling is a {}, run by run?", task(track)),
            subtitle: subject(history),
            warnings: warnings(history, track),
            rows: panels,
            in_columns: false,
            key: KEY,
            footer,
        }
    };
    history.tracks.iter().map(chart).collect()
}

/// What `ztbench history` prints. Runs go by their numbers, since their names are long.
pub fn tables(history: &History) -> String {
    let mut page = paragraph(&subject(history), "");
    for (number, (name, _)) in (1..).zip(&history.runs) {
        page += &paragraph(&format!("Run {number}: {name}"), "  ");
    }
    let steps = Vec::from_iter(0..history.runs.len());
    for track in &history.tracks {
        page += &format!(
            "\nThe speed of a {} as a share of raw; more is better\n",
            task(track)
        );
        let tables = steps
            .chunks(RUNS_IN_A_TABLE)
            .map(|steps| table(track, steps).to_string());
        page += &Vec::from_iter(tables).join("\n");
        page.extend(warnings(history, track).iter().map(|it| paragraph(it, "")));
    }
    format!("{page}\nThe charts show how well each share is known.\n{UNCONFIRMED}\n")
}

fn table(track: &Track, steps: &[usize]) -> Table {
    let header = steps.iter().map(|step| format!("Run {}", step + 1));
    let mut table = Table::new(["Contender".to_owned()].into_iter().chain(header));
    for shares in track.contenders.values() {
        let cell = |&step: &usize| match shares[step] {
            Some(Share {
                of_raw: Some(share),
                ..
            }) => format!("{:.3}", share.median),
            Some(Share { of_raw: None, .. }) => "-".to_owned(),
            None => String::new(),
        };
        if let Some(share) = steps.iter().find_map(|&step| shares[step]) {
            table.row([label(share.row)].into_iter().chain(steps.iter().map(cell)));
        }
    }
    table
}

fn subject(history: &History) -> String {
    let family = Family::of(history.loads[0]);
    format!("For {}: {}.", family.subject(), describe(&history.loads))
}

fn task(track: &Track) -> String {
    track
        .cache
        .map_or("durable write".to_owned(), |cache| format!("{cache} load"))
}

/// The rows of one run.
fn rows<'a>(track: &Track<'a>, step: usize) -> Vec<&'a Row> {
    let shares = track.contenders.values().filter_map(|shares| shares[step]);
    shares.map(|share| share.row).collect()
}

fn warnings(history: &History, track: &Track) -> Vec<String> {
    let runs = history.runs.iter().enumerate();
    let warning = runs.filter_map(|(step, (name, _))| {
        let warning = distrust(&rows(track, step), &[track.timer.operation()])?;
        Some(format!("{name}: {warning}"))
    });
    warning.collect()
}

fn grid(history: &History, track: &Track) -> Panel {
    let runs = Vec::from_iter(history.runs.iter().map(|(name, _)| name.clone()));
    let all = Vec::from_iter((0..runs.len()).flat_map(|step| rows(track, step)));
    let names = Names::new(&all, &[]);
    let line = |shares: &Vec<Option<Share>>| {
        let latest = shares.iter().flatten().next_back()?.row;
        let untimed = runs.iter().zip(shares).filter_map(|(run, &share)| {
            let row = share.filter(|it| it.of_raw.is_none())?.row;
            Some(format!("{run}: {}", excuse(row)))
        });
        Some(Series {
            name: names.of(latest),
            detail: with_version(latest),
            colour: colour(latest),
            values: shares.iter().map(|&share| share?.of_raw).collect(),
            note: Vec::from_iter(untimed).join("; "),
        })
    };
    let series = Vec::from_iter(track.contenders.values().filter_map(line));
    let doubt = unsteady_at(runs.iter().cloned().zip(&track.ceilings));
    let reference = series.first().map(|first| Series {
        name: format!("Ceiling: raw bytes, no format, in the same run{doubt}"),
        values: vec![Some(Spread::exact(1.0)); runs.len()],
        ..first.clone()
    });
    Panel::Lines(Lines {
        heading: format!("The {}", task(track)),
        axes: "Speed as a share of raw; more is better. Across: runs, oldest first".to_owned(),
        steps: (0..).map(f64::from).zip(runs.iter().cloned()).collect(),
        series,
        reference,
    })
}
