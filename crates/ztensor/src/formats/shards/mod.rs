//! Models in several files, opened by their index or by their folder.

mod candidates;
mod folder;
mod index;
mod modules;
mod pointers;
mod ranks;
mod series;

pub(super) use candidates::{
    has_readable_extension, is_one_of_several, may_be_model, may_hold_weights,
};
pub(super) use folder::parse_folder;
pub(super) use index::{is_json, parse_index};
pub(super) use ranks::note_other_slices;

use super::{FileFormat, parse_file};
use crate::catalog::Builder;
use crate::fault::Outcome;
use crate::source::Input;

/// Adds the tensors of the shard that lies at `name` beside `from`.
fn parse_shard(from: &Input, name: &str, builder: &mut Builder) -> Outcome<FileFormat> {
    let shard = builder.open_beside(from, name)?;
    Ok(parse_file(&shard, builder)?)
}
