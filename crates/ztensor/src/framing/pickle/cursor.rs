//! Reads a pickle's bytes in order, from a file or from memory.

use std::ops::Range;

use crate::fault::{Fault, Outcome};
use crate::source::Window;

const WHAT: &str = "the end of the pickle";

/// Bytes by position.
pub(crate) trait Source {
    fn bytes(&mut self, offset: u64, len: usize) -> Outcome<&[u8]>;
}

impl Source for Window<'_> {
    #[inline]
    fn bytes(&mut self, offset: u64, len: usize) -> Outcome<&[u8]> {
        self.get(offset, len, WHAT)
    }
}

impl Source for &[u8] {
    #[inline]
    fn bytes(&mut self, offset: u64, len: usize) -> Outcome<&[u8]> {
        let bytes = self.get(offset as usize..).and_then(|rest| rest.get(..len));
        bytes.ok_or_else(|| Fault::truncated(WHAT))
    }
}

pub(super) struct Cursor<'a, S> {
    pub(super) source: &'a mut S,
    /// What is still to be read.
    pub(super) rest: Range<u64>,
}

impl<S: Source> Cursor<'_, S> {
    /// Steps over `len` bytes, and returns where they start.
    #[inline]
    pub(super) fn skip(&mut self, len: u64) -> Outcome<u64> {
        let start = self.rest.start;
        if len > self.rest.end - start {
            return Err(Fault::truncated(WHAT));
        }
        self.rest.start += len;
        Ok(start)
    }

    #[inline]
    pub(super) fn take(&mut self, len: usize) -> Outcome<&[u8]> {
        let start = self.skip(len as u64)?;
        self.source.bytes(start, len)
    }

    /// A little-endian number of `N` bytes.
    #[inline]
    pub(super) fn unsigned<const N: usize>(&mut self) -> Outcome<u64> {
        let mut bytes = [0; 8];
        bytes[..N].copy_from_slice(self.take(N)?);
        Ok(u64::from_le_bytes(bytes))
    }

    /// Steps over a line, and returns where it lies without its end.
    pub(super) fn line(&mut self) -> Outcome<Range<u64>> {
        let start = self.rest.start;
        while self.unsigned::<1>()? != u64::from(b'\n') {}
        Ok(start..self.rest.start - 1)
    }

    /// The start of a line that holds a number. No number that matters is longer.
    pub(super) fn number_line(&mut self) -> Outcome<&str> {
        let line = self.line()?;
        let bytes = self
            .source
            .bytes(line.start, (line.end - line.start).min(64) as usize)?;
        Ok(str::from_utf8(bytes)
            .unwrap_or_default()
            .trim_end_matches('L'))
    }
}
