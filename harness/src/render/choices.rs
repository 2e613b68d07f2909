//! Which contender to choose, with ties called ties.

use super::draw::Spread;
use super::metric::{Metric, is_on_cpu, is_owned_load};
use super::select::{by_cache, describe, filter, group, label, one_size_each, writes};
use crate::analysis::Run;
use crate::model::{Role, Row};
use crate::text;

/// Medians this close are a tie even when their ranges are apart: where a file lands on the disk
/// moves all its samples by a few percent.
const MEASURED_TIE: f64 = 0.05;
/// File sizes repeat exactly, but nobody would choose a format for less.
const SIZE_TIE: f64 = 0.01;

pub const RULE: &str = "Contenders tie when their ranges overlap or their medians are within 5% \
    (1% for file size), so a wide range can tie a contender that is slower than the next. Only loads \
    into the caller's own memory are ranked. The ceiling, raw, is no format, so it is never a choice.";

/// The choices for one dataset.
pub struct Advice {
    pub subject: String,
    pub data: String,
    pub choices: Vec<Choice>,
}

pub struct Choice {
    pub goal: String,
    /// The best, then those that tie with it.
    pub best: Vec<String>,
    /// Their figure, or the span of their figures.
    pub figure: String,
    /// The first that does not tie, and by how much; or why there is none.
    pub next: String,
}

impl Choice {
    /// Such as `gguf` or `Tie: gguf, npz`.
    pub fn verdict(&self) -> String {
        let tie = if self.best.len() > 1 { "Tie: " } else { "" };
        format!("{tie}{}", self.best.join(", "))
    }
}

/// Advice for each dataset that was loaded whole, headline first.
pub fn advise(run: &Run) -> Vec<Advice> {
    let all: Vec<&Row> = run.rows.iter().collect();
    let loads = filter(&all, |row| {
        is_owned_load(row) && row.profile.role != Role::Ceiling && is_on_cpu(row)
    });
    let mut advice = Vec::new();
    for (family, rows) in one_size_each(&loads) {
        let mut choices = Vec::new();
        for (cache, rows) in by_cache(&rows) {
            let goal = format!("Load, {}", cache.to_lowercase());
            choices.extend(choose(&goal, &rows, Metric::READ_TIME, MEASURED_TIE));
        }
        let written = writes(&rows);
        let durable = choose(
            "Save, on disk",
            &written,
            Metric::DURABLE_TIME,
            MEASURED_TIE,
        );
        choices.extend(durable);
        let returned = choose(
            "Save, call returns",
            &written,
            Metric::WRITE_TIME,
            MEASURED_TIE,
        );
        choices.extend(returned);

        // Size and memory hardly depend on the cache, so one state stands for both.
        let once = by_cache(&rows).pop().map_or(Vec::new(), |(_, rows)| rows);
        let own_files = filter(&once, |row| row.profile.file_of.is_empty());
        choices.extend(choose("File size", &own_files, Metric::FILE_SIZE, SIZE_TIE));
        choices.extend(choose(
            "Peak memory",
            &once,
            Metric::PEAK_MEMORY,
            MEASURED_TIE,
        ));
        let measured = filter(&rows, |row| Metric::READ_TIME.of(row).is_some());
        let count = match group(&measured, label).len() {
            1 => "1 contender".to_owned(),
            count => format!("{count} contenders"),
        };
        if !choices.is_empty() {
            advice.push(Advice {
                subject: family.subject().to_owned(),
                data: format!("{}, {count} measured", describe(&rows)),
                choices,
            });
        }
    }
    advice
}

/// `metric` is one where less is better.
fn choose(goal: &str, rows: &[&Row], metric: Metric, margin: f64) -> Option<Choice> {
    let ranked = metric.rank(rows).into_iter();
    let ranked: Vec<(String, Spread)> =
        (ranked.filter_map(|row| Some((label(row), metric.of(row)?)))).collect();
    let best = ranked.first().filter(|(_, best)| best.median > 0.0)?.1;
    let (tied, behind): (Vec<_>, Vec<_>) = (ranked.into_iter()).partition(|(_, value)| {
        value.overlaps(best) || value.median <= best.median * (1.0 + margin)
    });

    let [first, last] = [best, tied[tied.len() - 1].1].map(|value| metric.unit.show(value.median));
    Some(Choice {
        goal: goal.to_owned(),
        figure: if first == last {
            first
        } else {
            format!("{first} to {last}")
        },
        next: match behind.first() {
            Some((name, next)) => {
                format!(
                    "{name}, {}× as much",
                    text::figure(next.median / best.median)
                )
            }
            None if tied.len() == 1 => "no other was measured".to_owned(),
            None if best.is_unsteady() => {
                format!(
                    "none: the samples of {} differ more than twofold; take more runs",
                    tied[0].0
                )
            }
            None => "all tie".to_owned(),
        },
        best: tied.into_iter().map(|(name, _)| name).collect(),
    })
}
