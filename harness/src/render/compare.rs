//! Two stored runs side by side.

use std::collections::BTreeSet;

use super::provenance::{caveats, machine};
use super::sentences::DISTRUSTED;
use crate::analysis::Run;
use crate::analysis::compare::{Changes, Difference, PairedRace};
use crate::analysis::metric::Timer;
use crate::analysis::select::{excuse, label};
use crate::model::{Row, RunInfo};
use crate::text::{self, Table, paragraph};

const LEGEND: &str = "Times are medians. ± reaches the far end of the 95% interval, and ~ the \
    farthest sample where the rounds are too few for one. A ratio above 1 is slower now. These \
    ratios are unconfirmed: identical code often differs by more than 10% between stored runs. For \
    a verdict, use `ztbench regress`.";

/// What `ztbench compare` prints.
pub fn render(changes: &Changes) -> String {
    let mut page: String = changes.races.iter().map(race).collect();
    for (side, cells) in [("old", &changes.only_old), ("new", &changes.only_new)] {
        if !cells.is_empty() {
            page += &format!("Only in the {side} run:\n");
            page.extend(cells.iter().map(|cell| paragraph(&cell.to_string(), "  ")));
            page.push('\n');
        }
    }
    match changes.races.is_empty() {
        true => page + "The two runs have no cell in common.\n",
        false => page + &paragraph(LEGEND, ""),
    }
}

fn race(race: &PairedRace) -> String {
    let mut table = Table::new(["Contender", "Old", "New", "New/old", "Relative to raw"]);
    let mut notes = String::new();
    for pair in &race.pairs {
        let name = label(pair.new);
        let remark = pair.difference.map(|difference| match difference {
            Difference::Status => format!("now {}", excuse(pair.new)),
            Difference::Mode => "a view on one side and a copy on the other".to_owned(),
            Difference::Amount => "the two runs moved different amounts of data".to_owned(),
        });
        notes.extend(remark.map(|remark| paragraph(&format!("{name}: {remark}"), "")));
        let [old, new] = [pair.old, pair.new].map(|row| time(row, race.timer));
        let ratios = [pair.ratio, pair.relative].map(|it| it.map(text::figure).unwrap_or_default());
        table.row([name, old, new].into_iter().chain(ratios));
    }
    let is_distrusted = |row| race.timer.operation().is_distrusted(row);
    for (side, is_distrusted) in [
        ("old", race.pairs.iter().any(|pair| is_distrusted(pair.old))),
        ("new", race.pairs.iter().any(|pair| is_distrusted(pair.new))),
    ] {
        if is_distrusted {
            notes += &paragraph(&format!("In the {side} run: {DISTRUSTED}"), "");
        }
    }
    let durable = if race.timer == Timer::Durable {
        "durable "
    } else {
        ""
    };
    let title = format!("{}: {durable}{}", race.dataset.label(), race.task.label());
    format!("{}{table}{notes}\n", paragraph(&title, ""))
}

/// Such as `312 ms ±4%`.
fn time(row: &Row, timer: Timer) -> String {
    let Some(time) = timer.seconds(row) else {
        return row.status.to_string();
    };
    let sign = if time.is_interval { '±' } else { '~' };
    let reach = time
        .reach()
        .map(|reach| format!("{sign}{:.0}%", 100.0 * reach));
    let reach = reach.map_or(String::new(), |reach| format!(" {reach:>4}"));
    text::seconds(time.median) + &reach
}

/// Reasons why the two runs may differ without the code being the cause.
pub fn warnings(old: &Run, new: &Run) -> Vec<String> {
    let mut found = Vec::new();
    for (side, run) in [("old", old), ("new", new)] {
        found.extend(caveats(run).iter().map(|it| format!("{side} run: {it}")));
    }
    if old.from_upstream != new.from_upstream {
        found.push(
            "the two harnesses time different things; each of upstream's rows is set against both \
             cache states"
                .to_owned(),
        );
    }
    let (Some(old), Some(new)) = (&old.info, &new.info) else {
        found
            .push("without a run.json on each side, machines and settings are not compared".into());
        return found;
    };
    let mut differs = |what: &str, old: &str, new: &str| {
        if old != new {
            found.push(format!("{what} was `{old}` and is `{new}`"));
        }
    };
    type Setting = fn(&RunInfo) -> String;
    let settings: [(&str, Setting); 5] = [
        ("the machine", |it| {
            Vec::from_iter(it.machines.iter().map(machine)).join(" ")
        }),
        ("the huge-page mode", |it| {
            Vec::from_iter(it.machines.iter().filter_map(|m| m.huge_pages.clone())).join(", ")
        }),
        ("the seed", |it| it.seed.to_string()),
        ("the least number of rounds", |it| it.runs.to_string()),
        ("the number of warm-up runs", |it| it.warmup.to_string()),
    ];
    for (what, setting) in settings {
        differs(what, &setting(old), &setting(new));
    }
    let libraries: BTreeSet<_> = (old.libraries.iter())
        .filter_map(|(contender, library)| Some((library, new.libraries.get(contender)?)))
        .collect();
    for (old, new) in libraries {
        differs("a library", old, new);
    }
    found
}
