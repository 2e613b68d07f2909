//! Where figures come from, and what to hold against them.

use std::collections::BTreeSet;

use super::draw::Panel;
use super::sentences::{self, DISTRUSTED};
use crate::analysis::metric::Operation;
use crate::analysis::select::{cache_words, filter, language};
use crate::analysis::{Race, Run, races, rule_of};
use crate::model::{Cache, Disk, Machine, Role, Row, Status, Storage, Subject};
use crate::text;

/// What intervals and ranges look like in a picture, and in a table.
pub const WHISKERS: [&str; 2] = [
    "Whiskers are 95% intervals.",
    "Dotted whiskers are no intervals: they span the lowest to the highest sample.",
];
pub const BRACKETS: [&str; 2] = [
    "Round brackets are 95% intervals.",
    "Square brackets are no intervals: they span the lowest to the highest sample.",
];
pub const TUNED: &str =
    "A tuned row calls its library as an expert would, with threads and huge pages.";
const RUST: &str = "Loaders are called from Rust unless they say Python.";
const PLANES: &str = "Byte planes are a lossless compression of floating-point values.";
const TIES: &str = "Rows share a place (#) where no clear gap lies between them.";
const GAPS: &str = "Places count the loaders that are not shown too.";
const APART: &str = "Some of these rows were not measured in turn with each other, as when their \
    files do not fit on the disk together, so a drift of the machine may lie between their times.";
const DEBUG_BUILD: &str =
    "Measured with an unoptimised build: these figures say nothing about speed.";
const UPSTREAM: &str = "Recorded by upstream's harness and its method, where \"ztensor\" is upstream's library. \
    Its files hold no cache state, ranges, versions or machine.";

/// One line about a machine.
pub fn machine(machine: &Machine) -> String {
    let parts = [
        machine.cpu.clone(),
        format!("{} threads", machine.cores),
        match machine.memory_bytes {
            0 => String::new(),
            bytes => format!("{} of memory", text::bytes(bytes)),
        },
        disk(machine),
        machine.os.clone(),
        match machine.kernel.as_str() {
            "" => String::new(),
            kernel => format!("kernel {kernel}"),
        },
    ];
    let parts: Vec<String> = parts.into_iter().filter(|p| !p.is_empty()).collect();
    let kind = if machine.virtual_machine {
        "Virtual machine"
    } else {
        "Machine"
    };
    format!("{kind}: {}.", parts.join(", "))
}

/// Enough about a machine to choose it from a list.
pub fn short_machine(machine: &Machine) -> String {
    let parts = [
        machine.cpu.clone(),
        format!("{} threads", machine.cores),
        disk(machine),
    ];
    Vec::from_iter(parts.into_iter().filter(|it| !it.is_empty())).join(", ")
}

/// The store under test, or the disk with its file system.
fn disk(machine: &Machine) -> String {
    let disk = || disk_words(machine.disk.as_ref(), &machine.file_system);
    machine.store.clone().unwrap_or_else(disk)
}

fn disk_words(disk: Option<&Disk>, file_system: &str) -> String {
    match (disk.map(Disk::label), file_system) {
        (None, "") => String::new(),
        (None, _) => format!("{file_system} on an unnamed disk"),
        (Some(disk), "") => format!("disk {disk}"),
        (Some(disk), _) => format!("{file_system} on disk {disk}"),
    }
}

/// The disks that `run` measured: those of its models if it read them in place.
pub fn disks(run: &Run) -> String {
    let rows = Vec::from_iter(&run.rows);
    let machines = run.info.iter().flat_map(|info| &info.machines);
    let mut disks = disks_of_models(run, &rows);
    if rows.iter().any(|row| !row.contender.as_is) {
        disks.extend(machines.map(disk));
    }
    text::list(&Vec::from_iter(
        disks.into_iter().filter(|it| !it.is_empty()),
    ))
}

/// A file that is read as it is may lie on another disk than the one under test.
fn disks_of_models(run: &Run, rows: &[&Row]) -> BTreeSet<String> {
    let models = run.info.iter().flat_map(|info| &info.models);
    let in_place = models.filter(|model| {
        (rows.iter()).any(|row| row.contender.as_is && row.dataset.model == model.name)
    });
    in_place
        .map(|it| {
            (it.store.clone()).unwrap_or_else(|| disk_words(it.disk.as_ref(), &it.file_system))
        })
        .collect()
}

