//! The questions that a run can answer, one function each.
//!
//! Each looks at all rows and returns a chart for every dataset that has its answer, so a sweep and
//! a single run need no separate treatment.

mod checkpoint;
mod compression;
mod conditions;
mod disks;
mod formats;
mod headline;
mod loader;
mod panels;
mod reads;
mod remote;
mod scaling;
mod source;
mod startup;
mod titles;
mod writes;

use std::collections::BTreeMap;

pub use headline::NAME as HEADLINE;
pub use source::{Options, Source};

use super::draw::Chart;
use crate::analysis::Run;

type Question = fn(&Source) -> Vec<Chart>;

/// A heading in the report, with its charts.
pub type Section = (&'static str, Vec<Chart>);

const QUESTIONS: [(&str, Question); 21] = [
    ("Release by release", |it| {
        super::history::of_one_run(it.run)
    }),
    ("Loaders and conditions", conditions::conditions),
    ("Headline", headline::headline),
    ("Loading", reads::load),
    ("Loading from a store", remote::load),
    ("Each library's quickest way", reads::fastest),
    ("Loading in another type", reads::cast),
    ("Start-up", startup::startup),
    ("Saving", writes::write),
    ("Training checkpoints", checkpoint::checkpoint),
    ("Format and loader", formats::matrix),
    ("Each format with its best loader", formats::best_loader),
    ("Views and copies", reads::zero_copy),
    ("Several processes", reads::processes),
    ("Tensor parallelism", reads::tensor_parallel),
    ("Loading a few tensors", reads::selective),
    ("Loading, by size", scaling::read_by_size),
    ("Saving, by size", scaling::write_by_size),
    ("Compression", compression::compression),
    ("Memory", reads::memory),
    ("Data loader", loader::loader),
];

/// The charts of `sources` under their headings. The first is the headline.
pub fn sections(sources: &[Source]) -> Vec<Section> {
    let answer = |ask: Question| match sources {
        [only] => ask(only),
        _ => disks::side_by_side(sources.iter().map(|it| (it.heading.as_str(), ask(it)))),
    };
    let mut sections = Vec::from(QUESTIONS.map(|(heading, ask)| (heading, answer(ask))));
    sections.retain(|(_, charts)| !charts.is_empty());

    let title = sources.first().and_then(|it| it.options.title.as_ref());
    let mut uses: BTreeMap<String, usize> = BTreeMap::new();
    for chart in sections.iter_mut().flat_map(|(_, charts)| charts) {
        // Two models, or one distribution in two dtypes, would otherwise share a file.
        let count = uses.entry(chart.name.clone()).or_default();
        *count += 1;
        if *count > 1 {
            chart.name += &format!("-{count}");
        }
        match title {
            Some(title) if chart.name == headline::NAME => {
                let finding = std::mem::replace(&mut chart.title, title.clone());
                chart.subtitle = format!("{finding}. {}", chart.subtitle);
            }
            Some(title) => chart.subtitle = format!("{title}. {}", chart.subtitle),
            None => {}
        }
    }
    sections
}

/// What the headline chart of `run` has found.
pub fn finding(run: &Run) -> Option<String> {
    let options = Options::default();
    Some(headline::headline(&Source::new(run, &options)).pop()?.title)
}

/// The charts of `run`, headline first.
pub fn all(run: &Run) -> Vec<Chart> {
    let sections = sections(&[Source::new(run, &Options::default())]);
    sections
        .into_iter()
        .flat_map(|(_, charts)| charts)
        .collect()
}
