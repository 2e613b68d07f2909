//! The central directory at the end of a zip archive.

use std::io;
use std::ops::Range;

use rawzip::{CompressionMethod, ErrorKind, ZipFileHeaderRecord, ZipLocator};

use super::Packing;
use crate::fault::{Fault, Outcome};
use crate::limits::{Limit, Limits};
use crate::source::Input;

const WHAT: &str = "its zip directory";
/// The end record is almost always in the last few bytes.
const SEARCH_STEP: usize = 4096;
const MIN_RECORD_LEN: u64 = 46;

pub(super) struct Directory {
    pub(super) entries: Vec<Entry>,
    /// Where the directory starts, and so the last member ends.
    pub(super) offset: u64,
    names: Vec<u8>,
}

pub(super) struct Entry {
    name: Range<usize>,
    /// Where the local header starts. It is within the file.
    pub(super) header: u64,
    pub(super) stored_len: u64,
    pub(super) len: u64,
    pub(super) crc32: u32,
    pub(super) packing: Packing,
    /// Whether a record with its sizes follows the data.
    pub(super) has_descriptor: bool,
}

impl Directory {
    pub(super) fn read(input: &Input, limits: &Limits) -> Outcome<Self> {
        let mut buffer = vec![0; SEARCH_STEP];
        let archive = ZipLocator::new()
            .locate_in_reader(ByPosition(input), &mut buffer, input.len())
            .map_err(|(_, error)| fault_from(error))?;
        let directory_len = archive
            .eocd_offset()
            .saturating_sub(archive.directory_offset());
        limits.check(Limit::HeaderBytes, directory_len)?;
        let listed = archive.entries_hint();
        let mut entries = Vec::with_capacity(listed.min(directory_len / MIN_RECORD_LEN) as usize);
        let (mut names, mut found, mut stored) = (Vec::new(), 0u64, 0u64);
        let longest_record = directory_len.min(rawzip::MAX_CENTRAL_DIRECTORY_RECORD_SIZE as u64);
        buffer.resize(SEARCH_STEP.max(longest_record as usize), 0);
        let mut records = archive.entries(&mut buffer);
        while let Some(record) = records.next_entry().map_err(fault_from)? {
            found += 1;
            if record.is_dir() {
                continue;
            }
            let start = names.len();
            names.extend_from_slice(record.file_path().as_ref());
            let entry = Entry::from_record(&record, start..names.len())?;
            input.require(entry.header, entry.stored_len, "a zip member")?;
            stored = stored.saturating_add(entry.stored_len);
            entries.push(entry);
        }
        // Writers without zip64 let the 16-bit count wrap, or leave it at its maximum.
        if found != listed && found % (1 << 16) != listed && (listed != 0xFFFF || found < listed) {
            return Err(damaged(format_args!(
                "it lists {listed} members and holds {found}"
            )));
        }
        if stored > input.len() {
            return Err(damaged("members overlap"));
        }
        Ok(Self {
            entries,
            offset: archive.directory_offset(),
            names,
        })
    }

    pub(super) fn name(&self, entry: &Entry) -> &[u8] {
        &self.names[entry.name.clone()]
    }
}

impl Entry {
    fn from_record(record: &ZipFileHeaderRecord, name: Range<usize>) -> Outcome<Self> {
        let packing = match record.compression_method() {
            _ if record.flags().is_encrypted() => Packing::Encrypted,
            CompressionMethod::STORE => Packing::Stored,
            CompressionMethod::DEFLATE => Packing::Deflated,
            other => Packing::Other(other),
        };
        let (stored_len, len) = (
            record.compressed_size_hint(),
            record.uncompressed_size_hint(),
        );
        if packing == Packing::Stored && stored_len != len {
            return Err(damaged("an uncompressed member has two sizes"));
        }
        let (header, crc32) = (record.local_header_offset(), record.crc32());
        Ok(Self {
            name,
            header,
            stored_len,
            len,
            crc32,
            packing,
            has_descriptor: record.flags().has_data_descriptor(),
        })
    }
}

struct ByPosition<'a>(&'a Input<'a>);

impl rawzip::ReaderAt for ByPosition<'_> {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        match self
            .0
            .section(offset, self.0.len().saturating_sub(offset), WHAT)
        {
            Ok(mut rest) => io::Read::read(&mut rest, buffer),
            Err(_) => Ok(0),
        }
    }
}

fn fault_from(error: rawzip::Error) -> Fault {
    match error.into_kind() {
        ErrorKind::MissingEndOfCentralDirectory | ErrorKind::Eof => Fault::truncated(WHAT),
        ErrorKind::IO(error) => error.into(),
        other => damaged(other),
    }
}

fn damaged(problem: impl std::fmt::Display) -> Fault {
    Fault::malformed(format_args!("the zip directory is damaged: {problem}"))
}
