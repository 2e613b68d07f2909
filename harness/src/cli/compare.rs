//! `ztbench compare`

use std::path::PathBuf;

use anyhow::Result;

use super::Exit;
use super::output::{print, warn};
use crate::report::compare::Comparison;
use crate::results::StoredRun;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A result folder or a summary CSV file, ours or upstream's
    old: PathBuf,
    /// The run to set against it
    new: PathBuf,
}

pub fn run(args: Args) -> Result<Exit> {
    let comparison = Comparison::new(&StoredRun::read(&args.old)?, &StoredRun::read(&args.new)?);
    warn(&comparison.warnings);
    print(comparison)
}
