//! Publishing: `results/NAME/` is the record, and the marked blocks of the README and docs, their
//! charts in `plots/` and the site are derived from it.

mod blocks;
mod figures;
mod site;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use walkdir::WalkDir;

use self::blocks::Block;
use self::figures::Figures;
use crate::analysis::Run;
use crate::analysis::history::history;
use crate::model::Status;
use crate::render::{self, Chart};
use crate::store::{self, replace};
use crate::text;

/// What a block holds while no published run has its figures.
const NOT_PUBLISHED: &str = "No published run has these figures yet.\n";

/// Copies the run in `folder` to `results/NAME` under `root`. Returns what a reader would hold
/// against it.
pub fn add_run(root: &Path, folder: &Path, name: &str, force: bool) -> Result<Vec<String>> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._+-".contains(c);
    ensure!(
        name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(is_plain)
            && !name.eq_ignore_ascii_case("local"),
        "`{}` cannot name a published run; use letters, digits and `._+-`, as in 0.1.0",
        text::visible(name)
    );
    let (info, samples) = store::read_whole(folder)?;
    let shown = folder.display();
    ensure!(
        !info.debug_build,
        "{shown} was measured with an unoptimised build; run it again with --release"
    );
    ensure!(
        info.shard.is_none(),
        "{shown} is one shard; join the shards with `ztbench merge`"
    );
    ensure!(
        info.complete,
        "{shown} did not finish; continue it with --resume"
    );
    let run = Run::of_samples(Some(&info), &samples);
    let rows = &run.rows;
    ensure!(
        rows.iter().any(|row| row.status == Status::Ok),
        "{shown} measured nothing"
    );

    let target = root.join("results").join(name);
    ensure!(
        force || !target.exists(),
        "{} exists; choose another name, or replace it with --force",
        target.display()
    );
    // The summary is derived afresh, so an edit to the copy in `folder` cannot get published.
    store::write_folder(&target, &info, &samples, rows)?;
    let failed = rows.iter().filter(|row| row.status == Status::Failed);
    Ok(failed
        .map(|row| format!("published with a failed cell: {}", row.key()))
        .collect())
}

/// The runs in `results`, named and oldest first.
pub fn named_runs(results: &Path) -> Result<Vec<(String, Run)>> {
    let read = |folder: PathBuf| {
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        Ok((name.into_owned(), Run::from(store::read(&folder)?)))
    };
    store::folders_in(results)?.into_iter().map(read).collect()
}

/// Everything that derives from the published runs of a checkout.
pub struct Publication {
    root: PathBuf,
    runs: Vec<(String, Run)>,
    /// For the blocks that name no run.
    current: Figures,
}

/// A page, as it is and as it should be.
pub struct Page {
    pub path: PathBuf,
    /// The blocks that disagree with the published runs.
    pub stale: Vec<String>,
    /// The blocks that ask for a chart which the published runs do not have.
    pub unknown: Vec<String>,
    wanted: String,
    shown: Vec<Chart>,
}

impl Publication {
    pub fn read(root: &Path) -> Result<Self> {
        ensure!(
            root.join("README.md").is_file(),
            "there is no README.md here; run this at the root of the repository"
        );
        let runs = named_runs(&root.join("results"))?;
        let mut current = Figures::of(&current(&runs));
        current.charts.extend(history_charts(&runs));
        Ok(Self {
            root: root.to_owned(),
            runs,
            current,
        })
    }

    /// Leaves `plots/` with the charts that `pages` show, and returns their number.
    pub fn draw(&self, pages: &[Page]) -> Result<usize> {
        let shown = pages.iter().flat_map(|page| &page.shown);
        let by_name = BTreeMap::from_iter(shown.map(|chart| (&chart.name, chart)));
        let charts = Vec::from_iter(by_name.into_values().cloned());
        render::replace_charts(&charts, &self.root.join("plots"))?;
        Ok(charts.len())
    }

