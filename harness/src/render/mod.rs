//! What people read: terminal tables, charts, the HTML report, comparisons and exports.
//!
//! It computes nothing. `charts` asks the questions, `analysis` has the answers, and `draw` lays
//! them out and paints them.

pub mod advice;
pub mod charts;
pub mod compare;
mod draw;
pub mod export;
mod files;
#[cfg(test)]
pub(crate) mod fixture;
pub mod gate;
pub mod history;
mod html;
mod names;
pub mod page;
mod palette;
pub mod provenance;
mod sentences;
pub mod tables;
pub mod terminal;
#[cfg(test)]
mod tests;

use std::path::Path;

use anyhow::Result;

use self::charts::{Options, Source};
pub use draw::Chart;
pub use files::{add_chart, replace_charts};

use crate::analysis::Run;
use crate::store::replace;

pub const REPORT_FILE: &str = "report.html";
pub const INDEX_FILE: &str = "index.html";

/// Where the charts of the latest run go.
pub const LOCAL_PLOTS: &str = "plots/local";

/// Draws the charts of `run` into `plots`, and writes its report into `results`.
/// Returns the number of charts.
pub fn write(run: &Run, results: &Path, plots: &Path) -> Result<usize> {
    write_all(&[Source::new(run, &Options::default())], results, plots)
}

/// Like [`write()`], for runs that are set side by side.
pub fn write_all(sources: &[Source], results: &Path, plots: &Path) -> Result<usize> {
    let sections = charts::sections(sources);
    let page = html::page(sources, &sections)?;
    let charts = Vec::from_iter(sections.into_iter().flat_map(|(_, charts)| charts));
    replace_charts(&charts, plots)?;
    replace(&results.join(REPORT_FILE), page.as_bytes())?;
    Ok(charts.len())
}

/// Writes the front page of a `site` that has each of `runs` in the folder of its name.
pub fn write_index(
    title: &str,
    runs: &[(String, Run)],
    history: &[Chart],
    site: &Path,
) -> Result<()> {
    let page = html::index::page(title, runs, history)?;
    replace(&site.join(INDEX_FILE), page.as_bytes())
}
