//! `ztbench peers`

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Exit;
use super::output::{print, say, warn};
use crate::peers::package::{self, Origin};
use crate::{peers, user_cache};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Install pinned Python libraries and our own package into your cache folder, and print the path of their Python
    #[command(after_help = "Example:\n  ztbench peers install --torch")]
    Install {
        /// Include torch and the loaders that need it, which take several GB
        #[arg(long)]
        torch: bool,
        /// The Python to make the environment from [default: 3.11 or later, from PATH]
        #[arg(long, value_name = "PATH")]
        python: Option<PathBuf>,
        /// Where our own package comes from [default: the checkout that this runs in]
        #[arg(long, value_name = "WHEEL|FOLDER|GIT-URL")]
        ztensor: Option<OsString>,
    },
}

pub fn run(args: Args) -> Result<Exit> {
    let Command::Install {
        torch,
        python,
        ztensor,
    } = args.command;
    let named = ztensor.map(|name| Origin::named(&name)).transpose()?;
    let python = peers::install(&user_cache::required()?, python.as_deref(), torch)?;
    match named {
        Some(origin) => package::install(&python, &origin)?,
        None => install_from_checkout(&python)?,
    }
    say("The Python contenders are installed, and sweeps now include them.");
    print(format_args!("{}\n", python.display()))?;
    Ok(Exit::Fine)
}

/// As with any other package, the rest stay usable without it.
fn install_from_checkout(python: &Path) -> Result<()> {
    let problem = match Origin::around(&std::env::current_dir()?) {
        Some(origin) => match package::install(python, &origin) {
            Ok(()) => return Ok(()),
            Err(error) => format!("{error:#}"),
        },
        None => "this is no checkout of ztbench, and `--ztensor` names no package".to_owned(),
    };
    let outcome = match package::is_installed(python) {
        true => "keep the package that was installed before",
        false => "will be skipped",
    };
    warn([format!("{problem}. The py_zt* contenders {outcome}.")]);
    Ok(())
}
