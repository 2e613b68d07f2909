//! An environment for one revision of the user's package. It sees all that the user's interpreter
//! has, and what is installed in it stays there.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::user_cache;

const SCRIPT: &str = include_str!("../../python/new_environment.py");

#[derive(Clone, Debug)]
pub struct Overlay {
    folder: PathBuf,
    /// Its own `site-packages`.
    pub packages: PathBuf,
}

impl Overlay {
    pub fn create(python: &Path, folder: PathBuf) -> Result<Self> {
        let mut command = Command::new(python);
        let packages = user_cache::output(command.args(["-P", "-c", SCRIPT]).arg(&folder));
        let packages =
            packages.context("cannot make a virtual environment with Python 3.11 or later")?;
        let packages = packages.into();
        Ok(Self { folder, packages })
    }

    pub fn python(&self) -> PathBuf {
        self.folder.join("bin/python")
    }

    /// What makes `python`, `pip`, `uv pip` and `maturin` mean this environment.
    pub fn variables(&self) -> [(OsString, OsString); 2] {
        let mut path = self.folder.join("bin").into_os_string();
        path.extend([":".into(), env::var_os("PATH").unwrap_or_default()] as [OsString; 2]);
        [
            ("PATH".into(), path),
            ("VIRTUAL_ENV".into(), self.folder.clone().into()),
        ]
    }
}
