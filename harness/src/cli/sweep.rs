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
    /// A built-in sweep, as `ztbench list` names them, or a scenario file [default: quick]
    #[arg(value_name = "NAME | FILE.toml")]
    sweep: Option<PathBuf>,
    /// Run part K of N, split by dataset; `ztbench merge` joins the parts
    #[arg(long, value_name = "K/N")]
    shard: Option<Shard>,
    #[command(flatten)]
    cells: Group,
    #[command(flatten)]
    common: Common,
}

pub fn run(mut args: Args) -> Result<Exit> {
    let named = args.sweep.or_else(|| args.common.loaders.take_stray());
    let mut sweep = Sweep::find(&named.unwrap_or(SWEEPS[0].0.into()))?;
    sweep.narrow(args.cells.clone());
    measure::run(sweep, &args.cells, args.shard, &args.common)
}
