//! Charts as files.

use std::fs;
use std::path::Path;

use anyhow::{Context as _, Result};
use rayon::prelude::*;

use super::draw::{Chart, WIDE};
use crate::store::replace;

/// Ends the SVG file of the chart `name`. By it a redraw tells its own stale charts from other
/// people's files, and from their copies of ours under another name.
fn signature(name: &str) -> String {
    // An XML comment cannot hold two hyphens in a row.
    format!(
        "<!-- Drawn by ztbench as {} -->",
        name.replace("--", "-%2D")
    )
}

/// Writes `chart` into `folder` as SVG and PNG.
pub fn add_chart(chart: &Chart, folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    let canvas = chart.lay_out(WIDE);
    let path = folder.join(&chart.name);
    let svg = format!("{}{}\n", canvas.svg()?, signature(&chart.name));
    replace(&path.with_added_extension("svg"), svg.as_bytes())?;
    replace(&path.with_added_extension("png"), &canvas.png()?)
}

/// Leaves `folder` with `charts`, and without the charts of any earlier run, which would pass for
/// this one's. Files that we did not draw stay.
pub fn replace_charts(charts: &[Chart], folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    (charts.par_iter()).try_for_each(|chart| add_chart(chart, folder))?;
    for entry in fs::read_dir(folder)? {
        let svg = entry?.path();
        let name = svg.file_stem().unwrap_or_default().to_string_lossy();
        let is_stale = svg.extension().is_some_and(|extension| extension == "svg")
            && !charts.iter().any(|chart| chart.name == name)
            && fs::read_to_string(&svg)
                .is_ok_and(|text| text.trim_end().ends_with(&signature(&name)));
        if is_stale {
            for path in [svg.with_extension("png"), svg]
                .iter()
                .filter(|p| p.exists())
            {
                fs::remove_file(path)
                    .with_context(|| format!("cannot remove {}", path.display()))?;
            }
        }
    }
    Ok(())
}
