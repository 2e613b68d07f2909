//! One run, as its charts and its report see it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::analysis::metric::Operation;
use crate::analysis::select::{Family, beats_raw, compressing, contenders, excuse, filter, state};
use crate::analysis::shortlist::places;
use crate::analysis::{BEATS_RAW, Run, races, rule_of};
use crate::model::{CellKey, Row, Status, Subject};
use crate::render::draw::{Chart, Colour, Panel};
use crate::render::names::Names;
use crate::render::{palette, provenance};
use crate::text;

/// A failure can quote many lines of a worker's output, which the report has whole.
const LONGEST_REASON: usize = 160;

/// The user's wishes.
#[derive(Debug, Default)]
pub struct Options {
    /// The contenders to show, or none for all. Verdicts and ranks stay those of the whole race.
    pub formats: Vec<String>,
    pub title: Option<String>,
    /// Contenders, and what to call them.
    pub labels: Vec<(String, String)>,
    /// The contenders that stand out, in place of those that the run is about.
    pub highlight: Vec<String>,
    /// The name of the site that the report is part of, and leads back to.
    pub site: Option<String>,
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
            ranks: places(&races(&run.rows), rule_of(run.info.as_ref())),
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

    /// What the charts call the contender of `row`.
    pub fn name(&self, row: &Row) -> String {
        self.names.of(row)
    }

    /// The cell's place, if verdicts support it.
    pub fn rank(&self, row: &Row, operation: Operation) -> Option<u64> {
        self.ranks.get(&operation.key(row)).copied()
    }

    /// Whether `row` is to stand out.
    pub(super) fn highlights(&self, row: &Row) -> bool {
        let mut wanted = &self.options.highlight;
        if let (Some([subject]), true) = (self.subjects(), wanted.is_empty()) {
            wanted = &subject.contenders;
        }
        wanted.iter().any(|it| row.contender.answers_to(it))
    }

    fn subjects(&self) -> Option<&'a [Subject]> {
        Some(&self.run.info.as_ref()?.subjects)
    }

    pub(super) fn has_highlight(&self) -> bool {
        self.rows.iter().any(|row| self.highlights(row))
    }

    pub(super) fn colour(&self, row: &Row) -> Colour {
        match self.has_highlight() {
            true if self.highlights(row) => palette::ACCENT,
            true => palette::PLAIN,
            false => palette::colour(row),
        }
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
        let is_too_quick = |row: &Row| {
            operations.contains(&Operation::Read) && beats_raw(&row.profile, &row.standing)
        };
        let too_quick = filter(rows, is_too_quick).into_iter();
        let too_quick = BTreeSet::from_iter(too_quick.map(|row| self.names.of(row)));
        let doubts = [
            provenance::distrust(rows, operations),
            provenance::apart(self.run, rows, operations),
        ];
        let mut warnings = Vec::from_iter(doubts.into_iter().flatten());
        warnings.extend(
            too_quick
                .iter()
                .map(|name| format!("{name} is {BEATS_RAW}.")),
        );
        warnings.extend(self.absences(rows, &[Status::Failed]));
        let mut footer = self.absences(rows, &[Status::Unsupported, Status::Skipped]);
        footer.extend(provenance::footer(self.run, rows, operations));
        Chart {
            name: format!("{kind}-{}", Family::of(rows[0]).slug()),
            title,
            subtitle,
            warnings,
            key: self.key(rows, &panels),
            rows: panels,
            in_columns: false,
            footer,
        }
    }

    fn key(&self, rows: &[&Row], panels: &[Vec<Panel>]) -> String {
        if panels
            .iter()
            .flatten()
            .all(|it| matches!(it, Panel::Heat(_)))
        {
            return String::new();
        }
        let drawn = filter(rows, |row| {
            row.status == Status::Ok && row.profile.is_ranked()
        });
        let colours = match drawn
            .iter()
            .any(|row| self.colour(row) != self.colour(drawn[0]))
        {
            true if !self.has_highlight() => "Each file format has a colour. ",
            _ => "",
        };
        colours.to_owned() + &legend(rows, panels)
    }

    /// A sentence for each reason that some of `rows` ended with one of `statuses`.
    fn absences(&self, rows: &[&Row], statuses: &[Status]) -> Vec<String> {
        let mut reasons: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        for row in filter(rows, |row| statuses.contains(&row.status)) {
            let mut name = self.names.of(row);
            let is_own = |it: &&Row| it.contender == row.contender && it.dataset == row.dataset;
            if rows.iter().any(|it| is_own(it) && it.status == Status::Ok) {
                name += &format!(" ({})", state(row.task).to_lowercase());
            }
            reasons.entry(excuse(row)).or_default().insert(name);
        }
        let sentence = |(reason, names): (String, BTreeSet<String>)| {
            let end = reason.floor_char_boundary(LONGEST_REASON);
            let stop = if end < reason.len() { "…" } else { "." };
            let names = text::list(&Vec::from_iter(names));
            format!(
                "Not shown: {names}; {}{stop}",
                reason[..end].replace('`', "")
            )
        };
        reasons.into_iter().map(sentence).collect()
    }
}

/// What the whiskers of `panels` mean, and how one of their `rows` can lie below the floor.
pub(super) fn legend(rows: &[&Row], panels: &[Vec<Panel>]) -> String {
    let has_floor = panels
        .iter()
        .flatten()
        .any(|it| matches!(it, Panel::Bars(it) if it.unit == "ms"));
    provenance::legend(panels, provenance::WHISKERS)
        + if has_floor { below_floor(rows) } else { "" }
}

pub(super) fn below_floor(rows: &[&Row]) -> &'static str {
    match compressing(rows)
        .iter()
        .any(|row| row.standing.of_raw > Some(1.0))
    {
        true => " A compressed file has fewer bytes, so it can beat the floor.",
        false => "",
    }
}
