//! The layout of `torch.save` before 1.6: five pickles, then each storage after its length.

use std::ops::Range;

use hashbrown::HashMap;

use super::storage::{self, Reference, Storage, Storages};
use super::{Document, children, misshapen, ndarray};
use crate::catalog::Builder;
use crate::fault::{Fault, Outcome};
use crate::framing::pickle::{self, Encoding, Pickle};
use crate::framing::zip::{Member, Packing};
use crate::limits::Limits;
use crate::source::{Input, Window};

/// The first pickle is one number: in binary from protocol 2, in decimal before.
const MAGIC: &[u8] = b"\x8A\x0A\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19";
const DECIMAL_MAGIC: &[u8] = b"L119547037146038801333356";
/// Bytes from the start of a file that hold the number in either form.
pub(super) const MAGIC_SPAN: usize = 32;
const VERSION: u64 = 1001;
/// The pickles around a lone storage take about 400 bytes.
const MAX_EMBEDDED_HEADER: u64 = 1024;

pub(super) fn has_magic(head: &[u8]) -> bool {
    // The number follows the protocol, and from protocol 4 the length of a frame.
    let magic_at = |at: usize| head.get(at..).is_some_and(|rest| rest.starts_with(MAGIC));
    head.starts_with(DECIMAL_MAGIC)
        || pickle::starts_with_protocol(head) && (magic_at(2) || magic_at(11))
}

/// Hands `task` the first object in the file. Also returns where its last storage ends.
pub(super) fn with_saved<T>(
    input: &Input,
    builder: &mut Builder,
    task: impl FnOnce(&Document, pickle::Id, &mut Builder) -> Outcome<T>,
) -> Outcome<(T, u64)> {
    let mut window = Window::new(input);
    let pickles = Pickles::load(&mut window, 0..input.len(), &builder.limits)?;
    let (storages, end) = pickles.locate_storages(input, input.len())?;
    let source = Member::stored(input.extent(0, input.len()));
    let document = Document {
        input,
        heap: &pickles.object.heap,
        source,
        storages: &storages,
    };
    Ok((task(&document, pickles.object.root, builder)?, end))
}

/// Outside `torch.save`, a storage pickles itself as the bytes of a whole legacy file.
pub(super) fn embedded_storage(
    document: &Document,
    id: pickle::Id,
    limits: &Limits,
) -> Outcome<Storage> {
    let Document {
        input,
        heap,
        source,
        ..
    } = *document;
    let call = heap
        .call(id)
        .filter(|call| matches!(heap.global(call.callee), Some((_, b"_load_from_bytes"))));
    let Some(&[bytes]) = call.map(|call| heap.arguments(call)) else {
        return Err(Fault::unsupported(
            "its storage is kept in a way that this library does not know",
        ));
    };
    let text = ndarray::bytes(heap, bytes)?;
    if text.encoding == Encoding::Utf8 || source.packing != Packing::Stored {
        return Err(Fault::unsupported(
            "its storage is encoded; use torch.save, or pickle protocol 3 or later",
        ));
    }
    let start = input.offset_of(source.extent) + text.offset;
    let header = start..start + text.len.min(MAX_EMBEDDED_HEADER);
    let pickles = Pickles::load(&mut Window::new(input), header, limits)?;
    let reference = Reference::of(&pickles.object.heap, pickles.object.root)
        .ok_or_else(|| misshapen("storage"))??;
    pickles
        .locate_storages(input, start + text.len)?
        .0
        .resolve(&reference)
}

struct Pickles {
    object: Pickle,
    /// The keys of the storages, in the order that they follow.
    keys: Pickle,
}

impl Pickles {
    fn load(window: &mut Window, mut rest: Range<u64>, limits: &Limits) -> Outcome<Self> {
        let mut next =
            || pickle::load(window, rest.clone(), limits).inspect(|pickle| rest.start = pickle.end);
        let (_magic, version) = (next()?, next()?);
        if version.heap.count(version.root) != Some(VERSION) {
            return Err(Fault::malformed(
                "the legacy torch header has an unknown version",
            ));
        }
        // Storages are little-endian, whatever this says of the machine.
        let _system = next()?;
        Ok(Self {
            object: next()?,
            keys: next()?,
        })
    }

    /// Also returns where the last storage ends.
    fn locate_storages(&self, input: &Input, end: u64) -> Outcome<(Storages<'_>, u64)> {
        const WHAT: &str = "the end of a storage";
        let heap = &self.object.heap;
        let mut references = HashMap::new();
        for reference in heap
            .nodes()
            .iter()
            .filter_map(|&node| Reference::of_node(heap, node))
        {
            let reference = reference?;
            references.entry(reference.key).or_insert(reference);
        }
        let mut window = Window::new(input);
        let mut storages = Storages::default();
        let mut offset = self.keys.end;
        for key in children::sequence(&self.keys.heap, self.keys.root) {
            let listed =
                storage::key_of(&self.keys.heap, key).and_then(|key| references.get_key_value(key));
            let (&key, reference) =
                listed.ok_or_else(|| Fault::malformed("a storage belongs to no tensor"))?;
            // Each storage repeats its count, which from a remote file is not worth a request.
            let count = match input.is_remote() {
                true => reference.count,
                false => (window.get(offset, 8, WHAT)?.iter().rev())
                    .fold(0, |count, &byte| count << 8 | u64::from(byte)),
            };
            let start = offset + 8;
            let stop = (reference.element)
                .byte_len(count)
                .and_then(|len| len.checked_add(start));
            offset = stop
                .filter(|&stop| stop <= end)
                .ok_or_else(|| Fault::truncated(WHAT))?;
            storages
                .by_key
                .insert(key, Member::stored(input.extent(start, offset - start)));
        }
        Ok((storages, offset))
    }
}
