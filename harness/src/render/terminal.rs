//! The tables that end a run: one for each race, fastest first, and then what they come to.

use std::collections::HashMap;

use super::sentences::{self, DISTRUSTED};
use crate::analysis::metric::{self, gibibytes};
use crate::analysis::select::beats_raw;
use crate::analysis::shortlist::places;
use crate::analysis::{Entry, Race, Run, races, rule_of};
use crate::model::{Cache, CellKey, Row, Scenario, Status};
use crate::text::{self, Table};

pub(super) const LEGEND: &str = "Times are medians. Speed-ups are over the baseline, from ratios within rounds, \
    and ± reaches the far end of the 95% interval, unless that is wide. Rows share a place (#) where no clear gap lies between them. \
    Memory leaves out the pages of mapped files.";

type Column = (&'static str, fn(&Row) -> String);

pub fn render(run: &Run) -> String {
    let races = races(&run.rows);
    let rule = rule_of(run.info.as_ref());
    let ranks = places(&races, rule);
    let mut notes = Vec::new();
    let mut page = String::new();
    for race in &races {
        page += &format!(
            "\n{}{}",
            text::paragraph(&sentences::title(race), ""),
            table(race, &ranks, &mut notes)
        );
        if race.is_distrusted() {
            page += &text::paragraph(DISTRUSTED, "");
        }
    }
    page.push('\n');
    for (number, note) in (1..).zip(&notes) {
        page += &text::paragraph(&format!("[{number}] {note}"), "");
    }
    if run.rows.iter().any(|row| row.status == Status::Ok) {
        page += &text::paragraph(LEGEND, "");
    }
    for paragraph in sentences::conclusion(&races, rule) {
        page += &format!("\n{}", text::paragraph(&paragraph, ""));
    }
    page + "\n"
}

/// The table of `race`, whose footnotes are added to `notes`.
pub(super) fn table<'a>(
    race: &Race<'a>,
    ranks: &HashMap<CellKey, u64>,
    notes: &mut Vec<&'a str>,
) -> Table {
    let rate: Column = ("GiB/s", |row| figure(row.read_gbs));
    let memory: Column = ("Memory", |row| size(row.private_memory_gb));
    let [beside_time, last]: [Column; 2] = match race.task.scenario {
        None => [
            ("Returned", |row| {
                seconds(row.stall_seconds.or(row.write_seconds))
            }),
            ("File", |row| size(row.file_size_gb)),
        ],
        Some(Scenario::Blocks) => [
            ("Reads/s", |row| figure(row.samples_per_second)),
            ("p95", |row| seconds(row.latency_p95_seconds)),
        ],
        Some(Scenario::Startup) => [
            ("Imports", |row| seconds(row.open_seconds)),
            ("First pass", |row| seconds(row.touch_seconds)),
        ],
        Some(_) if race.task.cache == Some(Cache::Remote) => [
            ("Requests", |row| {
                row.requests.map_or(String::new(), |it| it.to_string())
            }),
            ("Fetched", |row| size(row.fetched_gb)),
        ],
        Some(Scenario::Selective) => [rate, ("From disk", |row| size(row.disk_read_gb))],
        Some(_) => [rate, memory],
    };
    let header = [
        "#",
        "Contender",
        "Time",
        beside_time.0,
        "Speed-up",
        "Verdict",
        "Of raw",
        last.0,
    ];
    let mut table = Table::new(header);
    for entry in &race.entries {
        let (row, standing) = (entry.row, entry.standing);
        let note = if race.task.is_write() {
            row.notes().1
        } else {
            row.notes().0
        };
        let rank = ranks.get(&race.key(row));
        table.row([
            rank.map_or(String::new(), |rank| rank.to_string()),
            sentences::name(race, row) + &footnote(note, notes),
            seconds(entry.seconds),
            beside_time.1(row),
            speedup(entry),
            verdict(entry).to_owned(),
            standing
                .of_raw
                .map_or(String::new(), |share| format!("{share:.2}")),
            last.1(row),
        ]);
    }
    table.drop_if_empty("Of raw");
    table
}

/// Such as `6.21 ±4%`.
fn speedup(entry: &Entry) -> String {
    let Some(spread) = metric::speedup(entry.standing) else {
        return String::new();
    };
    let (speedup, reach) = (spread.median, spread.reach());
    let reach = reach.map_or(String::new(), |reach| match reach < 0.995 {
        true => format!("±{:.0}%", 100.0 * reach),
        false => "wide".to_owned(),
    });
    format!(
        "{:.*} {reach:>4}",
        if speedup < 0.1 { 3 } else { 2 },
        speedup
    )
}

fn verdict(entry: &Entry) -> &'static str {
    match (entry.row.status, entry.standing.verdict) {
        _ if beats_raw(&entry.row.profile, entry.standing) => "unranked",
        (Status::Ok, Some(verdict)) => verdict.name(),
        (Status::Ok, None) if entry.standing.is_baseline() => "baseline",
        (Status::Ok, None) => "",
        (status, _) => status.name(),
    }
}

/// The mark of the footnote that holds `note`, if there is anything to say.
fn footnote<'a>(note: &'a str, notes: &mut Vec<&'a str>) -> String {
    if note.is_empty() {
        return String::new();
    }
    let known = notes.iter().position(|&known| known == note);
    let index = known.unwrap_or_else(|| {
        notes.push(note);
        notes.len() - 1
    });
    format!(" [{}]", index + 1)
}

fn seconds(value: Option<f64>) -> String {
    value.map(text::seconds).unwrap_or_default()
}

fn figure(value: Option<f64>) -> String {
    value.map(text::figure).unwrap_or_default()
}

fn size(gib: Option<f64>) -> String {
    gib.map(gibibytes).unwrap_or_default()
}
