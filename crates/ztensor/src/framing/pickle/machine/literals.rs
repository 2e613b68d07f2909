//! Strings and long integers.

use super::Machine;
use crate::fault::Outcome;
use crate::framing::pickle::{Encoding, Id, Node, Source, Text};

/// Longer strings are probably array data. They are read only if they turn out to be keys.
const MAX_SHORT_TEXT: u64 = 256;

impl<S: Source> Machine<'_, S> {
    /// A signed little-endian integer, after its length of `N` bytes.
    pub(super) fn long<const N: usize>(&mut self) -> Outcome<Node> {
        let len = self.cursor.unsigned::<N>()?;
        if len > 8 {
            let bytes = Text::new(Encoding::Bytes, self.cursor.skip(len)?, len);
            return self.text(bytes).map(Node::BigInt);
        }
        let bytes = self.cursor.take(len as usize)?;
        let mut wide = [if bytes.last().is_some_and(|&last| last >= 0x80) {
            0xFF
        } else {
            0
        }; 8];
        wide[..bytes.len()].copy_from_slice(bytes);
        Ok(Node::Int(i64::from_le_bytes(wide)))
    }

    /// A string, after its length of `N` bytes.
    #[inline]
    pub(super) fn counted_text<const N: usize>(&mut self, encoding: Encoding) -> Outcome<Id> {
        let len = self.cursor.unsigned::<N>()?;
        let offset = self.cursor.skip(len)?;
        self.text(Text::new(encoding, offset, len))
    }

    /// A string that fills a line, apart from `quotes` bytes at each end.
    pub(super) fn line_text(&mut self, quotes: u64) -> Outcome<Id> {
        let line = self.cursor.line()?;
        let len = (line.end - line.start).saturating_sub(2 * quotes);
        self.text(Text::new(Encoding::Escaped, line.start + quotes, len))
    }

    #[inline]
    fn text(&mut self, text: Text) -> Outcome<Id> {
        let id = self.heap.add(Node::Text(text));
        if text.len <= MAX_SHORT_TEXT {
            self.heap.keep(
                id,
                self.cursor.source.bytes(text.offset, text.len as usize)?,
            );
        }
        Ok(id)
    }

    pub(super) fn keep_text(&mut self, id: Id) -> Outcome<()> {
        if let (Node::Text(text), None) = (self.heap.node(id), self.heap.text(id)) {
            self.check_memory(text.len)?;
            self.heap.keep(
                id,
                self.cursor.source.bytes(text.offset, text.len as usize)?,
            );
        }
        Ok(())
    }
}
