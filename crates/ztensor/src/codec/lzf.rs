//! LZF, the compression that h5py adds to HDF5.

use super::Filter;
use crate::fault::{Fault, Outcome};

#[derive(Debug)]
pub(crate) struct Lzf;

impl Filter for Lzf {
    fn name(&self) -> &'static str {
        "lzf"
    }

    /// Three bytes repeat at most 264.
    fn max_expansion(&self) -> u64 {
        88
    }

    fn undo(&self, input: &[u8], max_len: usize) -> Outcome<Vec<u8>> {
        decode(input, max_len).ok_or_else(|| Fault::malformed("its LZF data is damaged"))
    }
}

fn decode(mut input: &[u8], max_len: usize) -> Option<Vec<u8>> {
    let mut output = Vec::new();
    output
        .try_reserve_exact(max_len.min(input.len().saturating_mul(Lzf.max_expansion() as usize)))
        .ok()?;
    while let Some(&control) = input.split_off_first() {
        let (kind, low) = (usize::from(control >> 5), usize::from(control & 0x1F));
        if kind == 0 {
            output.extend_from_slice(input.split_off(..=low)?);
        } else {
            let extra = if kind == 7 {
                *input.split_off_first()?
            } else {
                0
            };
            let distance = (low << 8 | usize::from(*input.split_off_first()?)) + 1;
            let start = output.len().checked_sub(distance)?;
            let end = output.len() + kind + usize::from(extra) + 2;
            // A match may run into its own output, which then repeats.
            while output.len() < end {
                let len = (end - output.len()).min(output.len() - start);
                output.extend_from_within(start..start + len);
            }
        }
        if output.len() > max_len {
            return None;
        }
    }
    Some(output)
}

#[cfg(test)]
mod tests {
    use super::decode;

    #[test]
    fn a_match_may_overlap_its_output() {
        assert_eq!(decode(b"\x01ab\x60\x01", 7).unwrap(), b"abababa");
    }

    #[test]
    fn reserves_only_what_the_input_can_give() {
        assert!(decode(b"\x01ab", usize::MAX).unwrap().capacity() < 1000);
    }

    #[test]
    fn refuses_damage() {
        assert_eq!(
            decode(b"\x01ab\x60\x02", 7),
            None,
            "a match before the start"
        );
        assert_eq!(decode(b"\x01ab\x60\x01", 6), None, "too much output");
        assert_eq!(decode(b"\x02ab", 7), None, "a cut literal");
    }
}
