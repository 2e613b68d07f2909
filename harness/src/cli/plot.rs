//! `ztbench plot`

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};

use super::Exit;
use super::output::{print, warn};
use crate::analysis::Run;
use crate::render::{self, LOCAL_PLOTS, REPORT_FILE, provenance};
use crate::store::{self, LOCAL_RESULTS, RUN_FILE, SAMPLES_FILE, SUMMARY_FILE};

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  ztbench plot --csv results/local/RUN --out charts")]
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
        None => (store::folders_in(Path::new(LOCAL_RESULTS))?.pop()).with_context(|| {
            format!(
                "there is no run in {LOCAL_RESULTS}; make one with `ztbench sweep`, or give --csv"
            )
        })?,
    };
    let run = Run::from(store::read(&source)?);
    ensure!(
        !holds_another_run(&args.out, &source),
        "{} holds the results of another run, whose charts and report would be replaced; \
         choose another --out",
        args.out.display()
    );
    warn(provenance::caveats(&run));
    let charts = render::write(&run, &args.out, &args.out)?;
    print(format_args!(
        "Drew {} cells of {}\nCharts ({charts}) and {REPORT_FILE}: {}\n",
        run.rows.len(),
        source.display(),
        args.out.display(),
    ))
}

fn holds_another_run(folder: &Path, source: &Path) -> bool {
    let is_source = |path: &Path| path.canonicalize().ok() == source.canonicalize().ok();
    let files = [SUMMARY_FILE, SAMPLES_FILE, RUN_FILE].map(|name| folder.join(name));
    files.iter().any(|file| file.exists())
        && !is_source(folder)
        && !files.iter().any(|file| is_source(file))
}
