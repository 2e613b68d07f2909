//! `ztbench sweep`

use std::path::PathBuf;

use anyhow::Result;

use super::Exit;
use super::measure::{self, Common};
use crate::plan::{Group, SWEEPS, Shard, Sweep};

#[derive(Debug, clap::Args)]
#[command(
    after_help = "--formats, --scenario, --dist and --data-style choose among the sweep's cells. \
    The other flags under Cells replace its values. Defaults apply where the sweep gives none.\n\n\
    Examples:\n  ztbench sweep\n  ztbench sweep serving --dir /mnt/nvme --budget 10"
)]
pub struct Args {
    /// A built-in sweep, as `ztbench list` names them, or a scenario file
    #[arg(value_name = "NAME | FILE.toml", default_value = SWEEPS[0].0)]
    sweep: PathBuf,
    /// Run part K of N, split by dataset; `ztbench merge` joins the parts
    #[arg(long, value_name = "K/N")]
    shard: Option<Shard>,
    #[command(flatten)]
    cells: Group,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> Result<Exit> {
    let mut sweep = Sweep::find(&args.sweep)?;
    sweep.narrow(args.cells.clone());
    measure::run(sweep, &args.cells, args.shard, &args.common)
}
