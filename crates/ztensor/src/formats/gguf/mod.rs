//! GGUF 2 and 3, in either byte order: metadata, a table of tensors, then aligned data.

mod cursor;
pub(crate) mod metadata;
mod part;
mod split;

use super::{FileFormat, Fit, Parser};
use crate::catalog::Builder;
use crate::fault::Outcome;
use crate::source::Input;
use part::Part;
pub(crate) use part::{ALIGNMENT_KEY, DEFAULT_ALIGNMENT, type_id};
pub(crate) use split::COUNT as SPLIT_COUNT_KEY;
use split::Split;

pub(super) const PARSER: Parser = Parser {
    format: FileFormat::Gguf,
    extensions: &["gguf"],
    sniff,
    parse,
};

pub(crate) const MAGIC: &[u8; 4] = b"GGUF";

fn sniff(head: &[u8], _: &Input) -> Fit {
    if head.starts_with(MAGIC) {
        Fit::Certain
    } else {
        Fit::No
    }
}

fn parse(input: &Input, builder: &mut Builder) -> Outcome<()> {
    let part = Part::read(input, builder.limits)?;
    match Split::of(&part.metadata)? {
        Some(split) => split.add_all_parts(input, part, builder),
        None => part.add_to(builder, None),
    }
}
