//! Reads the header from front to back.

use crate::fault::Outcome;
use crate::limits::{Limit, Limits};
use crate::source::{Input, Window};

const WHAT: &str = "the end of its header";

pub(super) struct Cursor<'a> {
    pub(super) input: Input<'a>,
    pub(super) limits: Limits,
    pub(super) position: u64,
    pub(super) big_endian: bool,
    window: Window<'a>,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(input: &Input<'a>, limits: Limits) -> Self {
        Self {
            input: input.clone(),
            limits,
            position: 0,
            big_endian: false,
            window: Window::new(input),
        }
    }

    /// Fails unless `len` more bytes of header are in the file and within the limit.
    #[inline]
    pub(super) fn require(&self, len: u64) -> Outcome<()> {
        self.input.require(self.position, len, WHAT)?;
        self.limits.check(Limit::HeaderBytes, self.position + len)
    }

    #[inline]
    pub(super) fn take(&mut self, len: usize) -> Outcome<&[u8]> {
        let bytes = self.window.get(self.position, len, WHAT)?;
        self.position += len as u64;
        Ok(bytes)
    }

    /// The bytes of one number, lowest first.
    #[inline]
    pub(super) fn number<const N: usize>(&mut self) -> Outcome<[u8; N]> {
        let mut bytes = [0; N];
        bytes.copy_from_slice(self.take(N)?);
        if self.big_endian {
            bytes.reverse();
        }
        Ok(bytes)
    }

    #[inline]
    pub(super) fn u32(&mut self) -> Outcome<u32> {
        self.number().map(u32::from_le_bytes)
    }

    #[inline]
    pub(super) fn u64(&mut self) -> Outcome<u64> {
        self.number().map(u64::from_le_bytes)
    }

    #[inline]
    pub(super) fn string(&mut self) -> Outcome<&[u8]> {
        let len = self.u64()?;
        self.require(len)?;
        self.take(usize::try_from(len).unwrap_or(usize::MAX))
    }
}
