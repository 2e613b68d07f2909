//! Torch storages: the runs of bytes outside the pickle that tensors are views of.

use hashbrown::HashMap;

use super::misshapen;
use crate::fault::{Fault, Outcome};
use crate::framing::pickle::{Heap, Id, Node};
use crate::framing::zip::Member;
use crate::{DType, ElementType, LogicalType};

/// torch's keys are numbers. This bounds the hashing that one shared key can cause.
const MAX_KEY_LEN: usize = 256;

/// Where each storage of a file lies.
#[derive(Default)]
pub(super) struct Storages<'a> {
    pub(super) by_key: HashMap<&'a [u8], Member>,
    pub(super) big_endian: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Storage {
    pub(super) member: Member,
    /// The type of a tensor that names none of its own.
    pub(super) element: ElementType,
    /// Bytes of the member before the storage, which old versions of torch could slice.
    pub(super) start: u64,
    pub(super) big_endian: bool,
}

/// What a pickle says of a storage.
pub(super) struct Reference<'a> {
    pub(super) key: &'a [u8],
    /// The unit that the storage's length counts in.
    pub(super) element: ElementType,
    /// The type of the values, where a unit holds several.
    packed: Option<LogicalType>,
    pub(super) count: u64,
    view_offset: u64,
}

impl<'a> Reference<'a> {
    /// `None` unless the object is a reference to a storage.
    pub(super) fn of(heap: &'a Heap, id: Id) -> Option<Outcome<Self>> {
        Self::of_node(heap, heap.node(id))
    }

    /// The form is `("storage", class, key, device, count)`, and in legacy files a slice or `None`.
    pub(super) fn of_node(heap: &'a Heap, node: Node) -> Option<Outcome<Self>> {
        let Node::Persistent(id) = node else {
            return None;
        };
        let (&tag, fields) = heap.tuple(id)?.split_first()?;
        (heap.text(tag)? == b"storage").then(|| {
            let parsed = || {
                let &[class, key, _, count, ref view @ ..] = fields else {
                    return None;
                };
                let view_offset = match view.first().and_then(|&view| heap.tuple(view)) {
                    Some(view) => heap.count(*view.get(1)?)?,
                    None => 0,
                };
                let key = key_of(heap, key)?;
                Some((heap.global(class)?.1, key, heap.count(count)?, view_offset))
            };
            let (class, key, count, view_offset) = parsed().ok_or_else(|| misshapen("storage"))?;
            Ok(Self {
                key,
                element: element_type(class)?,
                packed: match class {
                    b"QUInt4x2Storage" => Some(LogicalType::U4),
                    b"QUInt2x4Storage" => Some(LogicalType::U2),
                    _ => None,
                },
                count,
                view_offset,
            })
        })
    }
}

pub(super) fn key_of(heap: &Heap, id: Id) -> Option<&[u8]> {
    heap.text(id).filter(|key| key.len() <= MAX_KEY_LEN)
}

impl Storages<'_> {
    pub(super) fn resolve(&self, reference: &Reference) -> Outcome<Storage> {
        let &Reference {
            key,
            element,
            packed,
            count,
            view_offset,
        } = reference;
        let damaged = |problem| {
            Fault::malformed(format_args!(
                "its storage \"{}\" {problem}",
                key.escape_ascii()
            ))
        };
        let member = *self
            .by_key
            .get(key)
            .ok_or_else(|| damaged("is not in the file"))?;
        if element
            .byte_len(count)
            .is_none_or(|needed| needed > member.len)
        {
            return Err(damaged("is shorter than the pickle says"));
        }
        let start = element
            .byte_len(view_offset)
            .ok_or_else(|| misshapen("storage"))?;
        Ok(Storage {
            member,
            element: packed.map_or(element, ElementType::from),
            start,
            big_endian: self.big_endian,
        })
    }
}

fn element_type(class: &[u8]) -> Outcome<ElementType> {
    Ok(match class.strip_suffix(b"Storage").unwrap_or_default() {
        b"Float" => DType::F32.into(),
        b"Double" => DType::F64.into(),
        b"Half" => DType::F16.into(),
        b"BFloat16" => DType::BF16.into(),
        b"Long" => DType::I64.into(),
        b"Int" | b"QInt32" => DType::I32.into(),
        b"Short" => DType::I16.into(),
        b"Char" | b"QInt8" => DType::I8.into(),
        b"Byte" | b"Untyped" | b"_Untyped" | b"QUInt8" | b"QUInt4x2" | b"QUInt2x4" => {
            DType::U8.into()
        }
        b"Bool" => DType::Bool.into(),
        b"ComplexFloat" => LogicalType::Complex64.into(),
        b"ComplexDouble" => LogicalType::Complex128.into(),
        _ => {
            return Err(Fault::unsupported(format_args!(
                "the storage class {} is unknown",
                class.escape_ascii()
            )));
        }
    })
}
