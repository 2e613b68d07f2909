//! `ztbench worker`.

use std::io;

use anyhow::Result;

use super::Exit;

pub fn run() -> Result<Exit> {
    crate::worker::serve(io::stdin().lock(), io::stdout().lock())?;
    Ok(Exit::Fine)
}
