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
    a verdict, use ztbench regress.";

/// What `ztbench compare` prints. `warnings` open the page in Markdown, which is read elsewhere.
pub fn render(changes: &Changes, markdown: Option<&[String]>) -> String {
    let is_markdown = markdown.is_some();
    let write = |words: &str, mark: &str, indent: &str| match is_markdown {
        true => format!("{mark}{}\n", text::markdown(words)),
        false => paragraph(words, indent),
    };
    // Markdown needs a blank line around each table and list.
    let gap = if is_markdown { "\n" } else { "" };
    let mut parts = Vec::new();
    let warnings = markdown.into_iter().flatten();
    parts.push(String::from_iter(
        warnings.map(|it| write(&it.replace('`', "\""), "- Warning: ", "")),
    ));
    for (title, table, notes) in changes.races.iter().map(race) {
        let table = if is_markdown {
            table.to_markdown()
        } else {
            table.to_string()
        };
        let notes = String::from_iter(notes.iter().map(|it| write(it, "- ", "")));
        let part = [write(&title, "### ", ""), table, notes].join(gap);
        parts.push(part.trim_end().to_owned() + "\n");
    }
    for (side, cells) in [("old", &changes.only_old), ("new", &changes.only_new)] {
        let list = String::from_iter(cells.iter().map(|it| write(&it.to_string(), "- ", "  ")));
        parts.extend((!cells.is_empty()).then(|| format!("Only in the {side} run:\n{gap}{list}")));
    }
    parts.push(match changes.races.is_empty() {
        true => "The two runs have no such cell in common.\n".to_owned(),
        false => write(LEGEND, "", ""),
    });
    parts.retain(|it| !it.is_empty());
    parts.join("\n")
}

/// Its title, its table and the notes below that.
fn race(race: &PairedRace) -> (String, Table, Vec<String>) {
    let mut table = Table::new(["Contender", "Old", "New", "New/old", "Relative to raw"]);
    let mut notes = Vec::new();
    for pair in &race.pairs {
        let name = label(pair.new);
        let remark = pair.difference.map(|difference| match difference {
            Difference::Status => format!("now {}", excuse(pair.new)),
            Difference::Mode => "a view on one side and a copy on the other".to_owned(),
            Difference::Amount => "the two runs moved different amounts of data".to_owned(),
        });
        notes.extend(remark.map(|remark| format!("{name}: {remark}")));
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
            notes.push(format!("In the {side} run: {DISTRUSTED}"));
        }
    }
    let durable = if race.timer == Timer::Durable {
        "durable "
    } else {
        ""
    };
    let title = format!("{}: {durable}{}", race.dataset.label(), race.task.label());
    (title, table, notes)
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
