//! Messages that are stored once for many objects: named datatypes, and the file's shared heaps.

use super::cursor::Cursor;
use super::file::File;
use super::fractal_heap::FractalHeap;
use super::header::{Header, Kind, kind};
use crate::fault::Outcome;

#[derive(Default)]
pub(super) struct Shared {
    /// Each heap, after a mask with the bit of each kind of message in it.
    heaps: Vec<(u64, FractalHeap)>,
    /// The named datatype that was used last, and its address.
    named: Header,
    named_address: Option<u64>,
}

impl Shared {
    pub(super) fn read(file: &mut File, extension: &Header) -> Outcome<Self> {
        let mut shared = Self::default();
        let Some(mut message) = extension.get(kind::SHARED_TABLE) else {
            return Ok(shared);
        };
        message.expect(&[0])?;
        let (address, count) = (message.address()?, usize::from(message.u8()?));
        let address_width = file.widths.address;
        let mut table = file.read_checked(
            address,
            (4 + count * (14 + 2 * address_width)) as u64,
            kind::SHARED_TABLE.1,
        )?;
        table.expect(b"SMTB")?;
        let mut heaps = Vec::new();
        for _ in 0..count {
            table.skip(2)?;
            let kinds = table.uint(2)?;
            table.skip(10 + address_width)?;
            heaps.extend(table.optional_address()?.map(|address| (kinds, address)));
        }
        for (kinds, address) in heaps {
            shared
                .heaps
                .push((kinds, FractalHeap::read(file, address)?));
        }
        Ok(shared)
    }

    pub(super) fn resolve(
        &mut self,
        file: &mut File,
        header: &mut Header,
        kinds: &[Kind],
    ) -> Outcome<()> {
        header.unshare(kinds, |kind, reference| self.fetch(file, kind, reference))
    }

    /// The message that a shared one refers to.
    pub(super) fn fetch(
        &mut self,
        file: &mut File,
        kind: Kind,
        mut reference: Cursor,
    ) -> Outcome<Vec<u8>> {
        const IN_HEAP: u8 = 1;
        match (reference.u8()?, reference.u8()?) {
            (3, IN_HEAP) => return self.in_heap(file, kind, reference),
            (2 | 3, _) => {}
            (1, _) => reference.skip(6 + file.widths.length)?,
            _ => return Err(reference.damaged()),
        }
        let address = reference.address()?;
        if self.named_address.take() != Some(address) {
            self.named.read(file, address)?;
        }
        self.named_address = Some(address);
        let message = self.named.require(kind)?.rest;
        file.spend(message.len() as u64)?;
        Ok(message.to_vec())
    }

    pub(super) fn in_heap(&self, file: &mut File, kind: Kind, id: Cursor) -> Outcome<Vec<u8>> {
        let number = if kind.0 == kind::OLD_FILL.0 {
            kind::FILL.0
        } else {
            kind.0
        };
        let (_, heap) = self
            .heaps
            .iter()
            .find(|(kinds, _)| kinds >> number & 1 == 1)
            .ok_or_else(|| id.damaged())?;
        Ok(heap.get(file, id.rest)?.into_owned())
    }
}
