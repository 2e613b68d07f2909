//! The metadata cache image: one block with the current copies of structures whose own places in
//! the file may be stale or were never written.

use super::cursor::{Cursor, damaged};
use super::file::File;
use crate::fault::Outcome;

const WHAT: &str = "the metadata cache image";

#[derive(Default)]
pub(super) struct CacheImage {
    /// In ascending order of address, and not overlapping.
    entries: Vec<Entry>,
}

struct Entry {
    address: u64,
    end: u64,
    /// The address of its copy in the image.
    copy: u64,
}

impl CacheImage {
    pub(super) fn read(file: &mut File, mut message: Cursor) -> Outcome<Self> {
        message.expect(&[0])?;
        let (start, len) = (message.address()?, message.length()?);
        let len = len.saturating_sub(super::checksum::LEN as u64);
        let mut image = file.read_checked(start, len, WHAT)?;
        image.expect(b"MDCI\0")?;
        image.skip(1 + image.widths.length)?;
        let mut entries = Vec::new();
        for _ in 0..image.uint(4)? {
            // Its type, its state in the cache, and the entries that depend on it.
            image.skip(8)?;
            let parent_count = image.short()?;
            image.skip(4)?;
            let (address, size) = (image.address()?, image.length()?);
            image.skip(parent_count * image.widths.address)?;
            let copy = start + len - image.rest.len() as u64;
            image.take_stated(size)?;
            let end = address.saturating_add(size);
            entries.push(Entry { address, end, copy });
        }
        entries.sort_unstable_by_key(|entry| entry.address);
        image.ensure(entries.is_sorted_by(|a, b| a.end <= b.address))?;
        Ok(Self { entries })
    }

    /// The address of the current bytes of a range. No structure is only partly in the image.
    #[inline]
    pub(super) fn resolve(&self, address: u64, len: u64) -> Outcome<u64> {
        let end = address.saturating_add(len);
        let next = self.entries.partition_point(|entry| entry.end <= address);
        match self.entries.get(next) {
            Some(entry) if entry.address <= address && end <= entry.end => {
                Ok(entry.copy + (address - entry.address))
            }
            Some(entry) if entry.address < end => Err(damaged(WHAT)),
            _ => Ok(address),
        }
    }
}
