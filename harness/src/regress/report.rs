//! A race's findings, for the terminal and for a pull request.

use std::fmt;

use super::outcome::{self, Ending, Outcome};
use crate::stats::{Rule, Verdict};
use crate::text::{self, Table};

pub struct Report {
    pub base: String,
    pub rule: Rule,
    pub seed: u64,
    /// Each with its label.
    pub cells: Vec<(String, Outcome)>,
}

impl Report {
    pub fn verdict(&self) -> Verdict {
        outcome::overall(self.cells.iter().map(|(_, outcome)| outcome))
    }

    pub fn to_markdown(&self) -> String {
        let headline = text::markdown(&self.headline());
        let (table, legend) = (self.table().to_markdown(), self.legend());
        format!("### {headline}\n\n{table}\n{legend}\n")
    }

    fn headline(&self) -> String {
        let finding = match self.verdict() {
            Verdict::Regressed => "Regressed",
            Verdict::Inconclusive => "Inconclusive",
            Verdict::Cleared | Verdict::Improved => "No regression",
        };
        format!("{finding} against {}", self.base)
    }

    fn legend(&self) -> String {
        let percent = |share: f64| (share * 1e6).round() / 1e4;
        let (margin, tolerance) = (percent(self.rule.margin), percent(self.rule.tolerance));
        format!(
            "Ratio is new time over base time, so above 1 is slower. Regressed and improved: by \
             more than {margin}%.\nCleared: slower by less than {tolerance}%, if at all. Seed {}.",
            self.seed
        )
    }

    fn table(&self) -> Table {
        let mut table = Table::new([
            "Cell",
            "Base",
            "New",
            "Ratio",
            "95% interval",
            "Rounds",
            "Verdict",
            "Note",
        ]);
        for (label, outcome) in &self.cells {
            let times = outcome.medians(|figures| Some(figures.time_ns));
            let time = |ns: u64| text::seconds(ns as f64 / 1e9);
            let ratio = outcome.ratio();
            let interval = ratio.and_then(|ratio| ratio.interval);
            let figures = [
                times.map(|(base, _)| time(base)),
                times.map(|(_, new)| time(new)),
                ratio.map(|ratio| format!("{:.3}", ratio.estimate)),
                interval.map(|(low, high)| format!("{low:.3} to {high:.3}")),
                ratio.map(|_| outcome.pairs.len().to_string()),
            ];
            let words = [word(outcome).to_owned(), note(outcome)];
            let figures = figures.map(Option::unwrap_or_default);
            table.row([label.clone()].into_iter().chain(figures).chain(words));
        }
        table
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let headline = self.headline();
        let headline = text::visible(&headline);
        write!(f, "{}\n{}\n\n{headline}", self.table(), self.legend())
    }
}

fn word(outcome: &Outcome) -> &'static str {
    match (&outcome.ending, outcome.verdict()) {
        (Ending::Failed(_), _) => "failed",
        (Ending::New(_), _) => "new",
        (_, None) => "unsupported",
        (_, Some(Verdict::Regressed)) => "regressed",
        (_, Some(Verdict::Improved)) => "improved",
        (_, Some(Verdict::Cleared)) => "cleared",
        (_, Some(Verdict::Inconclusive)) => "inconclusive",
    }
}

fn note(outcome: &Outcome) -> String {
    let ending = match &outcome.ending {
        Ending::Judged(Verdict::Inconclusive) => Some("too noisy for a verdict".to_owned()),
        Ending::Judged(_) => None,
        Ending::OutOfTime => Some("the time budget ran out".to_owned()),
        Ending::New(reason) => Some(format!("in the base: {reason}")),
        Ending::Cut(reason) | Ending::Unsupported(reason) | Ending::Failed(reason) => {
            Some(reason.clone())
        }
    };
    let growth = outcome.growth().into_iter().map(|growth| {
        let (base, new) = (text::bytes(growth.base), text::bytes(growth.new));
        format!("{} grew from {base} to {new}", growth.what)
    });
    growth.chain(ending).collect::<Vec<_>>().join("; ")
}
