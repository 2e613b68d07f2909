//! Object headers: the messages that describe a group or a dataset.

use std::ops::Range;

use super::checksum;
use super::cursor::{Cursor, Widths, damaged};
use super::file::File;
use crate::fault::{Fault, Outcome};

const WHAT: &str = "an object header";
const MAX_PREFIX_LEN: usize = 34;

/// A type of message: its number, and what errors call it.
#[derive(Clone, Copy)]
pub(crate) struct Kind(pub(super) usize, pub(super) &'static str);

pub(super) mod kind {
    use super::Kind;

    pub(crate) const DATASPACE: Kind = Kind(0x01, "the dataspace");
    pub(crate) const LINK_INFO: Kind = Kind(0x02, "the link info of a group");
    pub(crate) const DATATYPE: Kind = Kind(0x03, "the datatype");
    pub(crate) const OLD_FILL: Kind = Kind(0x04, "the fill value");
    pub(crate) const FILL: Kind = Kind(0x05, "the fill value");
    pub(crate) const LINK: Kind = Kind(0x06, "a link");
    pub(crate) const EXTERNAL_FILES: Kind = Kind(0x07, "the list of external files");
    pub(crate) const LAYOUT: Kind = Kind(0x08, "the data layout");
    pub(crate) const PIPELINE: Kind = Kind(0x0B, "the filter pipeline");
    pub(crate) const ATTRIBUTE: Kind = Kind(0x0C, "an attribute");
    pub(crate) const SHARED_TABLE: Kind = Kind(0x0F, "the table of shared messages");
    pub(crate) const SYMBOL_TABLE: Kind = Kind(0x11, "the symbol table of a group");
    pub(crate) const ATTRIBUTE_INFO: Kind = Kind(0x15, "the attribute info");
    pub(crate) const CACHE_IMAGE: Kind = Kind(0x18, "the address of the metadata cache image");
}

const PADDING: usize = 0x00;
const CONTINUATION: usize = 0x10;
const LAST_KNOWN: usize = 0x18;

/// Flag of a message that only says where the real one is.
pub(super) const SHARED: u8 = 0x02;
const MUST_BE_UNDERSTOOD: u8 = 0x80;

/// One value serves all objects, so that none allocates.
#[derive(Default)]
pub(super) struct Header {
    bytes: Vec<u8>,
    messages: Vec<Message>,
    /// Addresses and lengths of the blocks that are still to be read.
    continuations: Vec<(u64, u64)>,
    widths: Widths,
}

struct Message {
    kind: usize,
    is_shared: bool,
    body: Range<usize>,
    end_address: u64,
}

/// How the messages of a header are framed.
#[derive(Clone, Copy, PartialEq)]
enum Framing {
    Old,
    New { ordered: bool },
}

impl Header {
    pub(super) fn read(&mut self, file: &mut File, address: u64) -> Outcome<()> {
        self.bytes.clear();
        self.messages.clear();
        self.continuations.clear();
        self.widths = file.widths;
        let (framing, prefix_len, len) = read_prefix(file.peek(address, MAX_PREFIX_LEN, WHAT)?)?;
        let len = len.saturating_add(prefix_len as u64);
        let mut block = match framing {
            Framing::Old => file.read(address, len, WHAT)?,
            Framing::New { .. } => file.read_checked(address, len, WHAT)?,
        };
        block.skip(prefix_len)?;
        self.add_block(block, address + len, framing)?;
        let mut total_len = len;
        while let Some((address, mut len)) = self.continuations.pop() {
            total_len = total_len.saturating_add(len);
            if total_len > file.input.len() {
                return Err(damaged(WHAT));
            }
            let block = if framing == Framing::Old {
                file.read(address, len, WHAT)?
            } else {
                len = len.saturating_sub(checksum::LEN as u64);
                let mut block = file.read_checked(address, len, WHAT)?;
                block.expect(b"OCHK")?;
                block
            };
            self.add_block(block, address + len, framing)?;
        }
        Ok(())
    }

    fn add_block(&mut self, mut block: Cursor, end_address: u64, framing: Framing) -> Outcome<()> {
        let (kind_width, unused) = match framing {
            Framing::Old => (2, 3),
            Framing::New { ordered } => (1, if ordered { 2 } else { 0 }),
        };
        // A block may end in a gap that is too small for a message.
        while block.rest.len() >= kind_width + 3 + unused {
            let (kind, len, flags) = (
                block.uint(kind_width)? as usize,
                block.short()?,
                block.u8()?,
            );
            block.skip(unused)?;
            let mut body = block.part(len)?;
            match kind {
                PADDING => {}
                CONTINUATION => self.continuations.push((body.address()?, body.length()?)),
                _ if kind > LAST_KNOWN && flags & MUST_BE_UNDERSTOOD != 0 => {
                    return Err(Fault::unsupported(format_args!(
                        "HDF5 message type {kind} is not known"
                    )));
                }
                _ => {
                    let body = append(&mut self.bytes, body.rest);
                    let end_address = end_address - block.rest.len() as u64;
                    self.messages.push(Message {
                        kind,
                        is_shared: flags & SHARED != 0,
                        body,
                        end_address,
                    });
                }
            }
        }
        Ok(())
    }

    pub(super) fn has(&self, kind: Kind) -> bool {
        self.first(kind).is_some()
    }

    pub(super) fn all(&self, kind: Kind) -> impl Iterator<Item = Cursor<'_>> {
        let messages = self
            .messages
            .iter()
            .filter(move |message| message.kind == kind.0);
        messages
            .map(move |message| Cursor::new(&self.bytes[message.body.clone()], self.widths, kind.1))
    }

    pub(super) fn get(&self, kind: Kind) -> Option<Cursor<'_>> {
        self.all(kind).next()
    }

    pub(super) fn require(&self, kind: Kind) -> Outcome<Cursor<'_>> {
        self.get(kind)
            .ok_or_else(|| Fault::malformed(format_args!("{} is missing", kind.1)))
    }

    /// Where the message ends in the file.
    pub(super) fn end_address(&self, kind: Kind) -> Option<u64> {
        self.first(kind).map(|message| message.end_address)
    }

    /// Replaces each shared message of these kinds with the one that `fetch` finds for it.
    pub(super) fn unshare(
        &mut self,
        kinds: &[Kind],
        mut fetch: impl FnMut(Kind, Cursor) -> Outcome<Vec<u8>>,
    ) -> Outcome<()> {
        for message in self.messages.iter_mut().filter(|message| message.is_shared) {
            if let Some(&kind) = kinds.iter().find(|kind| kind.0 == message.kind) {
                let real = fetch(
                    kind,
                    Cursor::new(&self.bytes[message.body.clone()], self.widths, kind.1),
                )?;
                (message.body, message.is_shared) = (append(&mut self.bytes, &real), false);
            }
        }
        Ok(())
    }

    fn first(&self, kind: Kind) -> Option<&Message> {
        self.messages.iter().find(|message| message.kind == kind.0)
    }
}

fn append(bytes: &mut Vec<u8>, more: &[u8]) -> Range<usize> {
    bytes.extend_from_slice(more);
    bytes.len() - more.len()..bytes.len()
}

/// Gives the framing, the length of the prefix, and that of the messages after it.
fn read_prefix(mut prefix: Cursor) -> Outcome<(Framing, usize, u64)> {
    if prefix.rest.first() == Some(&1) {
        prefix.skip(8)?;
        return Ok((Framing::Old, 16, prefix.uint(4)?));
    }
    let available = prefix.rest.len();
    prefix.expect(b"OHDR\x02")?;
    let flags = prefix.u8()?;
    let (has_times, has_attribute_limits) = (flags & 0x20 != 0, flags & 0x10 != 0);
    prefix.skip_if(has_times, 16)?;
    prefix.skip_if(has_attribute_limits, 4)?;
    let len = prefix.uint(1 << (flags & 3))?;
    Ok((
        Framing::New {
            ordered: flags & 0x04 != 0,
        },
        available - prefix.rest.len(),
        len,
    ))
}
