//! The protobuf wire format, read by position, so that large payloads are stepped over.

use std::ops::Range;

use crate::fault::{Fault, Outcome};
use crate::source::{Input, Window};

const MAX_VARINT_LEN: usize = 10;
const WHAT: &str = "the end of a protobuf field";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wire {
    Varint(u64),
    Fixed32,
    Fixed64,
    /// A string, a message or a packed list.
    Delimited,
}

#[derive(Clone, Debug)]
pub(crate) struct Field {
    pub(crate) number: u64,
    pub(crate) wire: Wire,
    /// Where the tag starts.
    pub(crate) start: u64,
    /// Where the value lies, without its tag and length.
    pub(crate) payload: Range<u64>,
}

impl Field {
    /// Decodes the field at `start`, of which `bytes` need only hold the tag and the next varint.
    /// `None` if they end first.
    #[inline]
    pub(crate) fn decode(bytes: &[u8], start: u64) -> Outcome<Option<Self>> {
        let mut rest = bytes;
        let here = |rest: &[u8]| start + (bytes.len() - rest.len()) as u64;
        let Some(tag) = take_varint(&mut rest)? else {
            return Ok(None);
        };
        let after_tag = here(rest);
        let (wire, payload) = match (tag >> 3, tag & 7) {
            (1.., 0) => match take_varint(&mut rest)? {
                Some(value) => (Wire::Varint(value), after_tag..here(rest)),
                None => return Ok(None),
            },
            (1.., 1) => (Wire::Fixed64, after_tag..after_tag + 8),
            (1.., 2) => match take_varint(&mut rest)? {
                Some(len) => (Wire::Delimited, here(rest)..here(rest).saturating_add(len)),
                None => return Ok(None),
            },
            (1.., 5) => (Wire::Fixed32, after_tag..after_tag + 4),
            _ => {
                return Err(Fault::malformed(format_args!(
                    "byte {start} starts no protobuf field"
                )));
            }
        };
        Ok(Some(Self {
            number: tag >> 3,
            wire,
            start,
            payload,
        }))
    }

    pub(crate) fn len(&self) -> u64 {
        self.payload.end - self.payload.start
    }

    /// The payload of a field that must be a string or a message.
    #[inline]
    pub(crate) fn delimited(&self) -> Outcome<Range<u64>> {
        if self.wire == Wire::Delimited {
            Ok(self.payload.clone())
        } else {
            Err(self.wrong_type())
        }
    }

    #[inline]
    pub(crate) fn varint(&self) -> Outcome<u64> {
        if let Wire::Varint(value) = self.wire {
            Ok(value)
        } else {
            Err(self.wrong_type())
        }
    }

    pub(crate) fn wrong_type(&self) -> Fault {
        Fault::malformed(format_args!(
            "protobuf field {} has the wrong type",
            self.number
        ))
    }
}

/// Takes one varint off the front, or gives `None` if the bytes end within it.
#[inline]
pub(crate) fn take_varint(bytes: &mut &[u8]) -> Outcome<Option<u64>> {
    let mut value = 0;
    for (index, &byte) in bytes.iter().enumerate() {
        if index == MAX_VARINT_LEN {
            return Err(Fault::malformed("a protobuf integer has more than 64 bits"));
        }
        value |= u64::from(byte & 0x7F) << (7 * index);
        if byte < 0x80 {
            *bytes = &bytes[index + 1..];
            return Ok(Some(value));
        }
    }
    Ok(None)
}

/// Visits each integer of a packed list.
#[inline]
pub(crate) fn each_packed(
    mut bytes: &[u8],
    mut visit: impl FnMut(u64) -> Outcome<()>,
) -> Outcome<()> {
    while !bytes.is_empty() {
        let value = take_varint(&mut bytes)?;
        visit(value.ok_or_else(|| Fault::malformed("a protobuf list ends within an integer"))?)?;
    }
    Ok(())
}

/// The messages of one file. A message is the range of its fields that is still unread.
pub(crate) struct Messages<'a> {
    window: Window<'a>,
    file_len: u64,
}

impl<'a> Messages<'a> {
    pub(crate) fn new(input: &Input<'a>) -> Self {
        Self {
            window: Window::new(input),
            file_len: input.len(),
        }
    }

    /// Takes the first field off `message`.
    #[inline]
    pub(crate) fn next(&mut self, message: &mut Range<u64>) -> Outcome<Option<Field>> {
        if message.is_empty() {
            return Ok(None);
        }
        let head = self.window.up_to(message.start, 2 * MAX_VARINT_LEN, WHAT)?;
        match Field::decode(head, message.start)? {
            Some(field) if field.payload.end <= message.end => {
                message.start = field.payload.end;
                Ok(Some(field))
            }
            _ if message.end == self.file_len => Err(Fault::truncated(WHAT)),
            _ => Err(Fault::malformed(format_args!(
                "the protobuf field at byte {} runs past its message",
                message.start
            ))),
        }
    }

    #[inline]
    pub(crate) fn bytes(&mut self, range: Range<u64>) -> Outcome<&[u8]> {
        self.window.get(
            range.start,
            usize::try_from(range.end - range.start).unwrap_or(usize::MAX),
            WHAT,
        )
    }
}
