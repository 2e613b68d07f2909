//! Where figures come from, and what to hold against them.

use std::collections::BTreeSet;

use super::metric::Metric;

use crate::analysis::Run;
use crate::model::Status;
use crate::model::{Machine, Row};
use crate::text;

const DEBUG_BUILD: &str =
    "Measured with an unoptimised build: these figures say nothing about speed.";
const UPSTREAM: &str = "Recorded by upstream's harness and its method, where \"ztensor\" is upstream's library. \
    Its files hold no cache state, ranges, versions or machine.";

/// One line about a machine.
pub fn machine(machine: &Machine) -> String {
    let parts = [
        machine.cpu.clone(),
        format!("{} threads", machine.cores),
        format!("{} of memory", text::bytes(machine.memory_bytes)),
        machine.file_system.clone(),
        machine.os.clone(),
        format!("kernel {}", machine.kernel),
    ];
    let parts: Vec<String> = parts.into_iter().filter(|p| !p.is_empty()).collect();
    let kind = if machine.virtual_machine {
        "Virtual machine"
    } else {
        "Machine"
    };
    format!("{kind}: {}.", parts.join(", "))
}

/// The small print under a chart or table of `rows`.
pub fn footer(run: &Run, rows: &[&Row]) -> Vec<String> {
    if run.from_upstream {
        return vec![UPSTREAM.to_owned()];
    }
    let ok = rows.iter().filter(|row| row.status == Status::Ok);
    let counts: BTreeSet<u64> = ok.filter_map(|row| row.runs).collect();
    let mut method = match (counts.first(), counts.last()) {
        (_, Some(1)) => "One timed run each, so there is no range.".to_owned(),
        (Some(low), Some(high)) if low < high => {
            format!("Median of {low} to {high} timed runs; ranges span the lowest to the highest.")
        }
        (Some(runs), _) => {
            format!("Median of {runs} timed runs; ranges span the lowest to the highest.")
        }
        _ => "No timed runs recorded.".to_owned(),
    };
    let Some(info) = &run.info else {
        return vec![method + " Machine not recorded."];
    };
    let commit = info
        .commit
        .as_ref()
        .map(|commits| format!(" ({})", abbreviate(commits)));
    let (version, commit, day) = (&info.version, commit.unwrap_or_default(), &info.date);
    method += &format!(" ztbench {version}{commit}, {day:.10}.");

    let used = |m: &&Machine| info.machines.len() == 1 || rows.iter().any(|r| r.machine == m.id);
    let mut lines = vec![method];
    lines.extend(info.machines.iter().filter(used).map(machine));
    lines.extend(info.debug_build.then(|| DEBUG_BUILD.to_owned()));
    lines
}

/// Shortens each hash, and keeps the `-dirty` that marks uncommitted changes.
fn abbreviate(commits: &str) -> String {
    let short = |commit: &str| match commit.split_once('-') {
        Some((hash, mark)) => format!("{hash:.12}-{mark}"),
        None => format!("{commit:.12}"),
    };
    Vec::from_iter(commits.split(' ').map(short)).join(", ")
}

/// What limits every figure of the run.
pub fn caveats(run: &Run) -> Vec<String> {
    let mut found = run.warnings.clone();
    let mut warn_if = |condition: bool, text: &str| found.extend(condition.then(|| text.into()));
    warn_if(run.from_upstream, UPSTREAM);
    if let Some(info) = &run.info {
        warn_if(info.debug_build, DEBUG_BUILD);
        warn_if(
            !info.complete,
            "The run did not finish, so cells may be missing.",
        );
        warn_if(
            info.commit
                .as_ref()
                .is_some_and(|commits| commits.contains(' ')),
            "Another build of ztbench resumed this run.",
        );
        warn_if(info.shard.is_some(), "This is one shard of a sweep.");
        warn_if(
            info.machines.len() > 1,
            "The parts of this sweep ran on different machines. Compare contenders within one \
             dataset, not across sizes.",
        );
    }
    found
}

/// The caveats, and every cell that went wrong or was unsteady, each kind under its heading.
pub fn warnings(run: &Run) -> Vec<(&'static str, Vec<String>)> {
    let mut general = caveats(run);
    let mut machines = run.info.iter().flat_map(|info| &info.machines);
    if machines.any(|machine| machine.virtual_machine) {
        general.push("On a virtual machine, the host's cache may have served cold reads.".into());
    }
    let with_status = |status| {
        let rows = run.rows.iter().filter(|row| row.status == status);
        rows.map(|row| format!("{}: {}", row.key(), row.note))
            .collect()
    };
    let mut unsteady = BTreeSet::new();
    for row in &run.rows {
        let timed = [
            (row.key(), Metric::READ_TIME),
            (row.key().write(), Metric::DURABLE_TIME),
        ];
        for (key, metric) in timed {
            if let Some(time) = metric.of(row)
                && time.high - time.low > 0.25 * time.median
            {
                let [low, high] = [time.low, time.high].map(|ms| metric.unit.show(ms));
                unsteady.insert(format!("{key}: {low} to {high}"));
            }
        }
    }
    let mut kinds = vec![
        ("About this run", general),
        ("Failed cells", with_status(Status::Failed)),
        ("Skipped cells", with_status(Status::Skipped)),
        (
            "Ranges wider than a quarter of the median",
            unsteady.into_iter().collect(),
        ),
    ];
    kinds.retain(|(_, lines)| !lines.is_empty());
    kinds
}
