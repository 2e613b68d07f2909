//! The shuffle filter: all first bytes of the elements, then all second bytes, and so on.

use super::Filter;
use crate::fault::Outcome;

#[derive(Debug)]
pub(crate) struct Shuffle {
    pub(crate) element_size: usize,
}

impl Filter for Shuffle {
    fn name(&self) -> &'static str {
        "shuffle"
    }

    fn max_expansion(&self) -> u64 {
        1
    }

    fn undo(&self, input: &[u8], _: usize) -> Outcome<Vec<u8>> {
        let mut output = vec![0; input.len()];
        unshuffle(self.element_size, input, &mut output);
        Ok(output)
    }
}

/// Both slices have one length.
pub(super) fn unshuffle(element_size: usize, input: &[u8], output: &mut [u8]) {
    let count = input.len().checked_div(element_size).unwrap_or(0);
    match element_size {
        size if size < 2 || count < 2 => return output.copy_from_slice(input),
        2 => interleave::<2>(input, output),
        4 => interleave::<4>(input, output),
        8 => interleave::<8>(input, output),
        size => {
            for (byte, plane) in input.chunks_exact(count).take(size).enumerate() {
                output
                    .chunks_exact_mut(size)
                    .zip(plane)
                    .for_each(|(element, &value)| element[byte] = value);
            }
        }
    }
    // Bytes after the last whole element were not moved.
    output[count * element_size..].copy_from_slice(&input[count * element_size..]);
}

/// With the size known, the compiler turns this into vector shuffles.
fn interleave<const N: usize>(input: &[u8], output: &mut [u8]) {
    let (elements, _) = output.as_chunks_mut::<N>();
    let count = elements.len();
    let planes: [&[u8]; N] = std::array::from_fn(|byte| &input[byte * count..][..count]);
    for (index, element) in elements.iter_mut().enumerate() {
        for (byte, plane) in element.iter_mut().zip(&planes) {
            *byte = plane[index];
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn leaves_a_partial_element_in_place() {
        let undo = |element_size, input: &[u8]| Shuffle { element_size }.undo(input, 9).unwrap();
        assert_eq!(undo(2, b"acebdfg"), b"abcdefg");
        assert_eq!(undo(3, b"adbecfgh"), b"abcdefgh");
        assert_eq!(undo(0, b"abc"), b"abc");
    }
}
