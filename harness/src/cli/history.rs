//! `ztbench history`

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::Exit;
use super::output::print;
use crate::publish::{main_sweeps, named_runs};
use crate::render::{self, LOCAL_PLOTS, history, tables};
use crate::text::visible;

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
    let charts = history::charts(&runs);
    ensure!(
        !charts.is_empty(),
        "no run directly in {} has a full load by raw and another contender; \
         for unpublished runs, use `ztbench history results/local`",
        folder.display()
    );
    print(format_args!("{}\n\n", visible(&charts[0].subtitle)))?;
    for chart in &charts {
        render::add_chart(chart, &args.out)?;
        for (caption, table) in tables::of_chart(chart) {
            print(format_args!("{caption}\n{table}\n"))?;
        }
    }
    print(format_args!(
        "Charts ({}): {}\n",
        charts.len(),
        args.out.display()
    ))
}
