//! The user's own checkpoint as a dataset.

use std::fs::File;
use std::path::Path;

use anyhow::{Result, bail};

use super::Layout;

pub(super) fn layout(path: &Path) -> Result<Layout> {
    bail!("{}: this build reads no checkpoints", path.display())
}

pub(super) fn copy(path: &Path, _: &Layout, _: &File) -> Result<Vec<u32>> {
    bail!("{}: this build reads no checkpoints", path.display())
}
