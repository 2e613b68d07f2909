//! `ztbench export`

use std::path::PathBuf;

use anyhow::Result;

use super::Exit;
use super::output::{print, warn};
use crate::model::Status;
use crate::report::export::{Tracker, export};
use crate::report::provenance;
use crate::results::StoredRun;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A result folder or a summary CSV file
    run: PathBuf,
    /// The tracker whose JSON to print
    #[arg(long, value_name = "TRACKER")]
    to: Tracker,
}

pub fn run(args: Args) -> Result<Exit> {
    let run = StoredRun::read(&args.run)?;
    warn(provenance::caveats(&run));
    let failed = run.rows.iter().filter(|row| row.status == Status::Failed);
    warn(failed.map(|row| format!("left out, since it failed: {}", row.key())));
    print(format_args!("{:#}\n", export(&run, args.to)))
}
