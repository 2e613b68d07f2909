//! The chunk index of a dataset with one unlimited axis.
//!
//! The first entries are in the index block. The rest are in tiers of data blocks, where each tier
//! doubles either their number or their size. The index block lists the data blocks of the first
//! tiers itself, and for each later tier a secondary block that does.

use std::ops::Range;

use super::array::{Entries, bit_is_set};
use super::{Grid, WHAT};
use crate::fault::Outcome;
use crate::formats::hdf5::checksum;
use crate::formats::hdf5::cursor::Cursor;
use crate::formats::hdf5::file::File;

/// HDF5 writes 32. This bound keeps every count below within 64 bits.
const MAX_NUMBER_BITS: u8 = 56;

struct Array {
    entries: Entries,
    /// Of secondary and data blocks.
    prefix_len: usize,
}

#[derive(Clone, Copy)]
struct Tier {
    first: u64,
    block_count: u64,
    block_capacity: u64,
}

pub(super) fn read(file: &mut File, address: u64, grid: &mut Grid) -> Outcome<()> {
    let widths = file.widths;
    let mut header = file.read_checked(
        address,
        (12 + 6 * widths.length + widths.address) as u64,
        WHAT,
    )?;
    header.part(6)?.expect(b"EAHD\0")?;
    let (entry_len, number_bits, inline_count) = (header.u8()?, header.u8()?, header.uint(1)?);
    let (min_capacity, min_pointers, page_bits) = (header.uint(1)?, header.uint(1)?, header.u8()?);
    header.ensure(
        min_capacity.is_power_of_two()
            && min_pointers.is_power_of_two()
            && number_bits <= MAX_NUMBER_BITS,
    )?;
    let entries = Entries::new(&header, entry_len, page_bits)?;
    let tier_count = (u32::from(number_bits) + 1).saturating_sub(min_capacity.ilog2());
    let direct_tiers = 2 * min_pointers.ilog2();
    header.ensure(direct_tiers <= tier_count)?;
    header.skip(6 * widths.length)?;
    let Some(address) = header.optional_address()? else {
        return Ok(());
    };

    let pointer_count = 2 * (min_pointers - 1) + u64::from(tier_count - direct_tiers);
    let len = 6 + entries.byte_len(inline_count) + (1 + pointer_count) * widths.address as u64;
    let mut block = file.read_checked(address, len, WHAT)?;
    block.part(6 + widths.address)?.expect(b"EAIB\0")?;
    entries.add(&mut block, 0, inline_count, grid)?;
    let pointers = block.rest.to_vec();
    let mut pointers = Cursor::new(&pointers, widths, WHAT);

    let array = Array {
        entries,
        prefix_len: 6 + widths.address + usize::from(number_bits.div_ceil(8)),
    };
    let mut first = inline_count;
    for number in 0..tier_count {
        let tier = Tier {
            first,
            block_count: 1 << (number / 2),
            block_capacity: min_capacity << number.div_ceil(2),
        };
        if number < direct_tiers {
            array.add_tier(file, tier, &mut pointers, |_| true, grid)?;
        } else if let Some(address) = pointers.optional_address()? {
            array.add_secondary_block(file, address, tier, grid)?;
        }
        first += tier.block_count * tier.block_capacity;
    }
    Ok(())
}

impl Array {
    fn add_secondary_block(
        &self,
        file: &mut File,
        address: u64,
        tier: Tier,
        grid: &mut Grid,
    ) -> Outcome<()> {
        let bitmap_len =
            tier.block_count * self.entries.page_count(tier.block_capacity).div_ceil(8);
        let len =
            self.prefix_len as u64 + bitmap_len + tier.block_count * file.widths.address as u64;
        let bytes = file.read_checked(address, len, WHAT)?.rest.to_vec();
        let mut block = Cursor::new(&bytes, file.widths, WHAT);
        block.part(self.prefix_len)?.expect(b"EASB\0")?;
        let bitmap = block.take_stated(bitmap_len)?;
        self.add_tier(
            file,
            tier,
            &mut block,
            |page| bit_is_set(bitmap, page),
            grid,
        )
    }

    /// `is_written` counts pages through the whole tier.
    fn add_tier(
        &self,
        file: &mut File,
        tier: Tier,
        pointers: &mut Cursor,
        is_written: impl Fn(u64) -> bool,
        grid: &mut Grid,
    ) -> Outcome<()> {
        let page_count = self.entries.page_count(tier.block_capacity);
        for block in 0..tier.block_count {
            if let Some(address) = pointers.optional_address()? {
                let first = tier.first + block * tier.block_capacity;
                let is_written = |page| is_written(block * page_count + page);
                self.add_data_block(
                    file,
                    address,
                    first..first + tier.block_capacity,
                    is_written,
                    grid,
                )?;
            }
        }
        Ok(())
    }

    fn add_data_block(
        &self,
        file: &mut File,
        address: u64,
        numbers: Range<u64>,
        is_written: impl Fn(u64) -> bool,
        grid: &mut Grid,
    ) -> Outcome<()> {
        let count = numbers.end - numbers.start;
        let is_paged = self.entries.page_count(count) > 0;
        let len = self.prefix_len as u64
            + if is_paged {
                0
            } else {
                self.entries.byte_len(count)
            };
        let mut block = file.read_checked(address, len, WHAT)?;
        block.part(self.prefix_len)?.expect(b"EADB\0")?;
        if is_paged {
            return self.entries.add_pages(
                file,
                address + len + checksum::LEN as u64,
                numbers,
                is_written,
                grid,
            );
        }
        self.entries.add(&mut block, numbers.start, count, grid)
    }
}
