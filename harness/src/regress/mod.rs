//! Racing this build against another, in pairs of samples, until each cell has a verdict.
//!
//! ```text
//! base (a binary) + plan → track (real samples) → race (rounds, by `stats::Rule`) → report
//! ```

mod base;
mod outcome;
mod race;
mod report;
#[cfg(test)]
mod tests;
mod track;

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

pub use base::Base;
pub use report::Report;

use crate::plan::Plan;
use crate::runner::Scratch;
use crate::stats::Rule;

#[derive(Clone, Copy, Debug)]
pub struct Options<'a> {
    /// As in [`Rule`].
    pub margin: f64,
    /// As in [`Rule`].
    pub tolerance: f64,
    pub budget: Duration,
    /// A folder on the disk under test.
    pub dir: &'a Path,
}

/// Races this build against `base` on the cells of `plan`.
pub fn run(base: Base, plan: &Plan, options: Options) -> Result<Report> {
    let scratch = Scratch::create(options.dir)?;
    let mut track = track::Workers::new(&base, plan, scratch.path(), options.budget)?;
    let labels = track.labels();
    let rule = Rule {
        margin: options.margin,
        tolerance: options.tolerance,
        cells: labels.len(),
    };
    let outcomes = race::race(&mut track, rule, plan.settings.seed)?;
    Ok(Report {
        base: base.label,
        rule,
        seed: plan.settings.seed,
        cells: labels.into_iter().zip(outcomes).collect(),
    })
}
