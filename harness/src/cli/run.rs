//! `ztbench run`

use anyhow::Result;

use super::Exit;
use super::measure::{self, Common};
use crate::plan::{Group, Sweep};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    cells: Group,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> Result<Exit> {
    measure::run(
        Sweep::of_group(args.cells.clone()),
        &args.cells,
        None,
        &args.common,
    )
}
