//! The list of frames that ends a compressed blob, in zstd's seekable format.
//!
//! It is a skippable frame, so a plain zstd decoder steps over it.

const SKIPPABLE_MAGIC: u32 = 0x184D_2A5E;
const SEEKABLE_MAGIC: u32 = 0x8F92_EAB1;
const HEADER_LEN: usize = 8;
pub(crate) const FOOTER_LEN: usize = 9;
const HAS_CHECKSUMS: u8 = 0x80;
/// Bounds the memory that one frame can ask for.
const MAX_FRAME_LEN: u32 = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Frame {
    pub(crate) stored_len: u32,
    pub(crate) decoded_len: u32,
}

pub(crate) fn encode(frames: &[Frame]) -> Vec<u8> {
    let mut words = vec![SKIPPABLE_MAGIC, (8 * frames.len() + FOOTER_LEN) as u32];
    words.extend(
        frames
            .iter()
            .flat_map(|frame| [frame.stored_len, frame.decoded_len]),
    );
    words.push(frames.len() as u32);
    let mut table: Vec<u8> = words.into_iter().flat_map(u32::to_le_bytes).collect();
    table.push(0);
    table.extend(SEEKABLE_MAGIC.to_le_bytes());
    table
}

/// The size of the table, if `tail` ends with one's footer.
pub(crate) fn len_from_tail(tail: &[u8]) -> Option<u64> {
    let footer = tail
        .last_chunk::<FOOTER_LEN>()
        .filter(|footer| word(*footer, 5) == SEEKABLE_MAGIC)?;
    Some(u64::from(word(footer, 0)) * entry_len(footer) as u64 + (HEADER_LEN + FOOTER_LEN) as u64)
}

/// The frames of a blob that ends with `tail`, if its table accounts for every byte, stored and decoded.
pub(crate) fn decode(tail: &[u8], stored_len: u64, decoded_len: u64) -> Option<Vec<Frame>> {
    let table = &tail[tail
        .len()
        .checked_sub(usize::try_from(len_from_tail(tail)?).ok()?)?..];
    let (entries, footer) = table[HEADER_LEN..].split_last_chunk::<FOOTER_LEN>()?;
    let frames: Vec<_> = entries
        .chunks_exact(entry_len(footer))
        .map(|entry| Frame {
            stored_len: word(entry, 0),
            decoded_len: word(entry, 4),
        })
        .collect();
    let total = |len: fn(&Frame) -> u32| {
        frames
            .iter()
            .map(|frame| u64::from(len(frame)))
            .sum::<u64>()
    };
    let sound = word(table, 0) == SKIPPABLE_MAGIC
        && frames
            .iter()
            .all(|frame| frame.decoded_len <= MAX_FRAME_LEN)
        && total(|frame| frame.stored_len) + table.len() as u64 == stored_len
        && total(|frame| frame.decoded_len) == decoded_len;
    sound.then_some(frames)
}

fn entry_len(footer: &[u8; FOOTER_LEN]) -> usize {
    if footer[4] & HAS_CHECKSUMS == 0 {
        8
    } else {
        12
    }
}

fn word(bytes: &[u8], at: usize) -> u32 {
    u32::from_le_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]])
}
