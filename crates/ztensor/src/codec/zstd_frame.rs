//! Makes one zstd frame, with or without a search for matches.

use std::io::{self, Cursor};

use zstd::bulk::Compressor;
use zstd::zstd_safe::{CParameter, ParamSwitch, Strategy};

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