    /// The README and every page under `docs/`.
    pub fn pages(&self) -> Result<Vec<Page>> {
        let mut paths = vec![PathBuf::from("README.md")];
        self.find_markdown(Path::new("docs"), &mut paths)?;
        paths.sort();
        let page = |path: PathBuf| {
            let context = format!("cannot update {}", path.display());
            self.page(path).context(context)
        };
        paths.into_iter().map(page).collect()
    }

    pub fn rewrite(&self, page: &Page) -> Result<()> {
        replace(&self.root.join(&page.path), page.wanted.as_bytes())
    }

    fn page(&self, path: PathBuf) -> Result<Page> {
        let text = fs::read_to_string(self.root.join(&path))?;
        let (mut stale, mut unknown, mut shown) = (Vec::new(), Vec::new(), Vec::new());
        let wanted = blocks::fill(&text, |block| {
            let (content, chart) = self.content(block, &path).unzip();
            shown.extend(chart.flatten());
            if content.is_none() && !self.runs.is_empty() {
                unknown.push(block.name.to_owned());
            }
            let claims_nothing = content.is_none() && block.content.trim().is_empty();
            let content = content.unwrap_or_else(|| NOT_PUBLISHED.to_owned());
            if !claims_nothing && !content.trim().lines().eq(block.content.trim().lines()) {
                stale.push(block.name.to_owned());
            }
            content
        })?;
        Ok(Page {
            path,
            stale,
            unknown,
            wanted,
            shown,
        })
    }

    fn content(&self, block: &Block, page: &Path) -> Option<(String, Option<Chart>)> {
        let Some((folder, name)) = block.name.split_once('/') else {
            return self.current.content(block.kind, block.name, "", page);
        };
        let (_, run) = self.runs.iter().find(|(it, _)| it == folder)?;
        Figures::of(&[run]).content(block.kind, name, &format!("{folder}-"), page)
    }

    fn find_markdown(&self, folder: &Path, found: &mut Vec<PathBuf>) -> Result<()> {
        if !self.root.join(folder).is_dir() {
            return Ok(());
        }
        for entry in WalkDir::new(self.root.join(folder)) {
            let path = entry?.into_path();
            if path.is_file() && path.extension().is_some_and(|it| it == "md") {
                found.push(path.strip_prefix(&self.root)?.to_owned());
            }
        }
        Ok(())
    }
}

/// The newest run of each sweep that has the version of the newest run, largest first.
fn current(runs: &[(String, Run)]) -> Vec<&Run> {
    let described = runs
        .iter()
        .filter_map(|(_, run)| Some((run.info.as_ref()?, run)));
    let version = described.clone().next_back().map(|(info, _)| &info.version);
    let by_sweep: BTreeMap<_, _> = (described.filter(|(info, _)| Some(&info.version) == version))
        .map(|(info, run)| (&info.sweep, run))
        .collect();
    let mut current: Vec<&Run> = by_sweep.into_values().collect();
    current.sort_by_key(|run| Reverse(run.rows.len()));
    current
}

fn history_charts(runs: &[(String, Run)]) -> Vec<Chart> {
    let runs = main_sweeps(runs);
    history(&runs).map_or(Vec::new(), |it| render::history::charts(&it))
}

/// Of each version, the runs of its largest sweep. A side sweep would pass for a later release.
pub fn main_sweeps(runs: &[(String, Run)]) -> Vec<(String, Run)> {
    let is_main = |run: &Run| {
        let Some(info) = &run.info else { return true };
        let described =
            (runs.iter()).filter_map(|(_, it)| Some((it.info.as_ref()?, it.rows.len())));
        let siblings = described.filter(|(other, _)| other.version == info.version);
        let largest = siblings.max_by_key(|&(_, cells)| cells);
        largest.is_some_and(|(other, _)| other.sweep == info.sweep)
    };
    runs.iter()
        .filter(|(_, run)| is_main(run))
        .cloned()
        .collect()
}
