//! A deflated zip member, whole or as a stream.

use std::io::{self, BufRead, Read};

use crc_fast::{CrcAlgorithm, Digest};
use flate2::Decompress;
use flate2::bufread::DeflateDecoder;

use super::deflate::{MAX_EXPANSION, damaged, inflate};
use super::{Filter, StreamFilter};
use crate::fault::{Fault, Outcome};

/// The size and CRC-32 that the archive gives for the member.
#[derive(Debug)]
pub(crate) struct ZipDeflate {
    pub(crate) len: u64,
    pub(crate) crc32: Option<u32>,
}

impl ZipDeflate {
    fn check(&self, len: u64, crc32: u32) -> Outcome<()> {
        if len != self.len {
            return Err(Fault::malformed(format_args!(
                "deflated data gives {len} bytes, but the archive lists {}",
                self.len
            )));
        }
        match self.crc32 {
            Some(listed) if listed != crc32 => Err(Fault::malformed(format_args!(
                "checksum mismatch: the archive says CRC-32 {listed:08x}, the data gives {crc32:08x}"
            ))),
            _ => Ok(()),
        }
    }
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
        self.check(output.len() as u64, crc_fast::crc32_iso_hdlc(&output))?;
        Ok(output)
    }

    fn as_stream(&self) -> Option<&dyn StreamFilter> {
        Some(self)
    }
}

impl StreamFilter for ZipDeflate {
    fn stream<'a>(&'a self, input: Box<dyn BufRead + 'a>) -> Box<dyn Read + 'a> {
        Box::new(Inflating {
            member: self,
            decoder: DeflateDecoder::new(input),
            crc: Digest::new(CrcAlgorithm::Crc32IsoHdlc),
        })
    }
}

struct Inflating<'a> {
    member: &'a ZipDeflate,
    decoder: DeflateDecoder<Box<dyn BufRead + 'a>>,
    crc: Digest,
}

impl Read for Inflating<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.decoder.read(buffer);
        let len = read.map_err(|error| Fault::carried_by(error).unwrap_or_else(damaged))?;
        self.crc.update(&buffer[..len]);
        if len == 0 && !buffer.is_empty() {
            (self.member).check(self.decoder.total_out(), self.crc.finalize() as u32)?;
        }
        Ok(len)
    }
}
