//! A file that is one pickle.

use std::path::Path;

use super::storage::{Reference, Storages};
use super::{Document, legacy, walk};
use crate::catalog::Builder;
use crate::fault::{Fault, Outcome};
use crate::formats::{FileFormat, Fit, Parser, diagnose};
use crate::framing::pickle;
use crate::framing::zip::Member;
use crate::source::{Input, Window};

pub(crate) const PARSER: Parser = Parser {
    format: FileFormat::Pickle,
    extensions: EXTENSIONS,
    sniff,
    parse,
};

const EXTENSIONS: &[&str] = &["pkl", "pickle", "joblib"];

fn sniff(head: &[u8], input: &Input) -> Fit {
    if pickle::starts_with_protocol(head) && !legacy::has_magic(head) {
        return Fit::Certain;
    }
    // Protocols 0 and 1 have no signature: they start with a dict, list, tuple or class.
    // Any word of the name counts, since that of a compressed file ends otherwise.
    let name = input.path().and_then(Path::file_name).unwrap_or_default();
    let name = name.to_string_lossy().to_ascii_lowercase();
    let named = name.split('.').skip(1).any(|it| EXTENSIONS.contains(&it));
    match head {
        [b'}' | b']', b'q', ..] | [b'(', b'd' | b'l', b'p', ..] => Fit::Plausible,
        [b'(' | b'c', ..] if named || head.starts_with(b"cnumpy.") => Fit::Plausible,
        _ => Fit::No,
    }
}

fn parse(input: &Input, builder: &mut Builder) -> Outcome<()> {
    match input.len() - add_pickle(input, 0, None, builder)? {
        0 => Ok(()),
        rest => builder.skip(
            "(rest of file)",
            format_args!("{rest} bytes follow the first pickle, and are not read"),
        ),
    }
}

/// Adds the tensors of the pickle at `start`, with names after `prefix`. Returns where it ends.
pub(crate) fn add_pickle(
    input: &Input,
    start: u64,
    prefix: Option<&str>,
    builder: &mut Builder,
) -> Outcome<u64> {
    let pickle = pickle::load(&mut Window::new(input), start..input.len(), &builder.limits)?;
    let heap = &pickle.heap;
    // Only the pickle of a torch archive refers to storages outside it.
    let is_reference = |&node| Reference::of_node(heap, node).is_some();
    if heap.nodes().iter().any(is_reference) {
        return Err(Fault::unsupported(diagnose::UNZIPPED_TORCH));
    }
    let document = Document {
        input,
        heap,
        source: Member::stored(input.extent(0, input.len())),
        storages: &Storages::default(),
    };
    walk::add_saved(&document, prefix, pickle.root, builder)?;
    Ok(pickle.end)
}
