//! `ztbench history`

use std::path::PathBuf;

use anyhow::{Context as _, Result};

use super::Exit;
use super::output::print;
use crate::publish::named_runs;
use crate::report::{self, LOCAL_PLOTS, history, tables};
use crate::text::visible;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The folder that holds one folder for each run
    #[arg(default_value = "results")]
    results: PathBuf,
    /// Where the chart goes
    #[arg(long, value_name = "FOLDER", default_value = LOCAL_PLOTS)]
    out: PathBuf,
}

pub fn run(args: Args) -> Result<Exit> {
    let chart = history::chart(&named_runs(&args.results)?).with_context(|| {
        format!(
            "no run directly in {} has a full load by raw and another contender; \
             for unpublished runs, use `ztbench history results/local`",
            args.results.display()
        )
    })?;
    report::add_chart(&chart, &args.out)?;
    let subtitle = visible(&chart.subtitle);
    let tables: String = tables::of_each_panel(&chart);
    let path = args.out.join(&chart.name).with_extension("svg");
    print(format_args!(
        "{subtitle}\n\n{tables}Chart: {}\n",
        path.display()
    ))
}
