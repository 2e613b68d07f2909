//! What a race has found, in plain sentences.

use std::collections::BTreeSet;

use crate::analysis::select::{Family, beats_raw, state};
use crate::analysis::{BEATS_RAW, Entry, Finding, Lead, Race, headline};
use crate::model::{DatasetKey, Mode, Role, Row, Scenario, Task, Verdict};
use crate::stats::Rule;
use crate::text;

/// The most races that a run's closing sentences tell of.
const HEADLINES: usize = 4;
/// How many leaders of a tie are named, besides the first rival among them.
const NAMED_LEADERS: usize = 3;

pub const DISTRUSTED: &str =
    "This race cannot be trusted: its control, a twin of the baseline, came out faster or slower.";

/// A speed-up in words, such as `3.5 times faster`, `32 times slower` or `4% slower`.
pub fn speed(speedup: f64) -> String {
    let way = if speedup < 1.0 { "slower" } else { "faster" };
    match speedup.max(speedup.recip()) {
        ratio @ ..1.195 => format!("{:.0}% {way}", 100.0 * (ratio - 1.0)),
        ratio => format!("{} {way}", times(ratio)),
    }
}

/// Such as `3.5 times` or `32 times`.
pub fn times(ratio: f64) -> String {
    format!("{ratio:.*} times", usize::from(ratio < 9.95))
}

/// Such as `mixed 512 MiB random f32: full_load warm`.
pub fn title(race: &Race) -> String {
    let is_usual = race.class == race.task.class(None);
    let class = match race.class.filter(|_| !is_usual) {
        Some(Mode::Owned) => ", owned",
        Some(Mode::View) => ", views",
        None => "",
    };
    let task = match race.task.is_write() {
        true => "durable write".to_owned(),
        false => race.task.label(),
    };
    format!("{}: {task}{class}", race.dataset.label())
}

/// The data and the task for a stranger, such as `512 MiB of large tensors (random f32 values)`
/// and `Load everything, cold cache`.
pub fn race_words(dataset: &DatasetKey, task: Task) -> [String; 2] {
    let family = Family::of_dataset(dataset);
    let data = match dataset.size_mb {
        _ if !dataset.model.is_empty() => dataset.model.clone(),
        Some(size) => format!("{size} MiB of {} ({})", family.subject(), family.values()),
        None if dataset.elements.is_some() => dataset.label(),
        None => format!("{} ({})", family.subject(), family.values()),
    };
    let conditions = match task.is_write() {
        true => (!task.storage.is_local()).then(|| task.storage.label()),
        false => Some(state(task).to_lowercase()),
    };
    let workers = task.workers.map(|count| format!("workers: {count}"));
    let parts = [
        Some(scenario_words(task.scenario).to_owned()),
        conditions,
        workers,
    ];
    [data, Vec::from_iter(parts.into_iter().flatten()).join(", ")]
}

pub fn scenario_words(scenario: Option<Scenario>) -> &'static str {
    match scenario {
        None => "Save to disk",
        Some(Scenario::FullLoad) => "Load everything",
        Some(Scenario::ZeroCopy) => "View everything",
        Some(Scenario::Fastest) => "Quickest way",
        Some(Scenario::Selective) => "Load a tenth",
        Some(Scenario::Blocks) => "Data loader",
        Some(Scenario::TensorParallel) => "Tensor-parallel load",
        Some(Scenario::Startup) => "Start-up",
        Some(Scenario::Checkpoint) => "Resume training",
    }
}

/// The contender, with whatever else tells it from the others in `race`.
pub fn name(race: &Race, row: &Row) -> String {
    let mut name = row.contender.label();
    if row.contender.as_is && race.entries.iter().any(|it| !it.row.contender.as_is) {
        name += ", as is";
    }
    if race.task.scenario == Some(Scenario::Fastest)
        && row.mode == Some(Mode::View)
        && !row.contender.views_only
    {
        name += ", views";
    }
    name
}

/// What was fastest in `race`, by how much, and how sure that is. `None` if it was no contest.
pub fn finding(race: &Race, rule: Rule) -> Option<String> {
    let named = |it: &Entry| {
        format!(
            "{} ({})",
            name(race, it.row),
            text::seconds(it.seconds.unwrap_or(0.0))
        )
    };
    let lead = |lead: &Lead| {
        let [speedup, low, high] = [lead.speedup, lead.low, lead.high].map(text::figure);
        let over = name(race, lead.over);
        format!(
            "{speedup} times as fast as {over} round by round, and with 95% confidence {low} to {high} times"
        )
    };
    Some(match race.finding() {
        Finding::NoContest => return None,
        _ if race.is_distrusted() => DISTRUSTED.to_owned(),
        Finding::TooFewRounds => format!(
            "No winner can be named, since a verdict takes {} rounds or more.",
            rule.least_rounds()
        ),
        Finding::Leaders(leaders, ahead) => match (&leaders[..], ahead) {
            ([winner], Some(ahead)) => {
                format!("{} was fastest. It was {}.", named(winner), lead(&ahead))
            }
            ([winner], None) => format!("Nothing was faster than {}.", named(winner)),
            (leaders, ahead) => {
                // Our own rows must not crowd out a rival that is level with them.
                let rival = leaders
                    .iter()
                    .position(|it| it.row.profile.role != Role::Ours);
                let shown =
                    (0..leaders.len()).filter(|&at| at < NAMED_LEADERS || Some(at) == rival);
                let mut names = Vec::from_iter(shown.map(|at| named(&leaders[at])));
                let more = leaders.len() - names.len();
                names.extend((more > 0).then(|| format!("{more} more")));
                let first = name(race, leaders[0].row);
                let ahead =
                    ahead.map_or(String::new(), |it| format!(" {first} was {}.", lead(&it)));
                format!(
                    "{} could not be told apart at the top.{ahead}",
                    text::list(&names)
                )
            }
        },
    })
}

/// The paragraphs that close a run.
pub fn conclusion(races: &[Race], rule: Rule) -> Vec<String> {
    let told = headline(races, HEADLINES);
    let tell = |race: &Race| Some(format!("{}. {}", title(race), finding(race, rule)?));
    let mut paragraphs = Vec::from_iter(told.iter().filter_map(|race| tell(race)));
    for race in races.iter().filter(|race| race.is_distrusted()) {
        let paragraph = format!("{}. {DISTRUSTED}", title(race));
        if !paragraphs.contains(&paragraph) {
            paragraphs.push(paragraph);
        }
    }
    let entries = races.iter().flat_map(|race| &race.entries);
    let unranked = (entries.clone()).filter(|it| beats_raw(&it.row.profile, it.standing));
    let unranked = BTreeSet::from_iter(unranked.map(|it| it.row.contender.label()));
    paragraphs.extend(
        unranked
            .iter()
            .map(|name| format!("{name} is {BEATS_RAW}.")),
    );
    let verdicts = Vec::from_iter(entries.filter_map(|entry| entry.standing.verdict));
    let undecided = verdicts
        .iter()
        .filter(|&&it| it == Verdict::Undecided)
        .count();
    if undecided > 0 {
        paragraphs.push(format!(
            "Of {} verdicts, {undecided} stayed undecided. More time decides more of them: give a \
             larger --budget, and no --runs.",
            verdicts.len()
        ));
    }
    paragraphs
}
