//! The memory that values go to.

use crate::codec::Cast;
use crate::fault::Outcome;

/// Its lengths and positions count bytes of the stored type, whatever type it holds. With a cast,
/// they are all whole values.
#[derive(Default)]
pub(crate) struct Output<'a> {
    bytes: &'a mut [u8],
    cast: Option<Cast>,
}

impl<'a> Output<'a> {
    pub(crate) fn new(bytes: &'a mut [u8], cast: Option<Cast>) -> Self {
        Self { bytes, cast }
    }

    #[inline]
    pub(crate) fn len(&self) -> u64 {
        let len = self.bytes.len() as u64;
        self.cast.map_or(len, |cast| cast.stored_len(len))
    }

    pub(crate) fn cast(&self) -> Option<Cast> {
        self.cast
    }

    /// Cuts off its first `len` bytes, or as many as there are.
    #[inline]
    pub(crate) fn take_front(&mut self, len: u64) -> Self {
        let len = self.place(len.min(self.len()));
        Self::new(
            self.bytes.split_off_mut(..len).unwrap_or_default(),
            self.cast,
        )
    }

    /// The memory, unless stored bytes cannot go there as they are.
    #[inline]
    pub(crate) fn uncast(&self) -> &[u8] {
        self.cast.map_or(self.bytes, |_| &[])
    }

    #[inline]
    pub(crate) fn uncast_mut(&mut self) -> &mut [u8] {
        match self.cast {
            None => self.bytes,
            Some(_) => &mut [],
        }
    }

    pub(crate) fn memory(&mut self) -> &mut [u8] {
        self.bytes
    }

    /// Where a position lies in [`memory`](Self::memory).
    #[inline]
    pub(crate) fn place(&self, position: u64) -> usize {
        self.cast.map_or(position, |cast| cast.cast_len(position)) as usize
    }

    /// Gives how many bytes of memory it has filled.
    pub(crate) fn write(&mut self, position: u64, stored: &[u8]) -> Outcome<u64> {
        let (start, len) = (self.place(position), self.place(stored.len() as u64));
        let to = &mut self.bytes[start..][..len];
        match self.cast {
            None => to.copy_from_slice(stored),
            Some(cast) => cast.apply(stored, to)?,
        }
        Ok(len as u64)
    }
}
