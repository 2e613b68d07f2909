//! The findings of `regress`, for the terminal and for a pull request.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use crate::analysis::gate::{GatedCell, Outcome, overall};
use crate::stats::Rule;
use crate::text::{self, Table};

pub struct GateReport<'a> {
    /// What the new side was raced against.
    pub base: &'a str,
    pub rule: Rule,
    pub seed: u64,
    pub cells: &'a [GatedCell<'a>],
    /// What the sweep names and the gate could not race, by reason.
    pub left_out: &'a BTreeMap<String, BTreeSet<String>>,
}

impl GateReport<'_> {
    /// A row for each cell.
    pub fn table(&self) -> Table {
        let header = [
            "Cell",
            "Base",
            "New",
            "Ratio",
            "95% interval",
            "Rounds",
            "Verdict",
            "Note",
        ];
        let mut table = Table::new(header);
        for cell in self.cells {
            let key = cell.key;
            let label = format!(
                "{} {}, {}",
                key.contender.label(),
                key.task.label(),
                key.dataset.label()
            );
            let words = [cell.outcome.to_string(), note(cell)];
            table.row([label].into_iter().chain(figures(cell)).chain(words));
        }
        table
    }

    pub fn to_markdown(&self) -> String {
        let omissions = self
            .omissions()
            .map(|line| format!("- {}\n", text::markdown(&line)));
        let omissions = match String::from_iter(omissions) {
            none if none.is_empty() => none,
            list => format!("Not compared:\n\n{list}\n"),
        };
        let (headline, table) = (text::markdown(&self.headline()), self.table().to_markdown());
        format!("### {headline}\n\n{table}\n{omissions}{}\n", self.legend())
    }

    pub fn headline(&self) -> String {
        let finding = match overall(self.cells) {
            Outcome::Regressed => "Regressed",
            Outcome::Failed => "Failed",
            Outcome::Inconclusive => "Inconclusive",
            _ => "No regression",
        };
        let unraced = |it: &&GatedCell| matches!(it.outcome, Outcome::New | Outcome::Unsupported);
        let omitted = self.left_out.values().map(BTreeSet::len).sum::<usize>();
        match omitted + self.cells.iter().filter(unraced).count() {
            0 => format!("{finding} against {}", self.base),
            count => format!("{finding} against {}, with {count} not compared", self.base),
        }
    }

    fn omissions(&self) -> impl Iterator<Item = String> {
        let lines = |(reason, names): (&String, &BTreeSet<String>)| {
            Vec::from_iter(names.iter().map(|name| format!("{name}: {reason}")))
        };
        self.left_out.iter().flat_map(lines)
    }

    pub fn legend(&self) -> String {
        let percent = |share: f64| (share * 1e6).round() / 1e4;
        let (margin, tolerance) = (percent(self.rule.margin), percent(self.rule.tolerance));
        format!(
            "Ratio is new time over base time, so above 1 is slower. The intervals hold together \
             with 95% confidence. Regressed and improved: by more than {margin}%. Cleared: slower \
             by less than {tolerance}%, if at all. Seed {}.",
            self.seed
        )
    }
}

impl fmt::Display for GateReport<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for cells in self.cells.chunk_by(|a, b| a.key.dataset == b.key.dataset) {
            let mut table = Table::new(["Cell", "Base", "New", "Ratio", "95% interval", "Verdict"]);
            let label =
                |it: &GatedCell| format!("{} {}", it.key.contender.label(), it.key.task.label());
            for cell in cells {
                let figures = figures(cell).into_iter().take(4);
                table.row(
                    [label(cell)]
                        .into_iter()
                        .chain(figures)
                        .chain([cell.outcome.to_string()]),
                );
            }
            write!(
                f,
                "\n{}{table}",
                text::paragraph(&cells[0].key.dataset.label(), "")
            )?;
            for (cell, note) in cells.iter().map(|cell| (cell, note(cell))) {
                if !note.is_empty() {
                    write!(
                        f,
                        "{}",
                        text::paragraph(&format!("{}: {note}", label(cell)), "  ")
                    )?;
                }
            }
        }
        writeln!(f)?;
        for line in self.omissions() {
            write!(
                f,
                "{}",
                text::paragraph(&format!("Not compared: {line}"), "")
            )?;
        }
        let [legend, headline] =
            [self.legend(), self.headline()].map(|it| text::paragraph(&it, ""));
        write!(f, "{legend}\n{headline}")
    }
}

/// Both times, the ratio, its interval and the rounds.
fn figures(cell: &GatedCell) -> [String; 5] {
    let interval = cell.slowdown.and_then(|it| it.interval);
    let figures = [
        cell.seconds.map(|(old, _)| text::seconds(old)),
        cell.seconds.map(|(_, new)| text::seconds(new)),
        cell.slowdown.map(|it| format!("{:.3}", it.speedup)),
        interval.map(|it| format!("{:.3} to {:.3}", it.low, it.high)),
        cell.slowdown.map(|it| it.rounds.to_string()),
    ];
    figures.map(Option::unwrap_or_default)
}

fn note(cell: &GatedCell) -> String {
    let growth = cell.growth.iter().map(|growth| {
        let (old, new) = (text::bytes(growth.old), text::bytes(growth.new));
        format!("{} grew from {old} to {new}", growth.what)
    });
    // Beside a regression, or beside an interval this wide, a bound would only soothe.
    let has_passed = matches!(cell.outcome, Outcome::Cleared | Outcome::Improved);
    let ruled_out = (cell.slowdown.filter(|_| has_passed))
        .and_then(|it| it.interval)
        .map(|it| match it.high - 1.0 {
            ..=0.0 => "any slowdown is ruled out".to_owned(),
            most => format!(
                "a slowdown over {:.1}% is ruled out",
                (most * 1e3).ceil() / 10.0
            ),
        });
    Vec::from_iter(growth.chain(cell.reason.clone()).chain(ruled_out)).join("; ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::gate::gate;
    use crate::analysis::gate::tests::{EVERY_ENDING, samples};

    #[test]
    fn every_ending_is_reported() {
        let samples = samples(&EVERY_ENDING);
        let report = GateReport {
            base: "v1|<b>",
            rule: Rule::default(),
            seed: 0,
            cells: &gate(&samples, Rule::default()),
            left_out: &[("it is yours".to_owned(), ["mine".to_owned()].into())].into(),
        };
        insta::assert_snapshot!("terminal", report);
        insta::assert_snapshot!("markdown", report.to_markdown());
    }
}