/// What the bounds and places in `panels` mean, given the words for an interval and for a range.
pub fn legend(panels: &[Vec<Panel>], [interval, range]: [&str; 2]) -> String {
    let values = panels.iter().flatten().flat_map(Panel::values);
    let kinds = BTreeSet::from_iter(
        values
            .filter(|it| it.low < it.high)
            .map(|it| it.is_interval),
    );
    let has_tie = panels.iter().flatten().any(|panel| {
        (panel.bars().windows(2)).any(|pair| pair[0].rank.is_some() && pair[0].rank == pair[1].rank)
    });
    let has_gap = panels.iter().flatten().any(|panel| {
        (1..)
            .zip(panel.bars())
            .any(|(position, bar)| bar.rank > Some(position))
    });
    let sentences = [
        kinds.contains(&true).then_some(interval),
        kinds.contains(&false).then_some(range),
        has_tie.then_some(TIES),
        has_gap.then_some(GAPS),
    ];
    Vec::from_iter(sentences.into_iter().flatten()).join(" ")
}

/// A warning that names those races of `rows` which cannot be trusted, if there are any.
pub fn distrust(rows: &[&Row], operations: &[Operation]) -> Option<String> {
    let mut titles = BTreeSet::new();
    for operation in operations {
        for row in rows.iter().filter(|row| operation.is_distrusted(row)) {
            let key = operation.key(row);
            titles.insert(format!("{}: {}", key.dataset.label(), key.task.label()));
        }
    }
    let verb = match titles.len() {
        0 => return None,
        1 => "This race cannot be trusted, since its control",
        _ => "These races cannot be trusted, since their control",
    };
    let titles = Vec::from_iter(titles).join("; ");
    Some(format!(
        "{verb}, a twin of the baseline, came out faster or slower: {titles}."
    ))
}

/// A warning if the `operations` of `rows` did not all take turns.
pub fn apart(run: &Run, rows: &[&Row], operations: &[Operation]) -> Option<String> {
    let cells = (operations.iter()).flat_map(|it| rows.iter().map(|row| it.key(row)));
    run.ran_apart(&Vec::from_iter(cells))
        .then(|| APART.to_owned())
}

/// How many rounds the figures of `rows` rest on, and whether those allow verdicts.
pub fn rounds(run: &Run, rows: &[&Row], operations: &[Operation]) -> String {
    let cells = || (operations.iter()).flat_map(|it| rows.iter().map(move |&row| (it, row)));
    let counts = BTreeSet::from_iter(cells().filter_map(|(it, row)| it.rounds(row)));
    let Some((low, high)) = counts.first().zip(counts.last()) else {
        return "No rounds recorded.".to_owned();
    };
    let rounds = match high {
        1 => "One round".to_owned(),
        _ if low < high => format!("Medians of {low} to {high} rounds"),
        _ => format!("Medians of {high} rounds"),
    };
    match rule_of(run.info.as_ref()).least_rounds() as u64 {
        least if *high < least => {
            format!("{rounds}. A verdict takes {least}, so no winner is named.")
        }
        _ => format!("{rounds}."),
    }
}

/// The small print under a chart or table of the `operations` of `rows`.
pub fn footer(run: &Run, rows: &[&Row], operations: &[Operation]) -> Vec<String> {
    if run.from_upstream {
        return vec![UPSTREAM.to_owned()];
    }
    let mut method = rounds(run, rows, operations);
    let Some(info) = &run.info else {
        return vec![method + " Machine not recorded."];
    };
    let commit = info
        .commit
        .as_ref()
        .map(|commits| format!(" ({})", abbreviate(commits)));
    let (version, commit, day) = (&info.version, commit.unwrap_or_default(), &info.date);
    if let [subject] = &info.subjects[..] {
        method += &format!(" {},", release(subject));
    }
    method += &format!(" ztbench {version}{commit}, {day:.10}.");

    let used = |m: &&Machine| info.machines.len() == 1 || rows.iter().any(|r| r.machine == m.id);
    let mut lines = vec![method];
    lines.extend(info.machines.iter().filter(used).map(machine));
    let in_place = disks_of_models(run, rows)
        .into_iter()
        .filter(|it| !it.is_empty());
    lines.extend(in_place.map(|disk| format!("The model's own files: {disk}.")));
    let storages = BTreeSet::from_iter(rows.iter().map(|row| row.task.storage));
    lines.extend(emulated(storages.clone()));
    if let Some(emulator) = info.emulator {
        let limited = storages.into_iter().filter(|&it| emulator.limits(it));
        let limited = Vec::from_iter(limited.map(|it| it.to_string()));
        lines.extend((!limited.is_empty()).then(|| {
            format!(
                "The mount itself reads {}/s, and may have been the limit on {}.",
                text::bytes(emulator.bytes_per_second),
                text::list(&limited)
            )
        }));
    }
    lines.extend(info.debug_build.then(|| DEBUG_BUILD.to_owned()));
    lines
}

