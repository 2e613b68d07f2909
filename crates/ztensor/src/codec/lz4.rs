//! LZ4 blocks, in the frames that HDF5's plugin and numcodecs each put around them.

use super::Filter;
use crate::fault::{Fault, Outcome};
use crate::platform::zeroed_vec;

/// Each further byte of a match's length adds 255.
const MAX_EXPANSION: u64 = 255;

#[derive(Debug)]
pub(crate) enum Lz4 {
    /// The size and the block size, then blocks after their lengths, all big-endian.
    Hdf5,
    /// The size, little-endian, then one block.
    Numcodecs,
}

impl Filter for Lz4 {
    fn name(&self) -> &'static str {
        "lz4"
    }

    fn max_expansion(&self) -> u64 {
        MAX_EXPANSION
    }

    fn undo(&self, mut input: &[u8], max_len: usize) -> Outcome<Vec<u8>> {
        let len = match self {
            Self::Hdf5 => take(&mut input).map(u64::from_be_bytes),
            Self::Numcodecs => take(&mut input).map(|len| u32::from_le_bytes(len).into()),
        };
        let len = len.filter(|&len| len <= max_len as u64);
        let mut output = zeroed_vec(len.ok_or_else(damaged)?)?;
        let decoded = match self {
            Self::Hdf5 => decode_blocks(input, &mut output),
            Self::Numcodecs => decode_block(input, &mut output),
        };
        decoded.map(|()| output).ok_or_else(damaged)
    }
}

/// Fills all of `output`.
pub(super) fn decode_block(input: &[u8], output: &mut [u8]) -> Option<()> {
    let len = lz4_flex::block::decompress_into(input, output).ok()?;
    (len == output.len()).then_some(())
}

fn decode_blocks(mut input: &[u8], output: &mut [u8]) -> Option<()> {
    let length = |input: &mut &[u8]| Some(u32::from_be_bytes(take(input)?) as usize);
    let block_len = length(&mut input).filter(|&len| len > 0)?;
    for block in output.chunks_mut(block_len) {
        let stored_len = length(&mut input)?;
        let stored = input.split_off(..stored_len)?;
        if stored.len() == block.len() {
            block.copy_from_slice(stored);
        } else {
            decode_block(stored, block)?;
        }
    }
    Some(())
}

fn take<const N: usize>(input: &mut &[u8]) -> Option<[u8; N]> {
    input.split_off(..N)?.try_into().ok()
}

fn damaged() -> Fault {
    Fault::malformed("its LZ4 data is damaged")
}
