//! Version 1 B-trees, which index the links of old groups and the chunks of old datasets.

use super::cursor::Cursor;
use super::file::File;
use crate::fault::Outcome;

const WHAT: &str = "a B-tree";
/// Covers a full node at the default settings.
const USUAL_NODE_LEN: u64 = 4096;

pub(super) const GROUP: u8 = 0;
pub(super) const CHUNKS: u8 = 1;

/// Visits the key and the address of each entry of the leaves, in no set order.
pub(super) fn visit(
    file: &mut File,
    root: u64,
    tree_type: u8,
    key_len: usize,
    mut visit: impl FnMut(Cursor, u64) -> Outcome<()>,
) -> Outcome<()> {
    let address_width = file.widths.address;
    let prefix_len = 8 + 2 * address_width;
    let mut level = {
        let mut root = file.peek(root, 6, WHAT)?;
        root.skip(5)?;
        root.u8()?
    };
    // A level at a time, so that the disk can fetch all of its nodes together.
    let mut nodes = vec![root];
    while !nodes.is_empty() {
        nodes.sort_unstable();
        file.prefetch(nodes.iter().copied(), USUAL_NODE_LEN);
        for address in std::mem::take(&mut nodes) {
            let mut prefix = file.peek(address, 8, WHAT)?;
            prefix.expect(b"TREE")?;
            prefix.expect(&[tree_type, level])?;
            let count = prefix.short()?;
            let mut node = file.read(
                address,
                (prefix_len + count * (key_len + address_width)) as u64,
                WHAT,
            )?;
            node.skip(prefix_len)?;
            for _ in 0..count {
                let (key, child) = (node.part(key_len)?, node.address()?);
                if level == 0 {
                    visit(key, child)?
                } else {
                    nodes.push(child)
                }
            }
        }
        level = level.saturating_sub(1);
    }
    Ok(())
}
