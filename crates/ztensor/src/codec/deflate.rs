//! Deflate, bare as zip stores it and in the zlib wrapper that HDF5 and Zarr use.

use flate2::{Decompress, FlushDecompress, Status};

use super::Filter;
use crate::fault::{Fault, Outcome};

/// A match of 258 bytes can take as few as two bits.
pub(crate) const MAX_EXPANSION: u64 = 1032;

/// A deflated zip member, with the size and CRC-32 that the archive gives for it.
#[derive(Debug)]
pub(crate) struct ZipDeflate {
    pub(crate) len: u64,
    pub(crate) crc32: Option<u32>,
}

impl Filter for ZipDeflate {
    fn name(&self) -> &'static str {
        "deflate"
    }

    fn max_expansion(&self) -> u64 {
        MAX_EXPANSION
    }

    /// Yields the whole member, which may be much more than the tensor that is cut from it.
    fn undo(&self, input: &[u8], _max_len: usize) -> Outcome<Vec<u8>> {
        let output = inflate(Decompress::new(false), input, self.len)?;
        if output.len() as u64 != self.len {
            let (found, listed) = (output.len(), self.len);
            return Err(Fault::malformed(format_args!(
                "deflated data gives {found} bytes, but the archive lists {listed}"
            )));
        }
        let found = crc_fast::crc32_iso_hdlc(&output);
        match self.crc32 {
            Some(listed) if listed != found => Err(Fault::malformed(format_args!(
                "checksum mismatch: the archive says CRC-32 {listed:08x}, the data gives {found:08x}"
            ))),
            _ => Ok(output),
        }
    }
}

/// A zlib stream. Its Adler-32 is checked.
#[derive(Debug)]
pub(crate) struct Zlib;

impl Filter for Zlib {
    fn name(&self) -> &'static str {
        "deflate"
    }

    fn max_expansion(&self) -> u64 {
        MAX_EXPANSION
    }

    fn undo(&self, input: &[u8], max_len: usize) -> Outcome<Vec<u8>> {
        inflate(Decompress::new(true), input, max_len as u64)
    }
}

fn inflate(mut stream: Decompress, input: &[u8], max_len: u64) -> Outcome<Vec<u8>> {
    let max_len = max_len.min((input.len() as u64).saturating_mul(MAX_EXPANSION));
    // One spare byte tells a stream that fits exactly from one that goes on.
    let mut output = crate::platform::zeroed_vec(max_len.saturating_add(1))?;
    loop {
        let (read, written) = (stream.total_in(), stream.total_out());
        let status = stream
            .decompress(
                &input[read as usize..],
                &mut output[written as usize..],
                FlushDecompress::None,
            )
            .map_err(damaged)?;
        if stream.total_out() > max_len {
            return Err(damaged(format_args!("it gives more than {max_len} bytes")));
        }
        if status == Status::StreamEnd {
            output.truncate(stream.total_out() as usize);
            return Ok(output);
        }
        if (stream.total_in(), stream.total_out()) == (read, written) {
            return Err(damaged("it stops short"));
        }
    }
}

pub(crate) fn damaged(problem: impl std::fmt::Display) -> Fault {
    Fault::malformed(format_args!("deflated data is damaged: {problem}"))
}
