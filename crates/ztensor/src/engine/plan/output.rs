//! The memory that values go to.

use crate::codec::Cast;
use crate::engine::Memory;
use crate::fault::Outcome;

/// The stored bytes that are cast at a time for memory that lies elsewhere.
const CAST_LEN: usize = 256 << 10;

/// Its lengths and positions count bytes of the stored type, whatever type it holds. With a cast,
/// they are all whole values.
#[derive(Default)]
pub(crate) struct Output<'a> {
    memory: Memory<'a>,
    cast: Option<Cast>,
}

impl<'a> Output<'a> {
    pub(crate) fn new(memory: Memory<'a>, cast: Option<Cast>) -> Self {
        Self { memory, cast }
    }

    #[inline]
    pub(crate) fn len(&self) -> u64 {
        let len = self.memory.len();
        self.cast.map_or(len, |cast| cast.stored_len(len))
    }

    pub(crate) fn cast(&self) -> Option<Cast> {
        self.cast
    }

    /// Cuts off its first `len` bytes, or as many as there are.
    #[inline]
    pub(crate) fn take_front(&mut self, len: u64) -> Self {
        let len = self.place(len.min(self.len()));
        Self::new(self.memory.take_front(len as u64), self.cast)
    }

    /// The memory, unless stored bytes cannot go there as they are.
    #[inline]
    pub(crate) fn uncast(&self) -> &[u8] {
        self.cast.map_or(self.memory.host(), |_| &[])
    }

    #[inline]
    pub(crate) fn uncast_mut(&mut self) -> &mut [u8] {
        match self.cast {
            None => self.memory.host_mut(),
            Some(_) => &mut [],
        }
    }

    pub(crate) fn memory(&mut self) -> &mut [u8] {
        self.memory.host_mut()
    }

    /// Where a position lies in [`memory`](Self::memory).
    #[inline]
    pub(crate) fn place(&self, position: u64) -> usize {
        self.cast.map_or(position, |cast| cast.cast_len(position)) as usize
    }

    /// Gives how many bytes of memory it has filled.
    pub(crate) fn write(&mut self, position: u64, stored: &[u8]) -> Outcome<u64> {
        let (start, len) = (self.place(position), self.place(stored.len() as u64));
        match (&mut self.memory, self.cast) {
            (Memory::Host(to), None) => to[start..][..len].copy_from_slice(stored),
            (Memory::Host(to), Some(cast)) => cast.apply(stored, &mut to[start..][..len])?,
            (
                &mut Memory::Elsewhere {
                    visit,
                    result,
                    start: first,
                    ..
                },
                cast,
            ) => {
                let visit = |offset, bytes: &[u8]| {
                    visit(result as usize, first + start as u64 + offset, bytes)
                };
                match cast {
                    None => visit(0, stored)?,
                    Some(cast) => {
                        let mut buffer = vec![0; self.place(stored.len().min(CAST_LEN) as u64)];
                        for (index, stored) in stored.chunks(CAST_LEN).enumerate() {
                            let to = &mut buffer[..self.place(stored.len() as u64)];
                            cast.apply(stored, to)?;
                            visit(self.place((index * CAST_LEN) as u64) as u64, to)?;
                        }
                    }
                }
            }
        }
        Ok(len as u64)
    }
}
