//! The verdicts of `regress`: each new cell against the old one that is its baseline.

use std::collections::{BTreeSet, HashMap};

use super::cells::{Cell, cells};
use crate::model::{CellKey, Sample, Status};
use crate::stats::{self, Comparison, Rule};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    Regressed,
    Improved,
    Cleared,
    Inconclusive,
    /// The new side erred, or cannot do what the old one can.
    Failed,
    /// The old side cannot run it.
    New,
    /// Neither side can, or they do different work.
    Unsupported,
}

#[derive(Debug)]
pub struct GatedCell<'a> {
    pub key: &'a CellKey,
    pub outcome: Outcome,
    /// The median seconds of the old side and of the new.
    pub seconds: Option<(f64, f64)>,
    /// Its ratio is new time over old.
    pub slowdown: Option<Comparison>,
    pub growth: Vec<Growth>,
    /// Why it has no verdict on its time.
    pub reason: Option<String>,
}

/// A median that grew by more than is allowed.
#[derive(Debug)]
pub struct Growth {
    pub what: &'static str,
    pub old: u64,
    pub new: u64,
}

pub fn gate(samples: &[Sample], rule: Rule) -> Vec<GatedCell<'_>> {
    let cells = cells(samples);
    let by_label = cells
        .iter()
        .map(|(key, it)| ((&key.dataset, key.task, key.contender.label()), it));
    let by_label = HashMap::<_, _>::from_iter(by_label);
    let new = cells
        .iter()
        .filter(|(key, it)| it.last.baseline != key.contender.label());
    new.map(|(&key, new)| {
        let old = by_label.get(&(&key.dataset, key.task, new.last.baseline.clone()));
        judge(key, old.copied(), new, rule)
    })
    .collect()
}

/// The outcome of a whole gate. It fails if it has not compared a contender that it was asked to.
pub fn overall(cells: &[GatedCell]) -> Outcome {
    let any = |outcome| cells.iter().any(|cell| cell.outcome == outcome);
    if any(Outcome::Regressed) {
        Outcome::Regressed
    } else if any(Outcome::Failed) || cells.is_empty() || !uncompared(cells).is_empty() {
        Outcome::Failed
    } else if any(Outcome::Inconclusive) {
        Outcome::Inconclusive
    } else {
        Outcome::Cleared
    }
}

/// The contenders of which no load was timed on both sides.
pub fn uncompared<'a>(cells: &[GatedCell<'a>]) -> Vec<&'a str> {
    let name = |cell: &GatedCell<'a>| cell.key.contender.name.as_str();
    let mut names = BTreeSet::from_iter(cells.iter().map(name));
    for cell in cells
        .iter()
        .filter(|it| it.slowdown.is_some() && !it.key.task.is_write())
    {
        names.remove(name(cell));
    }
    names.into_iter().collect()
}

