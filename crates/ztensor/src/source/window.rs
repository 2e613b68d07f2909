//! Many small reads of a file through one buffer.

use super::Input;
use super::lookahead::Lookahead;
use crate::fault::Outcome;

/// Small, because a jump is usually over tensor data to a header of a few dozen bytes.
const AFTER_JUMP: usize = 512;
const MAX_READ_AHEAD: usize = 256 << 10;

/// Reads further ahead the longer that reading stays sequential.
pub(crate) struct Window<'a> {
    input: Input<'a>,
    buffer: Vec<u8>,
    start: u64,
    filled: usize,
    read_ahead: usize,
    lookahead: Lookahead,
}

impl<'a> Window<'a> {
    pub(crate) fn new(input: &Input<'a>) -> Self {
        Self {
            input: input.clone(),
            buffer: Vec::new(),
            start: 0,
            filled: 0,
            read_ahead: AFTER_JUMP,
            lookahead: Lookahead::default(),
        }
    }

    /// Exactly `len` bytes, or a fault that says that the file ends before `what`.
    #[inline]
    pub(crate) fn get(&mut self, offset: u64, len: usize, what: &str) -> Outcome<&[u8]> {
        let within = offset.wrapping_sub(self.start);
        if within <= self.filled as u64 && len <= self.filled - within as usize {
            return Ok(&self.buffer[within as usize..][..len]);
        }
        self.refill(offset, len, what)
    }

    /// `len` bytes, or fewer at the end of the file.
    #[inline]
    pub(crate) fn up_to(&mut self, offset: u64, len: usize, what: &str) -> Outcome<&[u8]> {
        let len = self.input.len().saturating_sub(offset).min(len as u64);
        self.get(offset, len as usize, what)
    }

    fn refill(&mut self, offset: u64, len: usize, what: &str) -> Outcome<&[u8]> {
        self.input.require(offset, len as u64, what)?;
        let sequential = offset.wrapping_sub(self.start) <= (self.filled + AFTER_JUMP) as u64;
        self.read_ahead = if sequential {
            (self.read_ahead * 2).min(MAX_READ_AHEAD)
        } else {
            AFTER_JUMP
        };
        let fetch = (self.input.len() - offset).min(len.max(self.read_ahead) as u64) as usize;
        if self.buffer.len() < fetch {
            self.buffer = crate::platform::zeroed_vec(fetch as u64)?;
        }
        if let Some(ahead) = self.lookahead.after(offset..offset + fetch as u64) {
            self.input.prefetch(ahead.start, ahead.end - ahead.start);
        }
        self.filled = 0;
        self.input
            .read_into(offset, &mut self.buffer[..fetch], what)?;
        (self.start, self.filled) = (offset, fetch);
        Ok(&self.buffer[..len])
    }
}
