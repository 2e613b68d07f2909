//! Reads metadata by address, and bounds how much of it one file can make us read.

use super::cache_image::CacheImage;
use super::checksum;
use super::cursor::{Cursor, Widths};
use crate::catalog::Extent;
use crate::fault::{Fault, Outcome};
use crate::limits::{Limit, Limits};
use crate::source::{Input, Window};

/// How many times over the file may be read before the repeats count as expansion.
const FREE_PASSES: u64 = 16;
/// Parsing a repeated byte of metadata takes about as long as copying this many of data.
const REPEAT_WEIGHT: u64 = 512;

pub(super) struct File<'a> {
    pub(super) input: Input<'a>,
    pub(super) widths: Widths,
    pub(super) limits: Limits,
    pub(super) cache_image: CacheImage,
    /// Addresses count from the superblock, which follows the user block.
    base: u64,
    window: Window<'a>,
    spent: u64,
}

impl<'a> File<'a> {
    pub(super) fn new(input: &Input<'a>, base: u64, widths: Widths, limits: Limits) -> Self {
        Self {
            input: input.clone(),
            widths,
            limits,
            cache_image: CacheImage::default(),
            base,
            window: Window::new(input),
            spent: 0,
        }
    }

    /// Accounts for `len` bytes of metadata. Structures can refer to each other any number of
    /// times, so this is what ends a loop or an exponential number of paths.
    #[inline]
    pub(super) fn spend(&mut self, len: u64) -> Outcome<()> {
        self.spent = self.spent.saturating_add(len);
        self.limits.check(Limit::HeaderBytes, self.spent)?;
        let repeated = self
            .spent
            .saturating_sub(self.input.len().saturating_mul(FREE_PASSES));
        self.limits.check(
            Limit::ExpansionBytes,
            repeated.saturating_mul(REPEAT_WEIGHT),
        )
    }

    pub(super) fn extent(&self, address: u64, len: u64) -> Extent {
        self.input.extent(self.base.saturating_add(address), len)
    }

    /// Where a range lies. The file's length was checked first, so a miss is not truncation.
    #[inline]
    pub(super) fn locate(&self, address: u64, len: u64, what: &str) -> Outcome<u64> {
        let address = self.cache_image.resolve(address, len)?;
        let offset = self.base.saturating_add(address);
        if offset.saturating_add(len) > self.input.len() {
            return Err(Fault::malformed(format_args!(
                "{what} lies outside the file"
            )));
        }
        Ok(offset)
    }

    #[inline]
    pub(super) fn read(
        &mut self,
        address: u64,
        len: u64,
        what: &'static str,
    ) -> Outcome<Cursor<'_>> {
        let offset = self.locate(address, len, what)?;
        self.spend(len)?;
        let bytes = self
            .window
            .get(offset, usize::try_from(len).unwrap_or(usize::MAX), what)?;
        Ok(Cursor::new(bytes, self.widths, what))
    }

    /// The start of a structure whose length is in it: `len` bytes, or fewer at the file's end.
    #[inline]
    pub(super) fn peek(
        &mut self,
        address: u64,
        len: usize,
        what: &'static str,
    ) -> Outcome<Cursor<'_>> {
        let offset = self.locate(address, 1, what)?;
        Ok(Cursor::new(
            self.window.up_to(offset, len, what)?,
            self.widths,
            what,
        ))
    }

    /// Reads `len` bytes, and verifies the checksum that follows them.
    #[inline]
    pub(super) fn read_checked(
        &mut self,
        address: u64,
        len: u64,
        what: &'static str,
    ) -> Outcome<Cursor<'_>> {
        let mut whole = self.read(address, len.saturating_add(checksum::LEN as u64), what)?;
        let body = whole.part(len as usize)?;
        checksum::verify(body.rest, whole.rest, what)?;
        Ok(body)
    }

    /// Has the disk fetch scattered structures together. The addresses must ascend.
    pub(super) fn prefetch(&self, addresses: impl Iterator<Item = u64>, len: u64) {
        let offsets = addresses.map(|address| self.base.saturating_add(address));
        self.input.prefetch_scattered(offsets, len, u64::MAX);
    }
}
