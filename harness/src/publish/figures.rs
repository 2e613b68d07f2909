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

    /// The content of a block, which may have named the `folder` of its run.
    pub fn content(
        &self,
        kind: Kind,
        name: &str,
        folder: Option<&str>,
        gallery: &mut Gallery,
    ) -> Option<String> {
        let quote = |lines: String| Some(format!("```text\n{}\n```\n", lines.trim()));
        let chart = match (kind, name) {
            (Kind::Table, "choices") => return self.choices.clone(),
            (Kind::Table, "advice") => return quote(advice::screen(self.advice.as_ref()?, None)),
            (Kind::Table, "answer") => return quote(advice::opening(self.advice.as_ref()?)),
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
            Kind::Table => tables::chart_markdown(chart),
            _ => gallery.show(chart.clone(), folder),
        })
    }
}

/// The charts that one page shows, under the names of their files in `plots/`.
pub(super) struct Gallery {
    /// From the page's folder to the root.
    up: String,
    pub charts: Vec<Chart>,
}

impl Gallery {
    pub fn of(page: &Path) -> Self {
        Self {
            up: "../".repeat(page.components().count() - 1),
            charts: Vec::new(),
        }
    }

    /// The Markdown that shows `chart`, which is of the run in `folder` if a block named one.
    pub fn show(&mut self, mut chart: Chart, folder: Option<&str>) -> String {
        if let Some(folder) = folder {
            chart.name = format!("{folder}-{}", chart.name);
        }
        let title = text::markdown(&chart.title);
        let image = format!("![{title}]({}plots/{}.png)\n", self.up, chart.name);
        self.charts.push(chart);
        image
    }
}
