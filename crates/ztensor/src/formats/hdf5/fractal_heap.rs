//! Fractal heaps, which hold the links of large groups, attributes and shared messages.

use std::borrow::Cow;
use std::collections::HashMap;

use super::btree2::{self, Records};
use super::checksum;
use super::cursor::{Cursor, Widths, damaged, width_for};
use super::file::File;
use crate::fault::{Fault, Outcome};

const WHAT: &str = "a fractal heap";

/// A whole heap in memory: its callers want every object.
pub(super) struct FractalHeap {
    /// Direct blocks, by ascending offset within the heap.
    blocks: Vec<(u64, Vec<u8>)>,
    /// Addresses and lengths of the objects that are too large for a block, by number.
    huge: HashMap<u64, (u64, u64)>,
    id_len: usize,
    offset_width: usize,
    length_width: usize,
}

/// Blocks lie in rows, and from the third row on each doubles their size.
struct Table {
    columns: u64,
    first_size: u64,
    max_direct_size: u64,
    has_checksums: bool,
}

enum Block {
    Direct { size: u64 },
    Indirect { rows: u32 },
}

impl FractalHeap {
    pub(super) fn read(file: &mut File, address: u64) -> Outcome<Self> {
        let Widths {
            address: address_width,
            length: length_width,
        } = file.widths;
        let mut start = file.peek(address, 9, WHAT)?;
        start.expect(b"FRHP\0")?;
        let (id_len, filters_len) = (start.short()?, start.short()?);
        if filters_len != 0 {
            return Err(Fault::unsupported(
                "compressed HDF5 groups are not supported",
            ));
        }
        let mut header = file.read_checked(
            address,
            (22 + 12 * length_width + 3 * address_width) as u64,
            WHAT,
        )?;
        header.skip(9)?;
        let (flags, max_object_len) = (header.u8()?, header.uint(4)?);
        header.skip(length_width)?;
        let huge_tree = header.optional_address()?;
        header.skip(9 * length_width + address_width)?;
        let (columns, first_size, max_direct_size) =
            (header.uint(2)?, header.length()?, header.length()?);
        header.ensure(
            [columns, first_size, max_direct_size]
                .iter()
                .all(|size| size.is_power_of_two()),
        )?;
        let offset_width = header.short()?.div_ceil(8);
        header.skip(2)?;
        let (root, rows) = (header.optional_address()?, header.short()? as u32);

        let length_width =
            width_for(max_object_len).min(max_direct_size.ilog2().div_ceil(8) as usize);
        let mut heap = Self {
            blocks: Vec::new(),
            huge: HashMap::new(),
            id_len,
            offset_width,
            length_width,
        };
        if let Some(root) = root {
            let table = Table {
                columns,
                first_size,
                max_direct_size,
                has_checksums: flags & 2 != 0,
            };
            let block = if rows == 0 {
                Block::Direct { size: first_size }
            } else {
                Block::Indirect { rows }
            };
            heap.read_block(file, &table, root, block)?;
            heap.blocks.sort_unstable_by_key(|block| block.0);
        }
        if let Some(tree) = huge_tree.filter(|_| !heap.ids_hold_addresses(file.widths)) {
            for mut record in Records::read(file, tree, btree2::HUGE_OBJECTS)?.iter() {
                let place = (record.address()?, record.length()?);
                heap.huge.insert(record.length()?, place);
            }
        }
        Ok(heap)
    }

    /// Recurses less than 64 deep, since a child has fewer rows than its parent.
    fn read_block(
        &mut self,
        file: &mut File,
        table: &Table,
        address: u64,
        block: Block,
    ) -> Outcome<()> {
        let rows = match block {
            Block::Direct { size } => return self.read_direct(file, table, address, size),
            Block::Indirect { rows } => rows,
        };
        let prefix_len = 5 + file.widths.address + self.offset_width;
        let len = prefix_len as u64 + u64::from(rows) * table.columns * file.widths.address as u64;
        let mut block = file.read_checked(address, len, WHAT)?;
        block.part(prefix_len)?.expect(b"FHIB\0")?;
        let mut children = Vec::new();
        for row in 0..rows {
            for _ in 0..table.columns {
                if let Some(child) = block.optional_address()? {
                    children.push((child, table.block_in(row).ok_or_else(|| damaged(WHAT))?));
                }
            }
        }
        children.sort_unstable_by_key(|child| child.0);
        file.prefetch(children.iter().map(|child| child.0), table.first_size);
        children
            .into_iter()
            .try_for_each(|(address, block)| self.read_block(file, table, address, block))
    }

    fn read_direct(
        &mut self,
        file: &mut File,
        table: &Table,
        address: u64,
        size: u64,
    ) -> Outcome<()> {
        let mut block = file.read(address, size, WHAT)?;
        let mut bytes = block.rest.to_vec();
        block.expect(b"FHDB\0")?;
        block.skip(block.widths.address)?;
        let offset = block.uint(self.offset_width)?;
        if table.has_checksums {
            // This checksum is in the middle of what it covers, and counts as zero.
            let position = bytes.len() - block.rest.len();
            let stored = block.take(checksum::LEN)?;
            bytes[position..][..checksum::LEN].fill(0);
            checksum::verify(&bytes, stored, WHAT)?;
        }
        self.blocks.push((offset, bytes));
        Ok(())
    }

    pub(super) fn get<'h>(&'h self, file: &mut File, id: &'h [u8]) -> Outcome<Cow<'h, [u8]>> {
        let mut id = Cursor::new(id, file.widths, WHAT);
        let first = id.u8()?;
        let object = match first >> 4 {
            0 => {
                let (offset, len) = (id.uint(self.offset_width)?, id.uint(self.length_width)?);
                self.in_blocks(offset, len).ok_or_else(|| damaged(WHAT))?
            }
            1 => {
                let (address, len) = if self.ids_hold_addresses(file.widths) {
                    (id.address()?, id.length()?)
                } else {
                    *self
                        .huge
                        .get(&id.uint(id.rest.len().min(8))?)
                        .ok_or_else(|| damaged(WHAT))?
                };
                return Ok(file.read(address, len, WHAT)?.rest.to_vec().into());
            }
            // A tiny object is in its id. The ids of links and messages are too short for the
            // form with a second byte of length.
            2 => id.take(usize::from(first & 0x0F) + 1)?,
            _ => return Err(damaged(WHAT)),
        };
        file.spend(object.len() as u64)?;
        Ok(object.into())
    }

    fn in_blocks(&self, offset: u64, len: u64) -> Option<&[u8]> {
        let index = self
            .blocks
            .partition_point(|block| block.0 <= offset)
            .checked_sub(1)?;
        let (start, bytes) = &self.blocks[index];
        bytes
            .get(usize::try_from(offset - start).ok()?..)?
            .get(..usize::try_from(len).ok()?)
    }

    fn ids_hold_addresses(&self, widths: Widths) -> bool {
        self.id_len > widths.address + widths.length
    }
}

impl Table {
    fn block_in(&self, row: u32) -> Option<Block> {
        let size = self
            .first_size
            .checked_mul(1u64.checked_shl(row.saturating_sub(1))?)?;
        if size <= self.max_direct_size {
            return Some(Block::Direct { size });
        }
        Some(Block::Indirect {
            rows: row.checked_sub(self.columns.ilog2())?,
        })
    }
}
