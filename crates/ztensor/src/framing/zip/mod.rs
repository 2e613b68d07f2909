//! Finds the members of a zip archive.

mod aligned;
mod directory;
mod member;

use hashbrown::HashMap;

use crate::catalog::{Builder, CrcOwner, StoredCrc};
use crate::codec::Crc;
use crate::fault::{Fault, Outcome};
use crate::limits::Limits;
use crate::source::{Input, Window};
use directory::Directory;
pub(crate) use member::{Member, Packing};

const WHAT: &str = "a zip member";
const LOCAL_SIGNATURE: &[u8] = b"PK\x03\x04";
const END_SIGNATURE: &[u8] = b"PK\x05\x06";
const LOCAL_HEADER_LEN: usize = 30;
/// Covers a local header with its name and padding, and the header of the array inside.
const HEADER_SPAN: u64 = 512;
/// A long range is not fetched if its end is cached, as what lies next to the directory is.
const MAX_PREFETCH: u64 = 128 << 10;

/// Whether a file starts as a zip archive does, an empty one included.
pub(crate) fn is_zip(head: &[u8]) -> bool {
    head.starts_with(LOCAL_SIGNATURE) || head.starts_with(END_SIGNATURE)
}

/// The name of the member at the start of the file. It usually tells who wrote the archive.
pub(crate) fn first_name(head: &[u8]) -> Option<&[u8]> {
    let (header, rest) = head.split_first_chunk()?;
    rest.get(..local_lengths(header)?.0)
}

/// The lengths of the name and of the extra field that follow a local header.
fn local_lengths(header: &[u8; LOCAL_HEADER_LEN]) -> Option<(usize, usize)> {
    let length_at = |at: usize| usize::from(u16::from_le_bytes([header[at], header[at + 1]]));
    header
        .starts_with(LOCAL_SIGNATURE)
        .then(|| (length_at(26), length_at(28)))
}

/// Where the data starts that follows the local header at `header`.
fn data_start(header: u64, name: &[u8], window: &mut Window) -> Outcome<u64> {
    let bytes = window.get(header, LOCAL_HEADER_LEN + name.len(), WHAT)?;
    let lengths = bytes.split_first_chunk().and_then(|(fixed, local_name)| {
        local_lengths(fixed).filter(|(name_len, _)| *name_len == name.len() && local_name == name)
    });
    let (name_len, extra_len) = lengths.ok_or_else(|| damaged_header(name))?;
    Ok(header + (LOCAL_HEADER_LEN + name_len + extra_len) as u64)
}

/// Whether the local header says that its member is stored or deflated, and not encrypted.
fn is_readable(header: u64, window: &mut Window) -> Outcome<bool> {
    let flags_and_method = &window.get(header, LOCAL_HEADER_LEN, WHAT)?[6..10];
    Ok(matches!(flags_and_method, [flags, _, 0 | 8, 0] if flags & 1 == 0))
}

fn damaged_header(name: &[u8]) -> Fault {
    let name = String::from_utf8_lossy(name);
    Fault::malformed(format_args!("the zip header of {name:?} is damaged"))
}

/// Where the last of several zip64 archives that were written end to end starts, or else 0.
///
/// Each counts from its own start, so its end record is further on than its locator says.
#[cfg(feature = "pickle")]
pub(crate) fn start_of_last(input: &Input) -> Outcome<u64> {
    /// The zip64 end record, its locator and the plain end record.
    const TAIL_LEN: usize = 56 + 20 + 22;
    let Some(record) = input.len().checked_sub(TAIL_LEN as u64) else {
        return Ok(0);
    };
    let tail: [u8; TAIL_LEN] = input.read_array(record, "its zip directory")?;
    let is_zip64 = tail.starts_with(b"PK\x06\x06") && tail[56..].starts_with(b"PK\x06\x07");
    let listed = u64::from_le_bytes(std::array::from_fn(|at| tail[64 + at]));
    let start = record.saturating_sub(listed);
    let is_start = is_zip64 && start > 0 && is_zip(&input.read_array::<4>(start, "a zip member")?);
    Ok(if is_start { start } else { 0 })
}

pub(crate) struct Archive<'a> {
    input: &'a Input<'a>,
    directory: Directory,
    /// Where each member's data starts, if that is known without its local header.
    starts: Option<Vec<u64>>,
}

impl<'a> Archive<'a> {
    pub(crate) fn open(input: &'a Input<'a>, limits: &Limits) -> Outcome<Self> {
        let directory = Directory::read(input, limits)?;
        Ok(Self {
            input,
            starts: aligned::data_starts(input, &directory)?,
            directory,
        })
    }

    /// The names of all members but folders, in stored order.
    pub(crate) fn names(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.directory
            .entries
            .iter()
            .map(|entry| self.directory.name(entry))
    }

    /// The position of each name. Of members that share one, the last counts, as in Python.
    pub(crate) fn positions(&self) -> HashMap<&[u8], usize> {
        self.names().zip(0..).collect()
    }

    /// Asks for all local headers at once, so that a cold disk is not waited on for each.
    pub(crate) fn prefetch_headers(&self) {
        if self.starts.is_some() {
            return;
        }
        let offsets = self.directory.entries.iter().map(|entry| entry.header);
        (self.input).prefetch_scattered(offsets, HEADER_SPAN, MAX_PREFETCH);
    }

    /// Finds a member's data, and notes its CRC.
    pub(crate) fn locate(
        &self,
        position: usize,
        window: &mut Window,
        builder: &mut Builder,
    ) -> Outcome<Member> {
        let entry = &self.directory.entries[position];
        let name = self.directory.name(entry);
        let offset = match &self.starts {
            Some(starts) => starts[position],
            None => data_start(entry.header, name, window)?,
        };
        // No CRC covers the directory, and such a member would be skipped as if it were sound.
        if matches!(entry.packing, Packing::Encrypted | Packing::Other(_))
            && is_readable(entry.header, window)?
        {
            return Err(damaged_header(name));
        }
        self.input.require(offset, entry.stored_len, WHAT)?;
        let extent = self.input.extent(offset, entry.stored_len);
        // torch writes zero when it is told to leave checksums out. Fuzzing has to get past them.
        let crc32 = Some(entry.crc32).filter(|&crc32| crc32 != 0 && !cfg!(fuzzing));
        if let (Packing::Stored, Some(crc32)) = (entry.packing, crc32) {
            let owner = CrcOwner::Member(String::from_utf8_lossy(name).into());
            (builder.member_crcs).push(StoredCrc::new(owner, extent, Crc::Zip, crc32));
        }
        Ok(Member {
            extent,
            len: entry.len,
            packing: entry.packing,
            crc32,
        })
    }
}
