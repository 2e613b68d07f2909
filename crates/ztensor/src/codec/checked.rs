//! Zarr's checksums of four bytes, which lie before or after the data that they cover.

use super::{Filter, crc32c};
use crate::fault::{Fault, Outcome};

#[derive(Debug)]
pub(crate) struct Checked {
    pub(crate) sum: Sum,
    pub(crate) is_first: bool,
}

#[derive(Debug)]
pub(crate) enum Sum {
    Crc32c,
    Crc32,
    Adler32,
}

impl Filter for Checked {
    fn name(&self) -> &'static str {
        match self.sum {
            Sum::Crc32c => "crc32c",
            Sum::Crc32 => "crc32",
            Sum::Adler32 => "adler32",
        }
    }

    fn max_expansion(&self) -> u64 {
        1
    }

    fn undo(&self, input: &[u8], _: usize) -> Outcome<Vec<u8>> {
        let parts = match self.is_first {
            true => input.split_first_chunk(),
            false => input.split_last_chunk().map(|(data, sum)| (sum, data)),
        };
        let sum_of = match self.sum {
            Sum::Crc32c => crc32c,
            Sum::Crc32 => crc_fast::crc32_iso_hdlc,
            Sum::Adler32 => adler2::adler32_slice,
        };
        // Fuzzing has to get past it.
        let matches = |(sum, data): &(&[u8; 4], &[u8])| {
            cfg!(fuzzing) || u32::from_le_bytes(**sum) == sum_of(data)
        };
        let (_, data) = parts.filter(matches).ok_or_else(|| {
            Fault::malformed(format_args!(
                "its data does not match its {} checksum",
                self.name()
            ))
        })?;
        Ok(data.to_vec())
    }
}
