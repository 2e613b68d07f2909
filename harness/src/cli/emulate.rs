//! `ztbench emulate`, which a runner starts for each mount.

use std::path::PathBuf;

use anyhow::Result;

use super::Exit;
use crate::model::Storage;
use crate::mount::{self, Access};

#[derive(Debug, clap::Args)]
pub struct Args {
    storage: Storage,
    access: Access,
    folder: PathBuf,
    mount_point: PathBuf,
}

pub fn run(args: Args) -> Result<Exit> {
    mount::serve(args.storage, args.access, &args.folder, &args.mount_point)?;
    Ok(Exit::Fine)
}