/// The words that a stranger needs explained before reading a chart of `rows`.
pub fn terms(rows: &[&Row]) -> Vec<String> {
    let caches = BTreeSet::from_iter(rows.iter().filter_map(|row| row.task.cache));
    let state = |it| format!("{}: {}", cache_words(it)[0], meaning(it));
    let ranked = filter(rows, |row| row.profile.is_ranked());
    let languages = BTreeSet::from_iter(ranked.iter().map(|row| language(row)));
    let has = |test: fn(&Row) -> bool| ranked.iter().any(|row| test(row));
    let others = [
        (languages.contains("Rust") && !languages.contains("Other")).then_some(RUST),
        has(|row| row.profile.role == Role::Tuned).then_some(TUNED),
        has(|row| row.profile.file.contains("byte planes")).then_some(PLANES),
    ];
    let others = others.into_iter().flatten().map(String::from);
    caches.into_iter().map(state).chain(others).collect()
}

fn meaning(cache: Cache) -> &'static str {
    match cache {
        Cache::Cold => {
            "the file is not in the page cache, and the memory to be filled is primed by a recent use."
        }
        Cache::Idle => "cold, on a machine that has rested, with no primed memory.",
        Cache::Warm => "the whole file is in the page cache.",
        Cache::Reload => "the page cache is as one cold load by the same loader left it.",
        Cache::Saved => "the page cache is as the file's writer left it.",
        Cache::Remote => "the file lies at a URL, whose server's caches are unknown.",
    }
}

/// What the emulated ones among `storages` are, if there are any.
pub fn emulated(storages: impl IntoIterator<Item = Storage>) -> Option<String> {
    let about = |storage: Storage| {
        let it = storage.throttle()?;
        let rate = |rate: Option<u64>, of| rate.map(|it| format!("{}/s {of}", text::bytes(it)));
        let delay = format!("{} ms of delay", it.delay.as_secs_f64() * 1e3);
        let figures = [
            Some(delay),
            rate(it.stream, "a request"),
            rate(it.total, "in all"),
        ];
        Some(format!(
            "{storage} has {}",
            text::list(&Vec::from_iter(figures.into_iter().flatten()))
        ))
    };
    let each = Vec::from_iter(storages.into_iter().filter_map(about));
    (!each.is_empty()).then(|| {
        format!(
            "Emulated storage is a local mount that is slowed on purpose: {}.",
            each.join("; ")
        )
    })
}

/// Such as `mylib 1.2 (0123456789ab)`.
pub fn release(subject: &Subject) -> String {
    let commit = subject
        .commit
        .as_ref()
        .map(|it| format!("({})", abbreviate(it)));
    let parts = [&subject.name, &subject.version].into_iter().chain(&commit);
    Vec::from_iter(parts.filter(|it| !it.is_empty()).cloned()).join(" ")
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

/// A sentence for each race of `run` that cannot be trusted.
pub fn distrusted_races(run: &Run) -> Vec<String> {
    let races = races(&run.rows).into_iter().filter(Race::is_distrusted);
    races
        .map(|race| format!("{}. {DISTRUSTED}", sentences::title(&race)))
        .collect()
}

/// The caveats, and every race and cell that went wrong, each kind under its heading.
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
    let mut kinds = vec![
        ("About this run", general),
        ("Races that cannot be trusted", distrusted_races(run)),
        ("Failed cells", with_status(Status::Failed)),
        ("Skipped cells", with_status(Status::Skipped)),
    ];
    kinds.retain(|(_, lines)| !lines.is_empty());
    kinds
}
