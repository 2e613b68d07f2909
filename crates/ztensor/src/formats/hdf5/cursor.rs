//! Decodes the fields of one structure that is in memory.

use crate::fault::{Fault, Outcome};

/// Bytes in an address and in a length, which each file chooses: at most 8.
#[derive(Clone, Copy, Default)]
pub(super) struct Widths {
    pub(super) address: usize,
    pub(super) length: usize,
}

#[derive(Clone)]
pub(super) struct Cursor<'a> {
    pub(super) rest: &'a [u8],
    pub(super) widths: Widths,
    /// What errors call the structure.
    what: &'static str,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(bytes: &'a [u8], widths: Widths, what: &'static str) -> Self {
        Self {
            rest: bytes,
            widths,
            what,
        }
    }

    #[cold]
    pub(super) fn damaged(&self) -> Fault {
        damaged(self.what)
    }

    #[inline]
    pub(super) fn ensure(&self, holds: bool) -> Outcome<()> {
        if holds { Ok(()) } else { Err(self.damaged()) }
    }

    #[inline]
    pub(super) fn take(&mut self, len: usize) -> Outcome<&'a [u8]> {
        self.rest.split_off(..len).ok_or_else(|| self.damaged())
    }

    /// The next `len` bytes, as a structure of their own.
    #[inline]
    pub(super) fn part(&mut self, len: usize) -> Outcome<Self> {
        Ok(Self {
            rest: self.take(len)?,
            ..*self
        })
    }

    /// As many bytes as a field of the file says.
    #[inline]
    pub(super) fn take_stated(&mut self, len: u64) -> Outcome<&'a [u8]> {
        self.take(usize::try_from(len).unwrap_or(usize::MAX))
    }

    #[inline]
    pub(super) fn skip(&mut self, len: usize) -> Outcome<()> {
        self.take(len).map(drop)
    }

    /// Steps over an optional field.
    #[inline]
    pub(super) fn skip_if(&mut self, present: bool, len: usize) -> Outcome<()> {
        self.skip(if present { len } else { 0 })
    }

    /// Steps over a signature, a version or other bytes that have only one right value.
    pub(super) fn expect(&mut self, bytes: &[u8]) -> Outcome<()> {
        let found = self.take(bytes.len())?;
        self.ensure(found == bytes)
    }

    #[inline]
    pub(super) fn u8(&mut self) -> Outcome<u8> {
        Ok(self.take(1)?[0])
    }

    /// A two-byte count or size.
    #[inline]
    pub(super) fn short(&mut self) -> Outcome<usize> {
        Ok(self.uint(2)? as usize)
    }

    #[inline]
    pub(super) fn uint(&mut self, width: usize) -> Outcome<u64> {
        self.ensure(width <= 8)?;
        let bytes = self.take(width)?;
        Ok(match bytes.try_into() {
            Ok(all) => u64::from_le_bytes(all),
            Err(_) => bytes
                .iter()
                .rev()
                .fold(0, |value, &byte| value << 8 | u64::from(byte)),
        })
    }

    /// `None` if all bits are set, which stands for "undefined" or "unlimited".
    #[inline]
    pub(super) fn optional(&mut self, width: usize) -> Outcome<Option<u64>> {
        let value = self.uint(width)?;
        Ok((value.count_ones() as usize != 8 * width).then_some(value))
    }

    #[inline]
    pub(super) fn length(&mut self) -> Outcome<u64> {
        self.uint(self.widths.length)
    }

    #[inline]
    pub(super) fn optional_address(&mut self) -> Outcome<Option<u64>> {
        self.optional(self.widths.address)
    }

    #[inline]
    pub(super) fn address(&mut self) -> Outcome<u64> {
        self.optional_address()?.ok_or_else(|| self.damaged())
    }

    /// Text up to a NUL, which is then padded to a multiple of `alignment` bytes.
    pub(super) fn c_string(&mut self, alignment: usize) -> Outcome<&'a [u8]> {
        let len = self
            .rest
            .iter()
            .position(|&byte| byte == 0)
            .ok_or_else(|| self.damaged())?;
        Ok(&self.take((len + 1).next_multiple_of(alignment))?[..len])
    }
}

#[cold]
pub(super) fn damaged(what: &str) -> Fault {
    Fault::malformed(format_args!("{what} is damaged"))
}

/// Bytes in a field whose largest value is `max`.
pub(super) fn width_for(max: u64) -> usize {
    max.checked_ilog2().unwrap_or(0) as usize / 8 + 1
}
