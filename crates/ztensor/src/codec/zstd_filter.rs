//! zstd as a filter of HDF5 and Zarr: whole frames, which need not state their size.

use super::{Encoding, Filter, zstd_fault};
use crate::fault::Outcome;

#[derive(Debug)]
pub(crate) struct Zstd;

impl Filter for Zstd {
    fn name(&self) -> &'static str {
        "zstd"
    }

    fn max_expansion(&self) -> u64 {
        Encoding::MAX_EXPANSION
    }

    fn undo(&self, input: &[u8], max_len: usize) -> Outcome<Vec<u8>> {
        let most = (input.len() as u64).saturating_mul(self.max_expansion());
        let mut output = crate::platform::zeroed_vec(most.min(max_len as u64))?;
        let len = zstd::bulk::decompress_to_buffer(input, &mut output).map_err(zstd_fault)?;
        output.truncate(len);
        Ok(output)
    }
}
