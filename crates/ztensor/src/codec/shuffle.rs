//! HDF5's shuffle filter: all first bytes of the elements, then all second bytes, and so on.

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
        // Bytes after the last whole element were not moved.
        let mut output = input.to_vec();
        let count = input.len().checked_div(self.element_size).unwrap_or(0);
        match self.element_size {
            size if size < 2 || count < 2 => {}
            2 => interleave::<2>(input, &mut output),
            4 => interleave::<4>(input, &mut output),
            8 => interleave::<8>(input, &mut output),
            size => {
                for (byte, plane) in input.chunks_exact(count).take(size).enumerate() {
                    output
                        .chunks_exact_mut(size)
                        .zip(plane)
                        .for_each(|(element, &value)| element[byte] = value);
                }
            }
        }
        Ok(output)
    }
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
