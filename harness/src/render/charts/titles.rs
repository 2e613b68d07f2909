//! What a chart has found, as its title. It claims no more than the verdicts support.

use super::Source;
use crate::analysis::metric::{Metric, Operation};
use crate::analysis::select::{beats_raw, by_state, cache_words, filter, on_one_storage};
use crate::model::{Row, Verdict};
use crate::render::sentences::speed;

impl Source<'_> {
    /// Who was best at `job`, such as `loading Llama 3.2 1B`, in the first state of `rows`.
    pub(super) fn winner(&self, rows: &[&Row], metric: Metric, job: &str) -> String {
        let ranked = first_race(rows, metric);
        let (Some(operation), [first, _, ..]) = (metric.judged, &ranked[..]) else {
            return self.range(rows, metric, job);
        };
        let task = format!("{job}{}", condition(first, operation));
        if operation.is_distrusted(first) {
            return format!("This race at {task} cannot be trusted");
        }
        let Some(place) = self.rank(first, operation) else {
            return format!(
                "{}, but the rounds name no winner",
                self.range(rows, metric, job)
            );
        };
        let leaders = filter(&ranked, |row| {
            let own = self.rank(row, operation);
            own == Some(place) || own.is_some() && operation.standing(row).rank == Some(1)
        });
        let name = |row: &Row| self.names.of(row);
        let best = if place == 1 {
            "fastest"
        } else {
            "fastest of these"
        };
        let who = match leaders[..] {
            [only] => format!("{} is {best}", name(only)),
            _ if leaders.len() == ranked.len() => {
                return format!("No loader is clearly ahead at {task}");
            }
            [one, other] => format!("{} and {} tie for {best}", name(one), name(other)),
            _ => format!("{} loaders tie for {best}", leaders.len()),
        };
        let verdict = |row: &Row| operation.standing(row).verdict;
        let last = leaders[leaders.len() - 1];
        let next = ranked
            .iter()
            .find(|it| it.profile.library != last.profile.library);
        let over = match self.baseline(last, metric) {
            Some(it)
                if leaders
                    .iter()
                    .all(|row| verdict(row) == Some(Verdict::Faster)) =>
            {
                Some(it)
            }
            _ => next.copied().filter(|it| {
                leaders.len() == 1
                    && operation.is_baseline(last)
                    && verdict(it) == Some(Verdict::Slower)
            }),
        };
        let lead = over.and_then(|over| {
            let speedup = metric.speedup(last, over).filter(|&it| it > 1.0)?;
            let at_least = if leaders.len() > 1 { "at least " } else { "" };
            Some(format!(
                ": {at_least}{} than {}",
                speed(speedup),
                name(over)
            ))
        });
        format!("{who} at {task}{}", lead.unwrap_or_default())
    }

    /// The best and the worst median at `job`, in the first state of `rows`.
    pub(super) fn range(&self, rows: &[&Row], metric: Metric, job: &str) -> String {
        let ranked = first_race(rows, metric);
        let shown = |row: &Row| {
            metric
                .of(row)
                .map_or(String::new(), |it| metric.unit.show(it.median))
        };
        let figure = |row: &Row| format!("{} with {}", shown(row), self.names.of(row));
        let (first, rest) = job.split_at(1);
        let job = first.to_uppercase() + rest;
        let state = |row| condition(row, metric.judged.unwrap_or(Operation::Read));
        match ranked[..] {
            [] => format!("{job}: no loader has a figure"),
            [only] => format!("{job}{}: {}", state(only), figure(only)),
            [best, .., worst] if shown(best) == shown(worst) => {
                format!("{job}{}: {} with every loader", state(best), shown(best))
            }
            [best, .., worst] => {
                let (state, best, worst) = (state(best), figure(best), figure(worst));
                format!("{job}{state}: at best {best}, at worst {worst}")
            }
        }
    }
}

/// The contenders with a figure in the first state that has any, best first.
fn first_race<'a>(rows: &[&'a Row], metric: Metric) -> Vec<&'a Row> {
    let operation = metric.judged.unwrap_or(Operation::Read);
    let ranked = filter(rows, |row| {
        let is_too_quick = beats_raw(&row.profile, operation.standing(row));
        row.profile.is_ranked() && !is_too_quick && metric.of(row).is_some()
    });
    match by_state(&ranked).first() {
        Some((_, rows)) if operation == Operation::Read => metric.sorted(rows),
        _ => metric.sorted(&on_one_storage(&ranked)),
    }
}

/// Such as ` when cold`.
pub(super) fn condition(row: &Row, operation: Operation) -> String {
    let task = operation.key(row).task;
    let processes = (task.processes > 1).then(|| format!(" in {} processes", task.processes));
    let cache = task.cache.map(|it| format!(" {}", cache_words(it)[1]));
    let storage = (!task.storage.is_local()).then(|| format!(" on {}", task.storage.label()));
    let cast = task.cast.map(|dtype| format!(" as {dtype}"));
    [cast, processes, cache, storage]
        .into_iter()
        .flatten()
        .collect()
}
