//! Compressors whose data is a stream, around a whole file or as the filter of a chunk.

use std::fmt::Display;
use std::io::{BufRead, Read};

use super::{Encoding, Filter, deflate};
use crate::fault::{Fault, Outcome};

/// Twice the dictionary of the highest level of xz.
const MAX_DICTIONARY_KIB: u32 = 128 << 10;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Stream {
    Gzip,
    Bzip2,
    Xz,
    Lzma,
}

impl Stream {
    pub(crate) fn decoder<'a>(self, stored: impl BufRead + 'a) -> Outcome<Box<dyn Read + 'a>> {
        Ok(match self {
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(stored)),
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(stored)),
            Self::Xz => Box::new(lzma_rust2::XzReader::new_mem_limit(
                stored,
                true,
                MAX_DICTIONARY_KIB,
            )),
            Self::Lzma => Box::new(
                lzma_rust2::LzmaReader::new_mem_limit(stored, MAX_DICTIONARY_KIB, None)
                    .map_err(|error| self.damaged(error))?,
            ),
        })
    }

    fn damaged(self, error: impl Display) -> Fault {
        Fault::malformed(format_args!(
            "its {} data is damaged or truncated: {error}",
            self.name()
        ))
    }
}

impl Filter for Stream {
    fn name(&self) -> &'static str {
        match self {
            Self::Gzip => "gzip",
            Self::Bzip2 => "bzip2",
            Self::Xz | Self::Lzma => "lzma",
        }
    }

    fn max_expansion(&self) -> u64 {
        match self {
            Self::Gzip => deflate::MAX_EXPANSION,
            // A block of some 30 bytes holds up to 46 MB of one value.
            Self::Bzip2 => 1 << 21,
            Self::Xz | Self::Lzma => Encoding::MAX_EXPANSION,
        }
    }

    fn undo(&self, input: &[u8], max_len: usize) -> Outcome<Vec<u8>> {
        let mut output = Vec::with_capacity(max_len.min(input.len().saturating_mul(4)));
        let mut decoder = self
            .decoder(input)?
            .take((max_len as u64).saturating_add(1));
        (decoder.read_to_end(&mut output)).map_err(|error| self.damaged(error))?;
        if output.len() > max_len {
            return Err(self.damaged(format_args!("it gives more than {max_len} bytes")));
        }
        Ok(output)
    }
}
