//! `ztbench plot`

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};

use super::Exit;
use super::output::{print, warn};
use crate::report::{self, LOCAL_PLOTS, REPORT_FILE, provenance};
use crate::results::{LOCAL_RESULTS, StoredRun};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A summary CSV file, ours or upstream's, or a result folder [default: the latest run]
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    /// Where the charts and the report go
    #[arg(long, value_name = "FOLDER", default_value = LOCAL_PLOTS)]
    out: PathBuf,
}

pub fn run(args: Args) -> Result<Exit> {
    let source = match args.csv {
        Some(path) => path,
        None => (StoredRun::folders_in(Path::new(LOCAL_RESULTS))?.pop()).with_context(|| {
            format!(
                "there is no run in {LOCAL_RESULTS}; make one with `ztbench sweep`, or give --csv"
            )
        })?,
    };
    let run = StoredRun::read(&source)?;
    warn(provenance::caveats(&run));
    let charts = report::write(&run, &args.out, &args.out)?;
    print(format_args!(
        "Drew {} cells of {}\nCharts ({charts}) and {REPORT_FILE}: {}\n",
        run.rows.len(),
        source.display(),
        args.out.display(),
    ))
}
