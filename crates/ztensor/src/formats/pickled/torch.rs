//! What `torch.save` and `torch.jit.save` write: a zip of `data.pkl` and one member per storage.

use super::storage::Storages;
use super::{Document, legacy, walk};
use crate::catalog::Builder;
use crate::fault::{Fault, Outcome};
use crate::formats::{FileFormat, Fit, Parser};
use crate::framing::pickle::{self, Pickle};
use crate::framing::zip::{self, Archive, Member, Packing};
use crate::limits::{Limit, Limits};
use crate::source::{Input, Window};

pub(crate) const PARSER: Parser = Parser {
    format: FileFormat::Torch,
    extensions: &["pt", "pth", "bin", "ckpt"],
    sniff,
    parse,
};

const MAIN_PICKLE: &[u8] = b"data.pkl";

fn sniff(head: &[u8], input: &Input) -> Fit {
    if legacy::has_magic(head) || zip::first_name(head).and_then(folder_of).is_some() {
        return Fit::Certain;
    }
    if !zip::is_zip(head) {
        return Fit::No;
    }
    match Archive::open(input, &Limits::default()) {
        Ok(archive) if archive.names().any(|name| folder_of(name).is_some()) => Fit::Certain,
        Ok(_) => Fit::No,
        Err(_) => Fit::Plausible,
    }
}

/// If this member is a main pickle, the folder that holds it, with its slash.
fn folder_of(name: &[u8]) -> Option<&[u8]> {
    name.strip_suffix(MAIN_PICKLE)
        .filter(|folder| matches!(folder, [] | [.., b'/']))
}

fn parse(input: &Input, builder: &mut Builder) -> Outcome<()> {
    if !zip::is_zip(&input.read_array::<4>(0, "its header")?) {
        return legacy::parse(input, builder);
    }
    let archive = Archive::open(input, &builder.limits)?;
    archive.prefetch_headers();
    let Parts {
        pickle,
        storages,
        constants,
    } = Parts::locate(&archive, input, builder)?;
    let Some(member) = pickle else {
        return Err(Fault::malformed("the archive has no data.pkl"));
    };
    builder.reserve_about(storages.by_key.len() as u64, input.len());
    let Pickle { heap, root, .. } = load(input, &member, &builder.limits)?;
    let document = Document {
        input,
        heap: &heap,
        source: member,
        storages: &storages,
    };
    walk::add_tensors(&document, root, builder)?;
    if let Some(source) = constants {
        let Pickle { heap, root, .. } = load(input, &source, &builder.limits)?;
        let reason = "it is a constant of TorchScript code, not part of the state dict";
        walk::skip_tensors(
            &Document {
                heap: &heap,
                source,
                ..document
            },
            ("CONSTANTS", root),
            reason,
            builder,
        )?;
    }
    Ok(())
}

/// The members of an archive that matter.
#[derive(Default)]
struct Parts<'a> {
    pickle: Option<Member>,
    storages: Storages<'a>,
    constants: Option<Member>,
}

impl<'a> Parts<'a> {
    fn locate(archive: &'a Archive, input: &Input, builder: &mut Builder) -> Outcome<Self> {
        let mut folders = archive.names().filter_map(folder_of);
        let folder = folders.next().unwrap_or_default();
        if folders.any(|other| other != folder) {
            return Err(Fault::unsupported(
                "this zip archive holds several torch files; unpack it first",
            ));
        }
        let mut parts = Self::default();
        parts.storages.by_key.reserve(archive.names().len());
        let mut window = Window::new(input);
        for (position, name) in archive.names().enumerate() {
            let Some(name) = name.strip_prefix(folder) else {
                continue;
            };
            let member = archive.locate(position, &mut window, builder)?;
            match (name, name.strip_prefix(b"data/")) {
                (_, Some(key)) => drop(parts.storages.by_key.insert(key, member)),
                (MAIN_PICKLE, _) => parts.pickle = Some(member),
                (b"constants.pkl", _) => parts.constants = Some(member),
                (b"byteorder", _) => parts.storages.big_endian = is_big_endian(input, &member)?,
                _ => {}
            }
        }
        Ok(parts)
    }
}

fn is_big_endian(input: &Input, member: &Member) -> Outcome<bool> {
    const MAX_STORED: u64 = 64;
    let short = member.extent.len <= MAX_STORED;
    match if short {
        unpack(input, member)?
    } else {
        Vec::new()
    }
    .as_slice()
    {
        b"little" => Ok(false),
        b"big" => Ok(true),
        _ => Err(Fault::malformed(
            "the archive's byte order is neither little nor big",
        )),
    }
}

fn load(input: &Input, member: &Member, limits: &Limits) -> Outcome<Pickle> {
    if member.packing == Packing::Stored {
        // A flipped offset or stride would give wrong tensors and no other sign.
        member.check_stored(input)?;
        return pickle::load(
            &mut Shifted(Window::new(input), member.extent.offset),
            0..member.len,
            limits,
        );
    }
    limits.check(Limit::HeaderBytes, member.len.max(member.extent.len))?;
    pickle::load(&mut &unpack(input, member)?[..], 0..member.len, limits)
}

fn unpack(input: &Input, member: &Member) -> Outcome<Vec<u8>> {
    let stored = input.read(member.extent.offset, member.extent.len, "a zip member")?;
    match member.recipe()?.filters.first() {
        Some(filter) => filter.undo(&stored, member.len as usize),
        None => Ok(stored.to_vec()),
    }
}

/// The file from the start of a member on.
struct Shifted<'a>(Window<'a>, u64);

impl pickle::Source for Shifted<'_> {
    #[inline]
    fn bytes(&mut self, offset: u64, len: usize) -> Outcome<&[u8]> {
        self.0.bytes(self.1 + offset, len)
    }
}
