//! What `torch.save` and `torch.jit.save` write: a zip of `data.pkl` and one member per storage.

use super::storage::Storages;
use super::{Document, exported, legacy, walk};
use crate::catalog::Builder;
use crate::fault::{Fault, Outcome};
use crate::formats::{FileFormat, Fit, Parser};
use crate::framing::pickle::{self, Id, Pickle};
use crate::framing::zip::{self, Archive, Member, Packing};
use crate::limits::Limits;
use crate::source::{Input, Window};

pub(crate) const PARSER: Parser = Parser {
    format: FileFormat::Torch,
    extensions: &["pt", "pth", "bin", "ckpt", "pt2"],
    sniff,
    parse,
};

const MAIN_PICKLE: &[u8] = b"data.pkl";
/// What TorchScript's code calls the tensors in it.
const CONSTANTS: Option<&str> = Some("CONSTANTS");

fn sniff(head: &[u8], input: &Input) -> Fit {
    let is_main = |name: &[u8]| folder_of(name, MAIN_PICKLE).is_some();
    if legacy::has_magic(head) || zip::first_name(head).is_some_and(is_main) {
        return Fit::Certain;
    }
    if !zip::is_zip(head) {
        return Fit::No;
    }
    let is_ours = |name: &[u8]| is_main(name) || exported::folder_of(name).is_some();
    match Archive::open(input, &Limits::default()) {
        Ok(archive) if archive.names().any(is_ours) => Fit::Certain,
        Ok(_) => Fit::No,
        Err(_) => Fit::Plausible,
    }
}

/// If the member is a file of this name, the folder that holds it, with its slash.
pub(super) fn folder_of<'a>(member: &'a [u8], file: &[u8]) -> Option<&'a [u8]> {
    member
        .strip_suffix(file)
        .filter(|folder| matches!(folder, [] | [.., b'/']))
}

fn parse(input: &Input, builder: &mut Builder) -> Outcome<()> {
    if !zip::is_zip(&input.read_array::<4>(0, "its header")?) {
        let end = legacy::with_saved(input, builder, |document, root, builder| {
            builder.reserve_about(document.storages.by_key.len() as u64, input.len());
            walk::add_saved(document, None, root, builder)
        })?
        .1;
        return match input.len() - end {
            0 => Ok(()),
            rest => builder.skip(
                "(rest of file)",
                format_args!("{rest} bytes follow the first saved object, and are not read"),
            ),
        };
    }
    let input = &last_archive(input, builder)?;
    let archive = Archive::open(input, &builder.limits)?;
    archive.prefetch_headers();
    if let Some(folder) = archive.names().find_map(exported::folder_of) {
        return exported::parse(input, &archive, folder, builder);
    }
    let parts = Parts::locate(&archive, input, builder)?;
    builder.reserve_about(parts.main.storages.by_key.len() as u64, input.len());
    let is_frozen = parts.main.with(input, builder, |document, root, builder| {
        let before = builder.catalog.len();
        walk::add_saved(document, None, root, builder)?;
        Ok(builder.catalog.len() == before || !has_training_flag(document, root))
    })?;
    if parts.constants.pickle.is_none() {
        return Ok(());
    }
    parts
        .constants
        .with(input, builder, |document, root, builder| {
            if is_frozen {
                return walk::add_tensors(document, CONSTANTS, root, builder);
            }
            let reason = "it is a constant of TorchScript code, not part of the state dict";
            walk::skip_tensors(document, CONSTANTS, root, reason, builder)
        })
}

/// Freezing a module takes the flag away, along with the weights that become constants.
fn has_training_flag(document: &Document, module: Id) -> bool {
    let heap = document.heap;
    let attributes = heap.call(module).map_or(Id::NONE, |call| call.state);
    heap.entries(attributes)
        .any(|(key, _)| heap.text(key) == Some(b"training"))
}

/// A zip is read from its end, so of several saves to one file only the last is found.
fn last_archive<'a>(input: &Input<'a>, builder: &mut Builder) -> Outcome<Input<'a>> {
    let start = zip::start_of_last(input)?;
    if start == 0 {
        return Ok(input.clone());
    }
    let extension = input.path().and_then(|path| path.extension());
    if extension.is_some_and(|it| it.eq_ignore_ascii_case("distcp")) {
        return Err(Fault::unsupported(
            "this is one part of a distributed checkpoint; open its folder",
        ));
    }
    builder.skip(
        "(start of file)",
        format_args!("{start} bytes come before the last archive, and are not read"),
    )?;
    input.slice(start, input.len() - start, "the last archive")
}

