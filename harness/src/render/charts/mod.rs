//! The questions that a run can answer, one function each.
//!
//! Each looks at all rows and returns a chart for every dataset that has its answer, so a sweep and
//! a single run need no separate treatment.

mod compression;
mod cross_format;
mod loader;
pub(super) mod panels;
mod reads;
mod scaling;
mod writes;

use std::collections::BTreeMap;

use super::draw::{Chart, Panel};
use super::select::Family;
use super::{palette, provenance};
use crate::analysis::Run;
use crate::model::Row;

type Question = fn(&Source) -> Vec<Chart>;

/// Each question under its heading in the report.
const QUESTIONS: [(&str, Question); 11] = [
    ("Loading", reads::load),
    ("Saving", writes::write),
    ("One file, two readers", cross_format::cross_format),
    ("Views and copies", reads::zero_copy),
    ("Each library's quickest way", reads::fastest),
    ("Loading a few tensors", reads::selective),
    ("Loading, by size", scaling::read_by_size),
    ("Saving, by size", scaling::write_by_size),
    ("Compression", compression::compression),
    ("Memory", reads::memory),
    ("Data loader", loader::loader),
];

/// The charts of `run` under their headings. The first is its headline.
pub fn sections(run: &Run) -> Vec<(&'static str, Vec<Chart>)> {
    let source = Source {
        run,
        rows: run.rows.iter().collect(),
    };
    let mut sections = Vec::from(QUESTIONS.map(|(heading, ask)| (heading, ask(&source))));
    sections.retain(|(_, charts)| !charts.is_empty());

    // Two models, or one distribution in two dtypes, would otherwise share a file.
    let mut uses: BTreeMap<String, usize> = BTreeMap::new();
    for chart in sections.iter_mut().flat_map(|(_, charts)| charts) {
        let count = uses.entry(chart.name.clone()).or_default();
        *count += 1;
        if *count > 1 {
            chart.name += &format!("-{count}");
        }
    }
    sections
}

/// The charts of `run`, headline first.
pub fn all(run: &Run) -> Vec<Chart> {
    let sections = sections(run).into_iter();
    sections.flat_map(|(_, charts)| charts).collect()
}

struct Source<'a> {
    run: &'a Run,
    rows: Vec<&'a Row>,
}

impl Source<'_> {
    /// A chart of `rows`, which are not empty, named after `kind` and their dataset.
    fn chart(
        &self,
        kind: &str,
        rows: &[&Row],
        [title, subtitle]: [String; 2],
        panels: Vec<Vec<Panel>>,
    ) -> Chart {
        Chart {
            name: format!("{kind}-{}", Family::of(rows[0]).slug()),
            title,
            subtitle,
            rows: panels,
            key: palette::KEY,
            footer: provenance::footer(self.run, rows),
        }
    }
}
