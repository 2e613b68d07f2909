//! `ztbench export`

use std::path::PathBuf;

use anyhow::Result;

use super::Exit;
use super::output::{print, warn};
use crate::analysis::Run;
use crate::model::Status;
use crate::render::export::{Tracker, export};
use crate::render::provenance;
use crate::store;

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Example:\n  ztbench export results/local/RUN --to bencher-v1 > bencher.json"
)]
pub struct Args {
    /// A result folder or a summary CSV file
    run: PathBuf,
    /// The tracker whose JSON to print
    #[arg(long, value_name = "TRACKER")]
    to: Tracker,
}

pub fn run(args: Args) -> Result<Exit> {
    let run = Run::from(store::read(&args.run)?);
    warn(provenance::caveats(&run));
    warn(provenance::distrusted_races(&run));
    let failed = run.rows.iter().filter(|row| row.status == Status::Failed);
    warn(failed.map(|row| format!("left out, since it failed: {}", row.key())));
    if matches!(args.to, Tracker::Bencher) {
        warn(["this is version 0 of Bencher's format; new projects there take --to bencher-v1"]);
    }
    print(format_args!("{:#}\n", export(&run, args.to)))
}
