//! `ztbench list`

use anyhow::Result;

use super::Exit;
use crate::names::Scenario;

#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> Result<Exit> {
    for scenario in Scenario::ALL {
        println!("{scenario}");
    }
    Ok(Exit::Fine)
}
