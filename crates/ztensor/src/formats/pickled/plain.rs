//! A file that is one pickle.

use std::path::Path;

use super::storage::Storages;
use super::{Document, legacy, walk};
use crate::catalog::Builder;
use crate::fault::Outcome;
use crate::formats::{FileFormat, Fit, Parser};
use crate::framing::pickle;
use crate::framing::zip::Member;
use crate::source::{Input, Window};

pub(crate) const PARSER: Parser = Parser {
    format: FileFormat::Pickle,
    extensions: EXTENSIONS,
    sniff,
    parse,
};

const EXTENSIONS: &[&str] = &["pkl", "pickle"];

fn sniff(head: &[u8], input: &Input) -> Fit {
    if pickle::starts_with_protocol(head) && !legacy::has_magic(head) {
        return Fit::Certain;
    }
    // Protocols 0 and 1 have no signature: they start with a dict, list, tuple or class.
    let extension = input.path().and_then(Path::extension).unwrap_or_default();
    let named = EXTENSIONS
        .iter()
        .any(|known| extension.eq_ignore_ascii_case(known));
    match head {
        [b'}' | b']', b'q', ..] | [b'(', b'd' | b'l', b'p', ..] => Fit::Plausible,
        [b'(' | b'c', ..] if named || head.starts_with(b"cnumpy.") => Fit::Plausible,
        _ => Fit::No,
    }
}

fn parse(input: &Input, builder: &mut Builder) -> Outcome<()> {
    let pickle = pickle::load(&mut Window::new(input), 0..input.len(), &builder.limits)?;
    let source = Member::stored(input.extent(0, input.len()));
    let document = Document {
        input,
        heap: &pickle.heap,
        source,
        storages: &Storages::default(),
    };
    walk::add_tensors(&document, pickle.root, builder)?;
    match input.len() - pickle.end {
        0 => Ok(()),
        rest => builder.skip(
            "(rest of file)",
            format_args!("{rest} bytes follow the first pickle, and are not read"),
        ),
    }
}