/// Hands `task` the object that `torch.save` wrote to a file, in either layout.
pub(super) fn with_saved<T>(
    input: &Input,
    builder: &mut Builder,
    task: impl FnOnce(&Document, Id, &mut Builder) -> Outcome<T>,
) -> Outcome<T> {
    let mut head = [0; legacy::MAGIC_SPAN];
    input.read_into(0, &mut head, "a saved object")?;
    if legacy::has_magic(&head) {
        return Ok(legacy::with_saved(input, builder, task)?.0);
    }
    if !zip::is_zip(&head) {
        return Err(Fault::malformed("its data is not what torch.save writes"));
    }
    let archive = Archive::open(input, &builder.limits)?;
    let parts = Parts::locate(&archive, input, builder)?;
    parts.main.with(input, builder, task)
}

/// The members of an archive that matter.
#[derive(Default)]
struct Parts<'a> {
    main: Saved<'a>,
    constants: Saved<'a>,
}

/// A pickle, and the storages in the folder of the same name.
#[derive(Default)]
struct Saved<'a> {
    pickle: Option<Member>,
    storages: Storages<'a>,
}

impl<'a> Parts<'a> {
    fn locate(archive: &'a Archive, input: &Input, builder: &mut Builder) -> Outcome<Self> {
        let mut folders = archive
            .names()
            .filter_map(|name| folder_of(name, MAIN_PICKLE));
        let folder = folders.next().unwrap_or_default();
        if folders.any(|other| other != folder) {
            return Err(Fault::unsupported(
                "this zip archive holds several torch checkpoints, each as a folder; \
                 unpack it, and zip each folder by itself",
            ));
        }
        let Self {
            mut main,
            mut constants,
        } = Self::default();
        main.storages.by_key.reserve(archive.names().len());
        let mut window = Window::new(input);
        for (position, name) in archive.names().enumerate() {
            let Some(name) = name.strip_prefix(folder) else {
                continue;
            };
            let member = archive.locate(position, &mut window, builder)?;
            if let Some(key) = name.strip_prefix(b"data/") {
                main.storages.by_key.insert(key, member);
            } else if let Some(key) = name.strip_prefix(b"constants/") {
                constants.storages.by_key.insert(key, member);
            }
            match name {
                MAIN_PICKLE => main.pickle = Some(member),
                b"constants.pkl" => constants.pickle = Some(member),
                b"byteorder" => main.storages.big_endian = is_big_endian(input, &member)?,
                _ => {}
            }
        }
        constants.storages.big_endian = main.storages.big_endian;
        Ok(Self { main, constants })
    }
}

impl Saved<'_> {
    fn with<T>(
        &self,
        input: &Input,
        builder: &mut Builder,
        task: impl FnOnce(&Document, Id, &mut Builder) -> Outcome<T>,
    ) -> Outcome<T> {
        let Some(source) = self.pickle else {
            return Err(Fault::malformed("the archive has no data.pkl"));
        };
        let Pickle { heap, root, .. } = load(input, &source, &builder.limits)?;
        let document = Document {
            input,
            heap: &heap,
            source,
            storages: &self.storages,
        };
        task(&document, root, builder)
    }
}

fn is_big_endian(input: &Input, member: &Member) -> Outcome<bool> {
    const MAX_STORED: u64 = 64;
    let text = match member.extent.len.max(member.len) {
        ..=MAX_STORED => member.read(input, &Limits::default())?,
        _ => Vec::new(),
    };
    match text.as_slice() {
        b"little" => Ok(false),
        b"big" => Ok(true),
        _ => Err(Fault::malformed(
            "the archive's byte order is neither little nor big",
        )),
    }
}

fn load(input: &Input, member: &Member, limits: &Limits) -> Outcome<Pickle> {
    /// A longer pickle may hold arrays, which are stepped over and not held in memory.
    const MAX_READ_WHOLE: u64 = 64 << 10;
    if member.packing != Packing::Stored || member.len <= MAX_READ_WHOLE {
        return pickle::load(&mut &member.read(input, limits)?[..], 0..member.len, limits);
    }
    // A flipped offset or stride would give wrong tensors and no other sign.
    let stored = member.stored_bytes(input)?;
    member.check_crc(stored.section(0, member.len, "a zip member")?)?;
    pickle::load(&mut Window::new(&stored), 0..member.len, limits)
}
