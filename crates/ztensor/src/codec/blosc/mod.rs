//! Blosc 1: blocks that are each shuffled, then compressed whole or one byte plane at a time.
//!
//! The crates for it build the C library, with a second copy of every codec.

mod bitshuffle;
mod blosclz;

use flate2::{FlushDecompress, Status};

use super::{Encoding, Filter, lz4, shuffle};
use crate::fault::{Fault, Outcome};
use crate::platform::zeroed_vec;

const HEADER_LEN: usize = 16;
const LAST_VERSION: u8 = 2;

const BYTE_SHUFFLED: u8 = 0x01;
const STORED: u8 = 0x02;
const BIT_SHUFFLED: u8 = 0x04;
const NOT_SPLIT: u8 = 0x10;

/// A block is split into planes only within these bounds.
const MAX_PLANES: usize = 16;
const MIN_PLANE_LEN: usize = 128;

#[derive(Debug)]
pub(crate) struct Blosc;

impl Filter for Blosc {
    fn name(&self) -> &'static str {
        "blosc"
    }

    fn max_expansion(&self) -> u64 {
        Encoding::MAX_EXPANSION
    }

    fn undo(&self, input: &[u8], max_len: usize) -> Outcome<Vec<u8>> {
        let header = Header::read(input).ok_or_else(damaged)?;
        if header.version > LAST_VERSION {
            return Err(Fault::unsupported("its data is Blosc 2, not Blosc 1"));
        }
        let input = input.get(..header.stored_len).ok_or_else(damaged)?;
        if header.len > max_len {
            return Err(damaged());
        }
        if header.flags & STORED != 0 {
            let stored = input
                .get(HEADER_LEN..)
                .filter(|rest| rest.len() == header.len);
            return stored.map(<[u8]>::to_vec).ok_or_else(damaged);
        }
        let mut output = zeroed_vec(header.len as u64)?;
        let mut shuffled = zeroed_vec(header.block_len.min(header.len) as u64)?;
        let mut codec = Codec::new(header.flags >> 5)?;
        for (index, block) in output.chunks_mut(header.block_len).enumerate() {
            let start = word(input, HEADER_LEN + 4 * index);
            let stored = start.and_then(|start| input.get(start..));
            let shuffled = &mut shuffled[..block.len()];
            stored
                .and_then(|stored| header.decode(&mut codec, stored, shuffled, block))
                .ok_or_else(damaged)?;
        }
        Ok(output)
    }
}

struct Header {
    version: u8,
    flags: u8,
    element_size: usize,
    len: usize,
    block_len: usize,
    stored_len: usize,
}

impl Header {
    fn read(input: &[u8]) -> Option<Self> {
        let &[version, _, flags, element_size @ 1..=255] = input.first_chunk()? else {
            return None;
        };
        Some(Self {
            version,
            flags,
            element_size: element_size.into(),
            len: word(input, 4)?,
            block_len: word(input, 8).filter(|&len| len > 0)?,
            stored_len: word(input, 12)?,
        })
    }

    fn decode(
        &self,
        codec: &mut Codec,
        stored: &[u8],
        shuffled: &mut [u8],
        block: &mut [u8],
    ) -> Option<()> {
        if self.flags & (BYTE_SHUFFLED | BIT_SHUFFLED) == 0 {
            return self.decompress(codec, stored, block);
        }
        self.decompress(codec, stored, shuffled)?;
        if self.flags & BYTE_SHUFFLED != 0 {
            shuffle::unshuffle(self.element_size, shuffled, block);
        } else {
            bitshuffle::unshuffle(self.element_size, shuffled, block);
        }
        Some(())
    }

    fn decompress(&self, codec: &mut Codec, mut stored: &[u8], block: &mut [u8]) -> Option<()> {
        let plane_len = block.len() / self.element_size;
        let is_split = self.flags & NOT_SPLIT == 0
            && block.len() == self.block_len
            && self.element_size <= MAX_PLANES
            && plane_len >= MIN_PLANE_LEN;
        for part in block.chunks_mut(if is_split { plane_len } else { usize::MAX }) {
            let len = word(stored.split_off(..4)?, 0)?;
            let input = stored.split_off(..len)?;
            if len == part.len() {
                part.copy_from_slice(input);
            } else {
                codec.decode(input, part)?;
            }
        }
        Some(())
    }
}

enum Codec {
    BloscLz,
    Lz4,
    Snappy,
    Zlib(flate2::Decompress),
    Zstd(zstd::bulk::Decompressor<'static>),
}

impl Codec {
    fn new(number: u8) -> Outcome<Self> {
        Ok(match number {
            0 => Self::BloscLz,
            1 => Self::Lz4,
            2 => Self::Snappy,
            3 => Self::Zlib(flate2::Decompress::new(true)),
            4 => Self::Zstd(zstd::bulk::Decompressor::new()?),
            _ => {
                return Err(Fault::unsupported(format_args!(
                    "Blosc codec {number} is not known"
                )));
            }
        })
    }

    /// Fills all of `output`.
    fn decode(&mut self, input: &[u8], output: &mut [u8]) -> Option<()> {
        let len = match self {
            Self::Lz4 => return lz4::decode_block(input, output),
            Self::BloscLz => blosclz::decode(input, output)?,
            Self::Snappy => snap::raw::Decoder::new().decompress(input, output).ok()?,
            Self::Zlib(stream) => {
                stream.reset(true);
                let status = stream.decompress(input, output, FlushDecompress::Finish);
                (status.ok()? == Status::StreamEnd).then_some(stream.total_out() as usize)?
            }
            Self::Zstd(context) => context.decompress_to_buffer(input, output).ok()?,
        };
        (len == output.len()).then_some(())
    }
}

fn word(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
}

fn damaged() -> Fault {
    Fault::malformed("its Blosc data is damaged")
}
