//! Deflate, bare as zip stores it and in the zlib wrapper that HDF5 and Zarr use.

use flate2::{Decompress, FlushDecompress, Status};

use super::Filter;
use crate::fault::{Fault, Outcome};

/// A match of 258 bytes can take as few as two bits.
pub(crate) const MAX_EXPANSION: u64 = 1032;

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

pub(super) fn inflate(mut stream: Decompress, input: &[u8], max_len: u64) -> Outcome<Vec<u8>> {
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
