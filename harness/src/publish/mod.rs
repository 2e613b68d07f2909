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

use self::blocks::{Block, Kind};
use self::figures::{Figures, Gallery};
use crate::analysis::history::history;
use crate::analysis::{Run, release};
use crate::model::Status;
use crate::render::{self, Chart};
use crate::store::{self, replace};
use crate::text;

/// What a block holds while no published run has its figures.
const NOT_PUBLISHED: &str = "No published run has these figures yet.\n";

/// In a block of a whole run: the largest one of the newest release.
const NEWEST: &str = "newest";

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

/// The runs in `results`, named and in the order of their releases.
pub fn named_runs(results: &Path) -> Result<Vec<(String, Run)>> {
    let mut runs = Vec::new();
    let folders = WalkDir::new(results).min_depth(1).max_depth(1);
    for entry in folders.into_iter().filter(|_| results.exists()) {
        let folder = entry?.into_path();
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        if name.starts_with('.') || !store::holds_results(&folder) {
            continue;
        }
        let run = match store::read(&folder) {
            Ok(recording) => Run::from(recording),
            Err(error) if folder.join(store::SUMMARY_FILE).exists() => return Err(error),
            // A run that was killed as it began should not keep the others from being read.
            Err(error) => Run {
                warnings: vec![format!("{error:#}")],
                ..Run::default()
            },
        };
        runs.push((name.into_owned(), run));
    }
    release::sort(&mut runs);
    Ok(runs)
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
        let runs = named_runs(&root.join("results"))?;
        let mut current = Figures::of(&Vec::from_iter(current(&runs).into_iter().map(|it| &it.1)));
        current.charts.retain(|it| !it.name.starts_with("history-"));
        current.charts.extend(history_charts(&runs));
        Ok(Self {
            root: root.to_owned(),
            runs,
            current,
        })
    }

    /// Why folders under `results/` have no figures.
    pub fn unreadable(&self) -> impl Iterator<Item = &String> {
        let empty = self.runs.iter().filter(|(_, run)| run.rows.is_empty());
        empty.flat_map(|(_, run)| &run.warnings)
    }

    /// Leaves `plots/` with the charts that `pages` show, and returns their number.
    pub fn draw(&self, pages: &[Page]) -> Result<usize> {
        let shown = pages.iter().flat_map(|page| &page.shown);
        let by_name = BTreeMap::from_iter(shown.map(|chart| (&chart.name, chart)));
        let charts = Vec::from_iter(by_name.into_values().cloned());
        let plots = self.root.join("plots");
        if plots.exists() || !charts.is_empty() {
            render::replace_charts(&charts, &plots)?;
        }
        Ok(charts.len())
    }

    /// The pages with a marked block, at the root and under `docs/`.
    pub fn pages(&self) -> Result<Vec<Page>> {
        let top = WalkDir::new(self.root.join(".")).max_depth(1).into_iter();
        let docs = self.root.join("./docs");
        let below = WalkDir::new(&docs).into_iter().filter(|_| docs.is_dir());
        let mut paths = Vec::new();
        for entry in top.chain(below) {
            let path = entry?.into_path();
            let is_page = path.is_file()
                && path
                    .extension()
                    .is_some_and(|it| it.eq_ignore_ascii_case("md"));
            if is_page && blocks::has_mark(&String::from_utf8_lossy(&fs::read(&path)?)) {
                paths.push(path.strip_prefix(self.root.join("."))?.to_owned());
            }
        }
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
        let (mut stale, mut unknown, mut gallery) = (Vec::new(), Vec::new(), Gallery::of(&path));
        let wanted = blocks::fill(&text, |block| {
            let drawn = gallery.charts.len();
            let content = self.content(block, &mut gallery);
            let image = |it: &Chart| self.root.join(format!("plots/{}.png", it.name));
            let lacks_image = gallery.charts[drawn..].iter().any(|it| !image(it).exists());
            if content.is_none() && !self.runs.is_empty() {
                unknown.push(block.name.to_owned());
            }
            let claims_nothing = content.is_none() && block.content.trim().is_empty();
            let content = content.unwrap_or_else(|| NOT_PUBLISHED.to_owned());
            let differs = !content.trim().lines().eq(block.content.trim().lines());
            if lacks_image || differs && !claims_nothing {
                stale.push(block.name.to_owned());
            }
            content
        })?;
        Ok(Page {
            path,
            stale,
            unknown,
            wanted,
            shown: gallery.charts,
        })
    }

    fn content(&self, block: &Block, gallery: &mut Gallery) -> Option<String> {
        let named = |folder: &str| self.runs.iter().find(|it| it.0 == folder);
        match (block.kind, block.name.split_once('/')) {
            (Kind::Run, _) => {
                let (name, run) = match block.name {
                    NEWEST => *current(&self.runs).first()?,
                    folder => named(folder)?,
                };
                let show = |chart| gallery.show(chart, Some(name));
                (!run.rows.is_empty()).then(|| render::page::markdown_of(name, run, show))
            }
            (kind, None) => self.current.content(kind, block.name, None, gallery),
            (kind, Some((folder, name))) => {
                Figures::of(&[&named(folder)?.1]).content(kind, name, Some(folder), gallery)
            }
        }
    }
}

/// The newest run of each sweep of the newest release, largest first.
fn current(runs: &[(String, Run)]) -> Vec<&(String, Run)> {
    let release = |(name, run): &(String, Run)| {
        let subject = release::subject(name, run);
        (subject.name, subject.version)
    };
    let newest = runs.last().map(release);
    let runs = runs.iter().filter(|it| Some(release(it)) == newest);
    let by_sweep = BTreeMap::from_iter(runs.map(|it| (it.1.info.as_ref().map(|it| &it.sweep), it)));
    let mut current = Vec::from_iter(by_sweep.into_values());
    current.sort_by_key(|it| Reverse(it.1.rows.len()));
    current
}

fn history_charts(runs: &[(String, Run)]) -> Vec<Chart> {
    history(runs).map_or(Vec::new(), |it| render::history::charts(&it))
}
