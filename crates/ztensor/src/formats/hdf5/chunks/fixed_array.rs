//! The chunk index of a dataset that cannot grow without bound.

use super::array::{Entries, bit_is_set};
use super::{Grid, WHAT};
use crate::fault::Outcome;
use crate::formats::hdf5::checksum;
use crate::formats::hdf5::file::File;

pub(super) fn read(file: &mut File, address: u64, grid: &mut Grid) -> Outcome<()> {
    let widths = file.widths;
    let mut header =
        file.read_checked(address, (8 + widths.length + widths.address) as u64, WHAT)?;
    header.part(6)?.expect(b"FAHD\0")?;
    let (entry_len, page_bits, count) = (header.u8()?, header.u8()?, header.length()?);
    let entries = Entries::new(&header, entry_len, page_bits)?;
    let Some(address) = header.optional_address()? else {
        return Ok(());
    };

    let prefix_len = 6 + widths.address;
    let page_count = entries.page_count(count);
    let body_len = if page_count == 0 {
        entries.byte_len(count)
    } else {
        page_count.div_ceil(8)
    };
    let len = body_len + prefix_len as u64;
    let mut block = file.read_checked(address, len, WHAT)?;
    block.part(prefix_len)?.expect(b"FADB\0")?;
    if page_count == 0 {
        return entries.add(&mut block, 0, count, grid);
    }
    let bitmap = block.rest.to_vec();
    entries.add_pages(
        file,
        address + len + checksum::LEN as u64,
        0..count,
        |page| bit_is_set(&bitmap, page),
        grid,
    )
}
