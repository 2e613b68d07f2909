//! Charts, the HTML report, comparisons and exports. All of it reads recorded results only.
//!
//! `charts` asks the questions, `draw` lays out and paints the answers, and `metric` defines each
//! figure once for all of them.

pub mod advice;
pub mod charts;
mod choices;
pub mod compare;
mod draw;
pub mod export;
mod files;
#[cfg(test)]
pub(crate) mod fixture;
pub mod gate;
pub mod history;
mod html;
mod metric;
mod palette;
pub mod provenance;
mod select;
mod sentences;
pub mod tables;
pub mod terminal;
#[cfg(test)]
mod tests;

use std::path::Path;

use anyhow::Result;

pub use draw::Chart;
pub use files::{add_chart, replace_charts};

use crate::analysis::Run;
use crate::store::replace;

pub const REPORT_FILE: &str = "report.html";

/// Where the charts of the latest run go.
pub const LOCAL_PLOTS: &str = "plots/local";

/// Draws the charts of `run` into `plots`, and writes its report into `results`.
/// Returns the number of charts.
pub fn write(run: &Run, results: &Path, plots: &Path) -> Result<usize> {
    let charts = charts::all(run);
    replace_charts(&charts, plots)?;
    write_html(run, results)?;
    Ok(charts.len())
}

/// Writes the self-contained report of `run` into `folder`.
pub fn write_html(run: &Run, folder: &Path) -> Result<()> {
    replace(&folder.join(REPORT_FILE), html::page(run)?.as_bytes())
}
