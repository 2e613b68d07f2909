//! `ztbench completions`

use anyhow::Result;
use clap::CommandFactory;

use super::output::print;
use super::{Cli, Exit};

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  source <(ztbench completions bash)")]
pub struct Args {
    shell: clap_complete::Shell,
}

pub fn run(args: Args) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "ztbench", &mut script);
    print(String::from_utf8(script)?)
}