fn judge<'a>(key: &'a CellKey, old: Option<&Cell>, new: &Cell, rule: Rule) -> GatedCell<'a> {
    let ended = |outcome, reason: String| GatedCell {
        key,
        outcome,
        seconds: None,
        slowdown: None,
        growth: Vec::new(),
        reason: Some(reason),
    };
    let Some(old) = old else {
        return ended(Outcome::New, "the base has no such cell".into());
    };
    let (own, theirs) = (new.last.note.clone(), &old.last.note);
    match (old.last.status, new.last.status) {
        (Status::Ok, Status::Ok) => {}
        (_, Status::Failed) => return ended(Outcome::Failed, own),
        (Status::Ok, Status::Unsupported) => {
            return ended(Outcome::Failed, format!("only the base can run it: {own}"));
        }
        (_, Status::Unsupported) => return ended(Outcome::Unsupported, own),
        // What the machine refused says nothing of either side.
        (_, Status::Skipped) => return ended(Outcome::Inconclusive, own),
        (Status::Skipped, _) => return ended(Outcome::Inconclusive, theirs.clone()),
        _ if old.has_worked => {
            return ended(
                Outcome::Inconclusive,
                format!("the base stopped working: {theirs}"),
            );
        }
        _ => return ended(Outcome::New, format!("in the base: {theirs}")),
    }
    if key.task.class(old.mode()) != key.task.class(new.mode()) {
        let reason = "one side gives views and the other owned tensors";
        return ended(Outcome::Inconclusive, reason.into());
    }

    let check = |what, column: fn(&Sample) -> Option<u64>, grew: fn(u64, u64) -> bool| {
        let (old, new) = (old.median(column)? as u64, new.median(column)? as u64);
        grew(old, new).then_some(Growth { what, old, new })
    };
    let file = check("file", |it| it.file_bytes, stats::file_grew).filter(|_| key.task.is_write());
    // Between two loaders, the pages of a mapped file would count against the one that maps it.
    let has_private = |it: &Cell| it.median(|it| it.private_memory_bytes).is_some();
    let are_two = old.last.profile.loader != new.last.profile.loader;
    let memory = match are_two && has_private(old) && has_private(new) {
        true => check(
            "private memory",
            |it| it.private_memory_bytes,
            stats::memory_grew,
        ),
        false => check("peak memory", |it| it.peak_memory_bytes, stats::memory_grew),
    };
    let growth = Vec::from_iter(file.into_iter().chain(memory));
    let speedup = rule.compare(&new.times, &old.times);
    let by_time = match speedup {
        Some(it) if it.is_slower() => Outcome::Regressed,
        Some(it) if it.is_faster() => Outcome::Improved,
        Some(it) if it.is_cleared() => Outcome::Cleared,
        _ => Outcome::Inconclusive,
    };
    GatedCell {
        key,
        outcome: if growth.is_empty() {
            by_time
        } else {
            Outcome::Regressed
        },
        seconds: (old.times.median().zip(new.times.median()))
            .map(|(old, new)| (old / 1e9, new / 1e9)),
        slowdown: speedup.map(|it| it.reversed()),
        growth,
        reason: (by_time == Outcome::Inconclusive).then(|| "the time budget ran out".into()),
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::model::{Cache, ContenderKey, MIB, Scenario, Task};

    /// Changes the sample of a side, which is new or not, in a round.
    pub type Script = fn(&mut Sample, bool, u32);

    /// Twelve rounds of writes for each script, on which the old side takes 10 ms.
    pub fn samples(scripts: &[Script]) -> Vec<Sample> {
        let mut samples = Vec::new();
        for (index, script) in scripts.iter().enumerate() {
            let names = ["@base", ""].map(|suffix| format!("cell{index:02}{suffix}"));
            for (side, name) in names.iter().enumerate() {
                for round in 0..12 {
                    let mut sample = Sample {
                        baseline: names[0].clone(),
                        round,
                        durable_ns: Some(10_000_000 + u64::from(round % 5) * 50_000 * side as u64),
                        peak_memory_bytes: Some(100 * MIB),
                        file_bytes: Some(64 * MIB),
                        ..Sample::default()
                    };
                    sample.cell.contender = ContenderKey::named(name);
                    script(&mut sample, side == 1, round);
                    let has_ended = sample.status != Status::Ok;
                    samples.push(sample);
                    if has_ended {
                        break;
                    }
                }
            }
        }
        samples
    }

    fn scale(sample: &mut Sample, applies: bool, percent: u64) {
        sample.durable_ns = sample
            .durable_ns
            .map(|it| if applies { it * percent / 100 } else { it });
    }

    fn end(sample: &mut Sample, applies: bool, status: Status) {
        if applies {
            (sample.status, sample.note) = (status, "why".into());
        }
    }

    const SAME: Script = |_, _, _| {};
    const SLOWER: Script = |it, new, _| scale(it, new, 115);
    const FASTER: Script = |it, new, _| scale(it, new, 80);
    const NOISY: Script = |it, new, round| scale(it, new, [25, 106, 450][round as usize % 3]);
    const LARGER: Script = |it, new, round| {
        FASTER(it, new, round);
        it.file_bytes = Some((64 + u64::from(new)) * MIB);
        it.peak_memory_bytes = Some((100 + 20 * u64::from(new)) * MIB);
    };
    const NEW: Script = |it, new, _| end(it, !new, Status::Unsupported);
    const LOST: Script = |it, new, _| end(it, new, Status::Unsupported);
    const NEITHER: Script = |it, _, _| end(it, true, Status::Unsupported);
    const BREAKS: Script = |it, new, round| end(it, new && round == 3, Status::Failed);
    const BASE_BREAKS: Script = |it, new, round| end(it, !new && round == 3, Status::Failed);
    const NOT_COLD: Script = |it, new, _| end(it, !new, Status::Skipped);
    /// Never slower, but with an interval far wider than the tolerance.
    const MAYBE_FASTER: Script = |it, new, round| scale(it, new, [100, 60][round as usize % 2]);

    pub const EVERY_ENDING: [Script; 12] = [
        SAME,
        SLOWER,
        FASTER,
        NOISY,
        LARGER,
        NEW,
        LOST,
        NEITHER,
        BREAKS,
        BASE_BREAKS,
        NOT_COLD,
        MAYBE_FASTER,
    ];

    #[test]
    fn the_worst_cell_decides() {
        let outcome = |cells: &[Script]| overall(&gate(&loads(cells, "mine"), Rule::default()));
        assert_eq!(
            outcome(&[SAME, FASTER, MAYBE_FASTER, NEW, NEITHER]),
            Outcome::Cleared
        );
        for unsure in [NOISY, BASE_BREAKS, NOT_COLD] {
            assert_eq!(outcome(&[SAME, unsure]), Outcome::Inconclusive);
        }
        for bad in [SLOWER, LARGER] {
            assert_eq!(outcome(&[SAME, NOISY, BREAKS, bad]), Outcome::Regressed);
        }
        for bad in [LOST, BREAKS] {
            assert_eq!(outcome(&[SAME, NOISY, bad]), Outcome::Failed);
        }
    }

    #[test]
    fn a_contender_that_was_never_compared_fails_the_gate() {
        for missing in [NEW, NEITHER, NOT_COLD, BASE_BREAKS] {
            let samples = [loads(&[SAME], "other"), loads(&[missing], "mine")].concat();
            let cells = gate(&samples, Rule::default());
            assert_eq!(uncompared(&cells), ["mine"]);
            assert_eq!(overall(&cells), Outcome::Failed);
        }
    }

    /// As [`samples`], but loads by one contender, of a dataset for each script.
    fn loads(scripts: &[Script], name: &str) -> Vec<Sample> {
        let mut samples = samples(scripts);
        for it in &mut samples {
            let (dataset, suffix) = it.cell.contender.name.split_at("cell00".len());
            it.cell.dataset.model = dataset.to_owned();
            it.cell.contender.name = format!("{name}{suffix}");
            it.cell.task = Task::read(Scenario::FullLoad, Cache::Warm);
            (it.baseline, it.total_ns) = (format!("{name}@base"), it.durable_ns);
        }
        samples
    }
}
