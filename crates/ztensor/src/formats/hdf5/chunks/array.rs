//! The data blocks of fixed and extensible arrays. A large one is followed by pages.

use super::{Grid, WHAT};
use crate::fault::Outcome;
use crate::formats::hdf5::checksum;
use crate::formats::hdf5::cursor::Cursor;
use crate::formats::hdf5::file::File;

#[derive(Clone, Copy)]
pub(super) struct Entries {
    entry_len: u64,
    page_capacity: u64,
}

impl Entries {
    pub(super) fn new(header: &Cursor, entry_len: u8, page_bits: u8) -> Outcome<Self> {
        header.ensure(entry_len > 0 && page_bits < 32)?;
        Ok(Self {
            entry_len: entry_len.into(),
            page_capacity: 1 << page_bits,
        })
    }

    /// Pages in a block of `count` entries: none if the block holds them itself.
    pub(super) fn page_count(self, count: u64) -> u64 {
        if count > self.page_capacity {
            count.div_ceil(self.page_capacity)
        } else {
            0
        }
    }

    pub(super) fn byte_len(self, count: u64) -> u64 {
        count.saturating_mul(self.entry_len)
    }

    /// Adds the next `count` entries of `block`, which are numbered from `first`.
    pub(super) fn add(
        self,
        block: &mut Cursor,
        first: u64,
        count: u64,
        grid: &mut Grid,
    ) -> Outcome<()> {
        for number in first..first.saturating_add(count) {
            if let Some(stored) = grid.read_entry(block.part(self.entry_len as usize)?)? {
                grid.add_numbered(number, stored)?;
            }
        }
        Ok(())
    }

    /// Adds the pages from `address` on. Pages that were never written still take up room.
    pub(super) fn add_pages(
        self,
        file: &mut File,
        address: u64,
        numbers: std::ops::Range<u64>,
        is_written: impl Fn(u64) -> bool,
        grid: &mut Grid,
    ) -> Outcome<()> {
        let count = numbers.end - numbers.start;
        let page_len = self.byte_len(self.page_capacity) + checksum::LEN as u64;
        file.spend(self.page_count(count))?;
        for page in (0..self.page_count(count)).filter(|&page| is_written(page)) {
            let before = page * self.page_capacity;
            let here = self.page_capacity.min(count - before);
            let address = address.saturating_add(page.saturating_mul(page_len));
            self.add(
                &mut file.read_checked(address, self.byte_len(here), WHAT)?,
                numbers.start + before,
                here,
                grid,
            )?;
        }
        Ok(())
    }
}

/// Bitmaps of written pages start at the high bit of each byte.
pub(super) fn bit_is_set(bitmap: &[u8], bit: u64) -> bool {
    bitmap
        .get((bit / 8) as usize)
        .is_some_and(|byte| byte & 0x80 >> (bit % 8) != 0)
}
