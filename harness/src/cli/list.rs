//! `ztbench list`

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::ValueEnum;

use super::Exit;
use super::output::print;
use crate::model::{Distribution, Scenario, Style};
use crate::peers;
use crate::plan::{Roster, SETS, SWEEPS, Sweep, Workers};
use crate::text::Table;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  ztbench list --python .venv/bin/python")]
pub struct Args {
    /// List the Python contenders of this interpreter
    #[arg(long, value_name = "PATH")]
    python: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<Exit> {
    let python: Vec<String> = peers::names()
        .chain(peers::STARTUP)
        .map(str::to_owned)
        .collect();
    let roster = Roster::gather(
        &python,
        &BTreeMap::new(),
        Workers {
            python: args.python.as_deref(),
            ..Workers::default()
        },
    )?;
    let mut contenders = Table::new(["--formats", "Library", "File of", "Scenarios"]);
    for entry in roster.iter() {
        let contender = &entry.contender;
        contenders.row([
            contender.name.clone(),
            entry.profile.library.clone(),
            contender.file_of.clone().unwrap_or_default(),
            contender
                .unavailable
                .clone()
                .unwrap_or_else(|| contender.scenarios.join(" ")),
        ]);
    }

    let mut sets = Table::new(["Set", "Contenders"]);
    for (name, members) in SETS {
        sets.row([*name, &members.join(" ")]);
    }
    sets.row([
        "python",
        "every py_* contender but py_transformers* and *_async",
    ]);

    let mut sweeps = Table::new(["Sweep", "Measures"]);
    for (name, _) in SWEEPS {
        sweeps.row([*name, &Sweep::find(Path::new(name))?.description]);
    }
    print(format_args!(
        "{contenders}ztensor_zstdN is ztensor_zstd at level N, and control is a twin of the baseline.\n\n{sets}\n{sweeps}\n{}\n{}\n{}",
        values::<Scenario>("--scenario", "Delivers"),
        values::<Distribution>("--dist", "Tensors"),
        values::<Style>("--data-style", "Values"),
    ))
}

fn values<T: ValueEnum>(flag: &str, meaning: &str) -> Table {
    let mut table = Table::new([flag, meaning]);
    for value in T::value_variants().iter().filter_map(T::to_possible_value) {
        let help = value
            .get_help()
            .map(ToString::to_string)
            .unwrap_or_default();
        table.row([value.get_name(), &help]);
    }
    table
}
