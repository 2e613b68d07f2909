//! Makes one zstd frame, with or without a search for matches, and decodes frames.

use std::io::{self, BufRead, Cursor, Read};

use zstd::bulk::{Compressor, Decompressor};
use zstd::zstd_safe::{CParameter, ParamSwitch, Strategy};

use crate::fault::{Fault, Outcome};

#[derive(Default)]
pub(super) struct ZstdEncoder {
    searching: Compressor<'static>,
    entropy_only: Option<Compressor<'static>>,
}

impl ZstdEncoder {
    pub(super) fn append(&mut self, level: i32, input: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        self.searching
            .set_parameter(CParameter::CompressionLevel(level))?;
        append(&mut self.searching, input, out)
    }

    /// Looks for almost no matches, which leaves zstd's Huffman coder.
    pub(super) fn append_entropy_coded(
        &mut self,
        input: &[u8],
        out: &mut Vec<u8>,
    ) -> io::Result<()> {
        let coder = match &mut self.entropy_only {
            Some(coder) => coder,
            empty => empty.insert(entropy_coder()?),
        };
        append(coder, input, out)
    }
}

fn entropy_coder() -> io::Result<Compressor<'static>> {
    let mut coder = Compressor::new(1)?;
    for parameter in [
        CParameter::Strategy(Strategy::ZSTD_fast),
        CParameter::MinMatch(7),
        CParameter::HashLog(6),
        // The search moves on by this many bytes at a time, which would also turn the coder off.
        CParameter::TargetLength(1024),
        CParameter::LiteralCompressionMode(ParamSwitch::Enable),
    ] {
        coder.set_parameter(parameter)?;
    }
    Ok(coder)
}

fn append(compressor: &mut Compressor, input: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    out.reserve(zstd::zstd_safe::compress_bound(input.len()));
    let end = out.len() as u64;
    let mut cursor = Cursor::new(out);
    cursor.set_position(end);
    compressor.compress_to_buffer(input, &mut cursor).map(drop)
}

/// Makes its state on first use: most loads decode nothing.
#[derive(Default)]
pub(super) struct ZstdDecoder(Option<Decompressor<'static>>);

impl ZstdDecoder {
    /// `stored` must fill `out` exactly.
    pub(super) fn decode(&mut self, stored: &[u8], out: &mut [u8]) -> Outcome<()> {
        let (zstd, needed) = (self.0.get_or_insert_default(), out.len());
        match zstd.decompress_to_buffer(stored, out).map_err(zstd_fault)? {
            len if len == needed => Ok(()),
            len => Err(Fault::malformed(format_args!(
                "its zstd data decodes to {len} bytes, not {needed}"
            ))),
        }
    }
}

/// Decodes zstd that has no seek table, in bounded memory.
pub(crate) fn zstd_stream(stored: impl BufRead) -> io::Result<impl Read> {
    zstd::Decoder::with_buffer(stored)
}

pub(crate) fn zstd_fault(error: io::Error) -> Fault {
    Fault::carried_by(error).unwrap_or_else(|error| {
        Fault::malformed(format_args!(
            "its zstd data is damaged or truncated: {error}"
        ))
    })
}
