//! A zip archive of `.npy` files, stored or deflated.

use super::npy::ArrayReader;
use crate::catalog::Builder;
use crate::fault::{Fault, Outcome};
use crate::formats::name::push_name;
use crate::formats::{FileFormat, Fit, Parser};
use crate::framing::zip::{self, Archive, Packing};
use crate::limits::Limits;
use crate::source::Input;

pub(crate) const PARSER: Parser = Parser {
    format: FileFormat::Npz,
    extensions: &["npz"],
    sniff,
    parse,
};

const SUFFIX: &[u8] = b".npy";
/// Opening reads a skipped array of up to this size.
const MAX_CHECKED: u64 = 16 << 20;

fn sniff(head: &[u8], _: &Input) -> Fit {
    match zip::first_name(head) {
        Some(name) if name.ends_with(SUFFIX) => Fit::Certain,
        _ if zip::is_zip(head) => Fit::Plausible,
        _ => Fit::No,
    }
}

fn parse(input: &Input, builder: &mut Builder) -> Outcome<()> {
    let archive = Archive::open(input, &builder.limits)?;
    archive.prefetch_headers();
    let positions = archive.positions();
    let has_repeats = positions.len() < archive.names().len();
    builder.reserve(positions.len() as u64, input.len())?;
    let mut arrays = ArrayReader::new(input);
    let mut name = String::new();
    let mut is_npz = positions.is_empty();
    for (position, member_name) in archive.names().enumerate() {
        let stem = member_name.strip_suffix(SUFFIX);
        name.clear();
        push_name(&mut name, stem.unwrap_or(member_name));
        if has_repeats && positions[member_name] != position {
            builder.skip(&name, "a later member of the same name replaces it")?;
            continue;
        }
        let member = archive.locate(position, &mut arrays.window, builder)?;
        let added = arrays.add(Some(&name), &member, builder);
        is_npz |= added.is_ok() || stem.is_some();
        if let Err(fault) = added {
            builder.skip_if_unsupported(&name, fault)?;
            // Damage to a header can look like a type that is not read. Only the CRC tells.
            let is_readable = matches!(member.packing, Packing::Stored | Packing::Deflated);
            if stem.is_some() && is_readable && member.len.max(member.extent.len) <= MAX_CHECKED {
                (member.read(input, &Limits::default())).map_err(|it| it.in_tensor(&name))?;
            }
        }
    }
    if !is_npz {
        return Err(Fault::unsupported(
            "this zip archive is neither numpy arrays nor a torch checkpoint; if it holds a model, unpack it first",
        ));
    }
    Ok(())
}
