//! Version 2 B-trees, which index large groups, attributes, heap objects and some chunks.

use super::cursor::{Cursor, Widths, damaged, width_for};
use super::file::File;
use crate::fault::Outcome;

const WHAT: &str = "a B-tree";
/// Signature, version and type.
const PREFIX_LEN: u64 = 6;
/// With the checksum.
const OVERHEAD: u64 = 10;

pub(super) const HUGE_OBJECTS: u8 = 1;
pub(super) const LINK_NAMES: u8 = 5;
pub(super) const ATTRIBUTE_NAMES: u8 = 8;
pub(super) const CHUNKS: u8 = 10;
pub(super) const FILTERED_CHUNKS: u8 = 11;

/// All records of a tree, in no set order.
pub(super) struct Records {
    bytes: Vec<u8>,
    record_len: usize,
    widths: Widths,
}

impl Records {
    pub(super) fn read(file: &mut File, address: u64, tree_type: u8) -> Outcome<Self> {
        let widths = file.widths;
        let mut header =
            file.read_checked(address, (18 + widths.address + widths.length) as u64, WHAT)?;
        header.expect(b"BTHD\0")?;
        header.expect(&[tree_type])?;
        let (node_len, record_len, depth) = (header.uint(4)?, header.uint(2)?, header.short()?);
        header.skip(2)?;
        let (root, root_count, total) = (
            header.optional_address()?,
            header.uint(2)?,
            header.length()?,
        );
        let (count_width, pointer_lens) =
            pointer_sizes(node_len, record_len, depth, widths).ok_or_else(|| damaged(WHAT))?;

        let mut bytes = Vec::new();
        let mut nodes = Vec::from_iter(root.map(|address| (address, root_count)));
        for &pointer_len in pointer_lens.iter().rev() {
            nodes.sort_unstable();
            file.prefetch(nodes.iter().map(|node| node.0), node_len);
            for (address, count) in std::mem::take(&mut nodes) {
                let len = PREFIX_LEN + count * record_len + (count + 1) * pointer_len;
                let mut node = file.read_checked(address, len, WHAT)?;
                node.expect(if pointer_len == 0 {
                    b"BTLF\0"
                } else {
                    b"BTIN\0"
                })?;
                node.expect(&[tree_type])?;
                bytes.extend_from_slice(node.take_stated(count * record_len)?);
                while !node.rest.is_empty() {
                    let mut pointer = node.part(pointer_len as usize)?;
                    nodes.push((pointer.address()?, pointer.uint(count_width)?));
                }
            }
        }
        if bytes.len() as u64 / record_len != total {
            return Err(damaged(WHAT));
        }
        Ok(Self {
            bytes,
            record_len: record_len as usize,
            widths,
        })
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Cursor<'_>> {
        self.bytes
            .chunks_exact(self.record_len)
            .map(|record| Cursor::new(record, self.widths, WHAT))
    }
}

/// The width of a child's record count, and the length of a child pointer at each height.
/// The file stores neither: both follow from how many records could fit.
fn pointer_sizes(
    node_len: u64,
    record_len: u64,
    depth: usize,
    widths: Widths,
) -> Option<(usize, Vec<u64>)> {
    const MAX_DEPTH: usize = 64;
    let room = node_len
        .checked_sub(OVERHEAD)
        .filter(|_| depth <= MAX_DEPTH)?;
    let mut most_below = room.checked_div(record_len)?;
    let count_width = width_for(most_below);
    let mut pointer_lens = vec![0];
    for height in 1..=depth {
        let total_width = if height > 1 { width_for(most_below) } else { 0 };
        let pointer_len = (widths.address + count_width + total_width) as u64;
        let most_here = room.checked_sub(pointer_len)? / (record_len + pointer_len);
        most_below = most_below
            .checked_mul(most_here + 1)?
            .checked_add(most_here)?;
        pointer_lens.push(pointer_len);
    }
    Some((count_width, pointer_lens))
}
