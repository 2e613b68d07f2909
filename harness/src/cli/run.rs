//! `ztbench run`

use anyhow::Result;

use super::Exit;
use super::measure::{self, Common};
use crate::plan::{Group, Sweep};

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  ztbench run --size 128 --formats raw ztensor safetensors control\n  ztbench run --loader mylib:load\n  ztbench run --model model.gguf --as-is --cache cold reload warm"
)]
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
