//! Locates the members of an archive that torch wrote, without reading their local headers.
//!
//! From slow storage, each of those headers would cost a request.

use super::directory::{Directory, Entry};
use super::{LOCAL_HEADER_LEN, WHAT, data_start};
use crate::fault::Outcome;
use crate::source::{Input, Window};

/// torch pads each local header so that the data starts at a multiple of this.
const ALIGNMENT: u64 = 64;
/// Marks the extra field that holds the padding.
const PADDING_FIELD: [u8; 2] = *b"FB";

/// Where each member's data starts, counted back from the next member. `None` unless every start
/// is aligned, and the first member's own header is torch's and agrees.
pub(super) fn data_starts(input: &Input, directory: &Directory) -> Outcome<Option<Vec<u64>>> {
    let entries = &directory.entries;
    let Some(first) = entries.first().filter(|_| input.is_slow()) else {
        return Ok(None);
    };
    let name_end = |it: &Entry| it.header + (LOCAL_HEADER_LEN + directory.name(it).len()) as u64;
    let start = |(entry, end): (&Entry, u64)| {
        let start = end.checked_sub(entry.stored_len + descriptor_len(entry))?;
        let extra_len = start.checked_sub(name_end(entry))?;
        let is_padded = (4..=u64::from(u16::MAX)).contains(&extra_len);
        (is_padded && start.is_multiple_of(ALIGNMENT)).then_some(start)
    };
    let ends = entries[1..].iter().map(|next| next.header);
    let starts = entries.iter().zip(ends.chain([directory.offset]));
    let Some(starts) = starts.map(start).collect::<Option<Vec<_>>>() else {
        return Ok(None);
    };
    let agrees = input.read_array(name_end(first), WHAT)? == PADDING_FIELD
        && data_start(first.header, directory.name(first), &mut Window::new(input))? == starts[0];
    Ok(agrees.then_some(starts))
}

/// A signature, a CRC and two sizes, which are twice as long in a zip64 member.
fn descriptor_len(entry: &Entry) -> u64 {
    match entry.header.max(entry.len) >= u64::from(u32::MAX) {
        _ if !entry.has_descriptor => 0,
        true => 24,
        false => 16,
    }
}
