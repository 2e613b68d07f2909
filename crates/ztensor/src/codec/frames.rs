//! Compressed blobs: runs of independent frames, so that cores can share one tensor.

use std::io;

use super::zstd_frame::{ZstdDecoder, ZstdEncoder};
use super::{planes, probe, seek_table};
use crate::DType;
use crate::fault::{Fault, Outcome};
use crate::platform::Simd;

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
    /// Upstream `ztensor`, and release 0.1.0 of this one, refuse a file that has them.
    Planes,
}

impl Compression {
    pub(crate) fn encoding(self) -> Encoding {
        match self {
            Self::Raw => Encoding::Raw,
            Self::Zstd(_) => Encoding::Zstd,
            Self::Planes => Encoding::Planes2,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Encoding {
    Raw,
    Zstd,
    /// Only read. Its blocks are those of `Planes2` without the tiered code.
    Planes,
    Planes2,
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
            Self::Planes2 => "planes2",
        }
    }

    pub(crate) fn is_planes(self) -> bool {
        matches!(self, Self::Planes | Self::Planes2)
    }

    pub(crate) fn from_name(name: &str) -> Option<Self> {
        [Self::Raw, Self::Zstd, Self::Planes, Self::Planes2]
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
    pub(crate) fn staged_len(compression: Compression, dtype: DType, len: usize) -> usize {
        len + usize::from(compression == Compression::Planes) * planes::header_len(dtype)
    }

    /// Copies one frame's values into the form that [`frame`](Self::frame) takes. Splitting them
    /// into planes on the way costs no more than the copy.
    pub(crate) fn stage(
        compression: Compression,
        dtype: DType,
        simd: bool,
        values: &[u8],
        staged: &mut [u8],
    ) {
        match compression {
            Compression::Planes => planes::stage(dtype, Simd::widest(simd), values, staged),
            _ => staged.copy_from_slice(values),
        }
    }

    /// Makes a frame of a start of `staged`, whose length it gives, and what it appends to `out`.
    pub(crate) fn frame(
        &mut self,
        compression: Compression,
        dtype: DType,
        simd: bool,
        staged: &mut [u8],
        out: &mut Vec<u8>,
    ) -> io::Result<usize> {
        let zstd = &mut self.zstd;
        match compression {
            Compression::Raw => Ok(staged.len()),
            Compression::Zstd(level) if search_is_futile(level, dtype, staged) => {
                zstd.append_entropy_coded(staged, out).map(|()| 0)
            }
            Compression::Zstd(level) => zstd.append(level, staged, out).map(|()| 0),
            Compression::Planes => self
                .planes
                .block(zstd, dtype, Simd::widest(simd), staged, out),
        }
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
    zstd: ZstdDecoder,
    planes: planes::Decoder,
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
        match encoding.is_planes() {
            true => self
                .planes
                .block(&mut self.zstd, Simd::widest(simd), stored, out),
            false => self.zstd.decode(stored, out),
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
        if !encoding.is_planes() {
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
