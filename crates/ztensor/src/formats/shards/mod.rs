//! Models in several files, opened by their index or by their folder.

mod candidates;
mod folder;
mod index;
mod modules;
mod series;

pub(super) use candidates::has_readable_extension;
pub(super) use folder::parse_folder;
pub(super) use index::{is_json, parse_index};

use super::{FileFormat, parse_file};
use crate::catalog::Builder;
use crate::fault::Outcome;
use crate::source::Input;

/// Adds the tensors of the shard that lies at `name` beside `from`.
fn parse_shard(from: &Input, name: &str, builder: &mut Builder) -> Outcome<FileFormat> {
    let shard = builder.open_beside(from, name)?;
    Ok(parse_file(&shard, builder)?)
}
