//! `ztbench peers`

use std::path::PathBuf;

use anyhow::Result;

use super::Exit;
use crate::{peers, user_cache};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Install pinned Python libraries into your cache folder, and print the path of their Python
    #[command(after_help = "Example:\n  ztbench peers install --torch")]
    Install {
        /// Include torch and the loaders that need it, which take several GB
        #[arg(long)]
        torch: bool,
        /// The Python to make the environment from [default: 3.11 or later, from PATH]
        #[arg(long, value_name = "PATH")]
        python: Option<PathBuf>,
    },
}

pub fn run(args: Args) -> Result<Exit> {
    let Command::Install { torch, python } = args.command;
    let python = peers::install(&user_cache::required()?, python.as_deref(), torch)?;
    eprintln!("The Python contenders are installed, and sweeps now include them.");
    println!("{}", python.display());
    Ok(Exit::Fine)
}
