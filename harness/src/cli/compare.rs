//! `ztbench compare`

use std::path::PathBuf;

use anyhow::Result;

use super::Exit;
use super::output::{print, warn};
use crate::analysis::Run;
use crate::analysis::compare::changes;
use crate::render::compare;
use crate::store;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  ztbench compare results/0.1.0 results/local/RUN")]
pub struct Args {
    /// A result folder or a summary CSV file, ours or upstream's
    old: PathBuf,
    /// The run to set against it
    new: PathBuf,
}

pub fn run(args: Args) -> Result<Exit> {
    let old = Run::from(store::read(&args.old)?);
    let new = Run::from(store::read(&args.new)?);
    warn(compare::warnings(&old, &new));
    print(compare::render(&changes(&old, &new)))
}
