//! The links of a group: in a symbol table, in its header, or in a fractal heap.

use std::ops::Range;

use super::btree1;
use super::btree2::{self, Records};
use super::cursor::{Cursor, Widths};
use super::file::File;
use super::fractal_heap::FractalHeap;
use super::header::{Header, kind};
use crate::fault::Outcome;

/// Covers most object headers and symbol table nodes.
const PREFETCH_LEN: u64 = 512;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Target {
    Object(u64),
    Soft,
    External,
}

#[derive(Default)]
pub(super) struct Group {
    names: Vec<u8>,
    links: Vec<(Target, Range<usize>)>,
    visited: usize,
}

impl Group {
    pub(super) fn read(file: &mut File, header: &Header) -> Outcome<Self> {
        let mut group = Self::default();
        if let Some(table) = header.get(kind::SYMBOL_TABLE) {
            group.read_symbol_table(file, table)?;
        } else if let Some((heap, index)) = dense_storage(header.require(kind::LINK_INFO)?, 8)? {
            let heap = FractalHeap::read(file, heap)?;
            for mut record in Records::read(file, index, btree2::LINK_NAMES)?.iter() {
                record.skip(4)?;
                group.add_link(Cursor::new(
                    &heap.get(file, record.rest)?,
                    file.widths,
                    kind::LINK.1,
                ))?;
            }
        } else {
            header
                .all(kind::LINK)
                .try_for_each(|link| group.add_link(link))?;
        }
        // File order is close to the order of creation, and reads the headers front to back.
        group
            .links
            .sort_unstable_by_key(|(target, name)| (*target, name.start));
        let addresses = group.links.iter().filter_map(|link| match link.0 {
            Target::Object(address) => Some(address),
            _ => None,
        });
        file.prefetch(addresses, PREFETCH_LEN);
        Ok(group)
    }

    pub(super) fn len(&self) -> usize {
        self.links.len()
    }

    pub(super) fn next(&mut self) -> Option<(&[u8], Target)> {
        let (target, name) = self.links.get(self.visited)?;
        self.visited += 1;
        Some((&self.names[name.clone()], *target))
    }

    fn add_link(&mut self, mut link: Cursor) -> Outcome<()> {
        link.expect(&[1])?;
        let flags = link.u8()?;
        let link_type = if flags & 0x08 != 0 { link.u8()? } else { 0 };
        let (has_order, has_charset) = (flags & 0x04 != 0, flags & 0x10 != 0);
        link.skip_if(has_order, 8)?;
        link.skip_if(has_charset, 1)?;
        let name_len = link.uint(1 << (flags & 3))?;
        let start = self.names.len();
        self.names.extend_from_slice(link.take_stated(name_len)?);
        let target = match link_type {
            0 => Target::Object(link.address()?),
            1 => Target::Soft,
            _ => Target::External,
        };
        self.links.push((target, start..self.names.len()));
        Ok(())
    }

    fn read_symbol_table(&mut self, file: &mut File, mut table: Cursor) -> Outcome<()> {
        const WHAT: &str = kind::SYMBOL_TABLE.1;
        const SOFT_LINK: u64 = 2;
        let Widths {
            address: address_width,
            length: length_width,
        } = file.widths;
        let (tree, heap) = (table.address()?, table.address()?);
        let mut heap = file.read(heap, (8 + 2 * length_width + address_width) as u64, WHAT)?;
        heap.part(8)?.expect(b"HEAP\0")?;
        let (names_len, _free_list, names_address) =
            (heap.length()?, heap.length()?, heap.address()?);
        self.names = file.read(names_address, names_len, WHAT)?.rest.to_vec();

        let mut nodes = Vec::new();
        btree1::visit(file, tree, btree1::GROUP, length_width, |_, node| {
            nodes.push(node);
            Ok(())
        })?;
        nodes.sort_unstable();
        file.prefetch(nodes.iter().copied(), PREFETCH_LEN);
        let entry_len = length_width + address_width + 24;
        // Names do not overlap, which keeps the search for their ends linear.
        let mut name_bytes = 0;
        for address in nodes {
            let mut prefix = file.peek(address, 8, WHAT)?;
            prefix.part(6)?.expect(b"SNOD\x01")?;
            let count = prefix.short()?;
            let mut node = file.read(address, (8 + count * entry_len) as u64, WHAT)?;
            node.skip(8)?;
            for _ in 0..count {
                let mut entry = node.part(entry_len)?;
                let mut names = Cursor::new(&self.names, entry.widths, WHAT);
                let start = names.take_stated(entry.length()?)?.len();
                let name = start..start + names.c_string(1)?.len();
                name_bytes += name.len() + 1;
                entry.ensure(name_bytes <= self.names.len())?;
                let target = match (entry.optional_address()?, entry.uint(4)?) {
                    (_, SOFT_LINK) => Target::Soft,
                    (address, _) => Target::Object(address.ok_or_else(|| entry.damaged())?),
                };
                self.links.push((target, name));
            }
        }
        Ok(())
    }
}

/// The heap and the name index that a link info or an attribute info message gives, if any.
/// The two differ only in the width of their creation counter.
pub(super) fn dense_storage(mut info: Cursor, counter_width: usize) -> Outcome<Option<(u64, u64)>> {
    info.expect(&[0])?;
    let tracks_order = info.u8()? & 1 != 0;
    info.skip_if(tracks_order, counter_width)?;
    info.optional_address()?
        .map(|heap| Ok((heap, info.address()?)))
        .transpose()
}
