//! BloscLZ, Blosc's own codec: runs of literals, and matches with short or long distances.

/// A match that claims this distance has two more bytes to add to it.
const FAR: usize = 8192;

/// Gives the number of bytes written.
pub(super) fn decode(mut input: &[u8], output: &mut [u8]) -> Option<usize> {
    let mut at = 0;
    while let Some(&control) = input.split_off_first() {
        // A stream starts with literals, and the high bits of its first byte are a marker.
        let kind = if at == 0 { 0 } else { control >> 5 };
        let low = usize::from(control & 0x1F);
        if kind == 0 {
            let literals = input.split_off(..=low)?;
            output.get_mut(at..=at + low)?.copy_from_slice(literals);
            at += literals.len();
            continue;
        }
        let mut byte = || input.split_off_first().map(|&byte| usize::from(byte));
        let mut end = at + usize::from(kind) + 2;
        let mut goes_on = kind == 7;
        while goes_on {
            let more = byte()?;
            end = end.checked_add(more)?;
            goes_on = more == 255;
        }
        let mut distance = (low << 8 | byte()?) + 1;
        if distance == FAR {
            distance += byte()? << 8 | byte()?;
        }
        let start = at.checked_sub(distance).filter(|_| end <= output.len())?;
        // A match may run into its own output, which then repeats.
        while at < end {
            let len = (end - at).min(at - start);
            output.copy_within(start..start + len, at);
            at += len;
        }
    }
    Some(at)
}

#[cfg(test)]
mod tests {
    use super::decode;

    #[test]
    fn a_match_may_overlap_its_output_but_not_leave_it() {
        let mut output = [0; 7];
        assert_eq!(decode(b"\x21ab\x60\x01", &mut output), Some(7));
        assert_eq!(&output, b"abababa");
        assert_eq!(decode(b"\x21ab\x60\x02", &mut output), None);
        assert_eq!(decode(b"\x21ab\x80\x01", &mut output), None);
    }
}
