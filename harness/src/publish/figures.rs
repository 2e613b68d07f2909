//! What some published runs have for the marked blocks.

use std::path::Path;

use super::blocks::Kind;
use crate::analysis::Run;
use crate::analysis::advice::Advice;
use crate::render::{Chart, advice, charts, tables};
use crate::text;

pub(super) struct Figures {
    pub charts: Vec<Chart>,
    choices: Option<String>,
    advice: Option<Advice>,
}

impl Figures {
    /// Each figure comes from the first of `runs` that has it.
    pub fn of(runs: &[&Run]) -> Self {
        let mut all: Vec<Chart> = Vec::new();
        for chart in runs.iter().flat_map(|run| charts::all(run)) {
            if all.iter().all(|earlier| earlier.name != chart.name) {
                all.push(chart);
            }
        }
        Self {
            charts: all,
            choices: runs.iter().find_map(|run| tables::choices_markdown(run)),
            advice: runs.iter().find_map(|run| run.advice.clone()),
        }
    }

    /// The content of a block on `page`, and the chart that it shows. A chart's file gets `prefix`.
    pub fn content(
        &self,
        kind: Kind,
        name: &str,
        prefix: &str,
        page: &Path,
    ) -> Option<(String, Option<Chart>)> {
        let chart = match (kind, name) {
            (Kind::Table, "choices") => return Some((self.choices.clone()?, None)),
            (Kind::Table, "advice") => {
                let screen = advice::screen(self.advice.as_ref()?, None);
                return Some((format!("```text\n{}\n```\n", screen.trim()), None));
            }
            (_, "headline" | "leaders") => {
                let own = self
                    .charts
                    .iter()
                    .find(|chart| chart.name == charts::HEADLINE);
                own.or(self.charts.first())?
            }
            (_, name) => self.charts.iter().find(|chart| chart.name == name)?,
        };
        Some(match kind {
            Kind::Table => (tables::chart_markdown(chart), None),
            Kind::Chart => {
                let name = format!("{prefix}{}", chart.name);
                let up = "../".repeat(page.components().count() - 1);
                let title = text::markdown(&chart.title);
                let image = format!("![{title}]({up}plots/{name}.png)\n");
                let chart = chart.clone();
                (image, Some(Chart { name, ..chart }))
            }
        })
    }
}
