//! Compressed blobs: runs of independent frames, so that cores can share one tensor.

use std::io::{self, BufRead, Read};

use zstd::bulk::Decompressor;

use super::zstd_frame::ZstdEncoder;
use super::{planes, probe, seek_table};
use crate::DType;
use crate::fault::{Fault, Outcome};

/// How a writer compresses a tensor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// Not at all, so that the tensor can be viewed in place.
    #[default]
    Raw,
    /// zstd at this level. 3 is the usual one, and 22 the highest.
    Zstd(i32),
    /// Byte planes, which are smaller and faster than zstd on floating-point weights.
    /// Upstream `ztensor` refuses a file that has them.
    Planes,
}

impl Compression {
    pub(crate) fn encoding(self) -> Encoding {
        match self {
            Self::Raw => Encoding::Raw,
            Self::Zstd(_) => Encoding::Zstd,
            Self::Planes => Encoding::Planes,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Encoding {
    Raw,
    Zstd,
    Planes,
}

impl Encoding {
    /// zstd's densest block holds 128 KiB in 4 bytes.
    pub(crate) const MAX_EXPANSION: u64 = 1 << 15;

    /// The value of `encoding` in a `.zt` 1.2 manifest.
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Raw => "raw",
            Self::Zstd => "zstd",
            Self::Planes => "planes",
        }
    }

    pub(crate) fn from_name(name: &str) -> Option<Self> {
        [Self::Raw, Self::Zstd, Self::Planes]
            .into_iter()
            .find(|encoding| encoding.as_str() == name)
    }
}

/// One thread's compression state.
#[derive(Default)]
pub(crate) struct Encoder {
    zstd: ZstdEncoder,
    planes: planes::Encoder,
}

impl Encoder {
    /// Appends one frame to `out`.
    pub(crate) fn frame(
        &mut self,
        compression: Compression,
        dtype: DType,
        simd: bool,
        input: &[u8],
        out: &mut Vec<u8>,
    ) -> io::Result<()> {
        match compression {
            Compression::Raw => out.extend_from_slice(input),
            Compression::Zstd(level) if search_is_futile(level, dtype, input) => {
                self.zstd.append_entropy_coded(input, out)?
            }
            Compression::Zstd(level) => self.zstd.append(level, input, out)?,
            Compression::Planes => self.planes.block(&mut self.zstd, dtype, simd, input, out)?,
        }
        Ok(())
    }
}

/// Whether zstd's quick levels would search these values and find next to nothing, as in weights.
fn search_is_futile(level: i32, dtype: DType, input: &[u8]) -> bool {
    /// The shortest match that those levels take in a frame of over `MIN_LEN` bytes.
    const MIN_MATCH: u32 = 5;
    const MIN_LEN: usize = 256 << 10;
    let is_float = matches!(dtype, DType::F64 | DType::F32 | DType::F16 | DType::BF16);
    is_float
        && (1..=3).contains(&level)
        && input.len() > MIN_LEN
        && !probe::has_repeats(input, MIN_MATCH)
}

/// One thread's decompression state.
#[derive(Default)]
pub(crate) struct Decoder {
    /// Made on first use: most loads decode nothing.
    zstd: Option<Decompressor<'static>>,
    planes: Vec<u8>,
}

impl Decoder {
    /// Decodes one frame, which must fill `out` exactly.
    pub(crate) fn frame(
        &mut self,
        encoding: Encoding,
        simd: bool,
        stored: &[u8],
        out: &mut [u8],
    ) -> Outcome<()> {
        let zstd = self.zstd.get_or_insert_default();
        match encoding {
            Encoding::Planes => planes::decode_block(zstd, &mut self.planes, simd, stored, out),
            _ => decode_zstd(zstd, stored, out),
        }
    }

    /// Decodes a whole blob, which must fill `out` exactly.
    pub(crate) fn blob(
        &mut self,
        encoding: Encoding,
        simd: bool,
        mut stored: &[u8],
        mut out: &mut [u8],
    ) -> Outcome<()> {
        if encoding != Encoding::Planes {
            return self.frame(encoding, simd, stored, out);
        }
        let frames = seek_table::decode(stored, stored.len() as u64, out.len() as u64);
        for frame in frames.ok_or_else(Self::damaged_table)? {
            let input = stored
                .split_off(..frame.stored_len as usize)
                .ok_or_else(Self::damaged_table)?;
            let output = out
                .split_off_mut(..frame.decoded_len as usize)
                .ok_or_else(Self::damaged_table)?;
            self.frame(encoding, simd, input, output)?;
        }
        Ok(())
    }

    pub(crate) fn damaged_table() -> Fault {
        Fault::malformed("its table of compressed blocks is damaged")
    }
}

pub(super) fn decode_zstd(zstd: &mut Decompressor, stored: &[u8], out: &mut [u8]) -> Outcome<()> {
    let needed = out.len();
    match zstd.decompress_to_buffer(stored, out).map_err(zstd_fault)? {
        len if len == needed => Ok(()),
        len => Err(Fault::malformed(format_args!(
            "its zstd data decodes to {len} bytes, not {needed}"
        ))),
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
