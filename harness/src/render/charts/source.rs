//! One run, as its charts and its report see it.

use std::collections::HashMap;

use crate::analysis::metric::Operation;
use crate::analysis::select::{Family, contenders, filter};
use crate::analysis::shortlist::supported_ranks;
use crate::analysis::{Run, races, rule_of};
use crate::model::{CellKey, Row};
use crate::render::draw::{Chart, Panel};
use crate::render::names::Names;
use crate::render::{palette, provenance};

/// The user's wishes.
#[derive(Debug, Default)]
pub struct Options {
    /// The contenders to show, or none for all. Verdicts and ranks stay those of the whole race.
    pub formats: Vec<String>,
    pub title: Option<String>,
    /// Contenders, and what to call them.
    pub labels: Vec<(String, String)>,
}

impl Options {
    fn shows(&self, row: &Row) -> bool {
        self.formats.is_empty() || self.formats.iter().any(|it| row.contender.answers_to(it))
    }
}

pub struct Source<'a> {
    pub run: &'a Run,
    pub options: &'a Options,
    /// What tells it from the runs beside it. Empty if there are none.
    pub heading: String,
    /// The rows to draw.
    pub(super) rows: Vec<&'a Row>,
    pub(super) names: Names<'a>,
    ranks: HashMap<CellKey, u64>,
}

impl<'a> Source<'a> {
    pub fn new(run: &'a Run, options: &'a Options) -> Self {
        let rows = filter(&contenders(&run.rows), |row| options.shows(row));
        Self {
            run,
            options,
            heading: String::new(),
            names: Names::new(&rows, &options.labels),
            rows,
            ranks: supported_ranks(&races(&run.rows), rule_of(run.info.as_ref())),
        }
    }

    /// Each of the named `runs` under its disk, and under its name too where that is not enough.
    pub fn by_disk(runs: &'a [(String, Run)], options: &'a Options) -> Vec<Self> {
        let disks = Vec::from_iter(runs.iter().map(|(_, run)| provenance::disks(run)));
        let source = |((name, run), disk): (&'a (String, Run), &String)| {
            let heading = match disks.iter().filter(|it| *it == disk).count() {
                _ if runs.len() == 1 => String::new(),
                _ if disk.is_empty() => name.clone(),
                1 => disk.clone(),
                _ => format!("{disk}, {name}"),
            };
            Self {
                heading,
                ..Self::new(run, options)
            }
        };
        runs.iter().zip(&disks).map(source).collect()
    }

    /// The rows to list, among which the control has a place.
    pub fn cells(&self) -> impl Iterator<Item = &'a Row> {
        self.run.rows.iter().filter(|row| self.options.shows(row))
    }

    /// The cell's rank, if verdicts support it.
    pub fn rank(&self, row: &Row, operation: Operation) -> Option<u64> {
        self.ranks.get(&operation.key(row)).copied()
    }

    /// A chart of the `operations` of `rows`, which are not empty, named after `kind` and their
    /// dataset.
    pub(super) fn chart(
        &self,
        kind: &str,
        rows: &[&Row],
        operations: &[Operation],
        [title, subtitle]: [String; 2],
        panels: Vec<Vec<Panel>>,
    ) -> Chart {
        let legend = Some(provenance::legend(&panels)).filter(|it| !it.is_empty());
        let footer = legend
            .into_iter()
            .chain(provenance::footer(self.run, rows, operations));
        let warnings = [
            provenance::distrust(rows, operations),
            provenance::apart(self.run, rows, operations),
        ];
        Chart {
            name: format!("{kind}-{}", Family::of(rows[0]).slug()),
            title,
            subtitle,
            warnings: warnings.into_iter().flatten().collect(),
            rows: panels,
            in_columns: false,
            key: palette::KEY,
            footer: footer.collect(),
        }
    }
}
