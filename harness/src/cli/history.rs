//! `ztbench history`

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};

use super::Exit;
use super::output::print;
use crate::analysis::history::history;
use crate::publish::{main_sweeps, named_runs};
use crate::render::{self, LOCAL_PLOTS};

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  ztbench history results/local")]
pub struct Args {
    /// The folder that holds one folder for each run [default: the published runs in results]
    results: Option<PathBuf>,
    /// Where the charts go
    #[arg(long, value_name = "FOLDER", default_value = LOCAL_PLOTS)]
    out: PathBuf,
}

pub fn run(args: Args) -> Result<Exit> {
    let folder = args.results.as_deref().unwrap_or(Path::new("results"));
    let mut runs = named_runs(folder)?;
    if args.results.is_none() {
        runs = main_sweeps(&runs);
    }
    let history = history(&runs).with_context(|| {
        format!(
            "no run directly in {} has a full load by raw and another contender; \
             for unpublished runs, use `ztbench history results/local`",
            folder.display()
        )
    })?;
    print(render::history::tables(&history))?;
    let charts = render::history::charts(&history);
    for chart in &charts {
        render::add_chart(chart, &args.out)?;
    }
    print(format_args!(
        "Charts ({}): {}\n",
        charts.len(),
        args.out.display()
    ))
}
