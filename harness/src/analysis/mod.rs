//! From samples to summaries, verdicts, ranks and advice.

pub mod advice;
mod cells;
pub mod challenges;
pub mod compare;
pub mod formats;
pub mod gate;
pub mod history;
pub mod metric;
mod race;
pub mod release;
pub mod select;
pub mod shortlist;
mod spread;
mod standings;
pub mod startup;
mod summary;

use std::collections::HashMap;
use std::ops::RangeInclusive;

use self::advice::Advice;
use crate::model::{CellKey, Recording, Row, RunInfo, Sample};
use crate::stats::Rule;

pub use race::{Entry, Finding, Lead, Race, headline, races};
pub use spread::Spread;
pub use standings::BEATS_RAW;
pub use summary::summarize;

/// The cells of a run, and what is known of how it was made.
#[derive(Clone, Debug, Default)]
pub struct Run {
    /// One for each read cell.
    pub rows: Vec<Row>,
    /// `None` for a CSV file that has no `run.json` beside it.
    pub info: Option<RunInfo>,
    /// Whether upstream's harness wrote it: no cache state, ranges or versions.
    pub from_upstream: bool,
    /// What was left out while reading, and why.
    pub warnings: Vec<String>,
    /// Set for a run of `advise`.
    pub advice: Option<Advice>,
    /// What the rows were derived from. A summary file has none.
    pub samples: Vec<Sample>,
    /// The first and the last timed round of each cell, where the samples are known.
    pub spans: HashMap<CellKey, RangeInclusive<u32>>,
}

impl Run {
    pub fn of_samples(info: Option<&RunInfo>, samples: &[Sample]) -> Self {
        let rule = rule_of(info);
        let model = info
            .filter(|info| info.sweep == RunInfo::ADVISE)
            .and_then(|it| it.models.first());
        Self {
            rows: summarize(samples, rule),
            info: info.cloned(),
            advice: model.map(|model| advice::advise(model, samples, rule)),
            samples: samples.to_vec(),
            spans: cells::spans(samples),
            ..Self::default()
        }
    }

    /// Whether it is a run of `regress`.
    pub fn is_gate(&self) -> bool {
        (self.info.as_ref()).is_some_and(|it| it.rule.is_some() && it.sweep != "history")
    }

    /// Whether it sets releases or builds against each other, and so ranks no loaders.
    pub fn races_releases(&self) -> bool {
        (self.info.as_ref()).is_some_and(|it| it.rule.is_some() || it.subjects.len() > 1)
    }

    /// Whether two of `cells` are in one race and yet ran one after the other, as in two waves.
    pub fn ran_apart(&self, cells: &[CellKey]) -> bool {
        let spans = Vec::from_iter(cells.iter().filter_map(|it| self.spans.get_key_value(it)));
        spans.iter().any(|(early, before)| {
            spans.iter().any(|(late, after)| {
                before.end() < after.start()
                    && (&early.dataset, early.task) == (&late.dataset, late.task)
            })
        })
    }
}

impl From<Recording> for Run {
    fn from(recording: Recording) -> Self {
        let mut run = match recording.samples.is_empty() {
            true => Self {
                rows: recording.rows,
                info: recording.info,
                ..Self::default()
            },
            false => Self::of_samples(recording.info.as_ref(), &recording.samples),
        };
        (run.from_upstream, run.warnings) = (recording.from_upstream, recording.warnings);
        run
    }
}

/// The rule by which a run is judged.
pub fn rule_of(info: Option<&RunInfo>) -> Rule {
    match info.and_then(|info| info.rule) {
        Some([margin, tolerance, error]) if error > 0.0 && error < 1.0 => Rule {
            margin,
            tolerance,
            error,
        },
        _ => Rule::default(),
    }
}
