//! Pickle protocol 2 has no bytes, so Python 3 stores each byte as a character, in UTF-8.

use std::ops::Range;

use super::Filter;
use crate::fault::{Fault, Outcome};

#[derive(Debug)]
pub(crate) struct Latin1 {
    /// Where the text is in the filter's input.
    pub(crate) text: Range<u64>,
    /// Characters in the text.
    pub(crate) len: u64,
}

impl Filter for Latin1 {
    fn name(&self) -> &'static str {
        "latin-1"
    }

    fn max_expansion(&self) -> u64 {
        1
    }

    fn undo(&self, input: &[u8], _max_len: usize) -> Outcome<Vec<u8>> {
        let text = input
            .get(self.text.start as usize..self.text.end as usize)
            .ok_or_else(damaged)?;
        let mut output = crate::platform::zeroed_vec(self.len)?;
        let (mut at, mut valid) = (0, true);
        // Without branches, since half of the bytes of real weights take two.
        for byte in &mut output {
            let first = *text.get(at).ok_or_else(damaged)?;
            let second = text.get(at + 1).copied().unwrap_or(0);
            let wide = first >= 0x80;
            valid &= !wide | (first & 0xFE == 0xC2) & (second & 0xC0 == 0x80);
            *byte = std::hint::select_unpredictable(wide, first << 6 | second & 0x3F, first);
            at += 1 + usize::from(wide);
        }
        if valid && at == text.len() {
            Ok(output)
        } else {
            Err(damaged())
        }
    }
}

fn damaged() -> Fault {
    Fault::malformed("the array's data is not latin-1 text of the length that its shape needs")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn undo(text: &[u8], len: u64) -> Option<Vec<u8>> {
        Latin1 {
            text: 0..text.len() as u64,
            len,
        }
        .undo(text, 0)
        .ok()
    }

    #[test]
    fn every_byte_comes_back() {
        let text: String = (0..=255).map(char::from).collect();
        assert_eq!(undo(text.as_bytes(), 256), Some((0..=255).collect()));
    }

    #[test]
    fn other_text_and_other_lengths_are_refused() {
        assert_eq!(undo("Ā".as_bytes(), 1), None);
        assert_eq!(undo(b"\xC3", 1), None);
        assert_eq!(undo(b"ab", 1), None);
        assert_eq!(undo("é".as_bytes(), 2), None);
    }
}
