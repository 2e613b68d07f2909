//! The data of one zip member.

use std::sync::Arc;

use crate::catalog::{Extent, Recipe};
use crate::codec::deflate::ZipDeflate;
use crate::fault::{Fault, Outcome};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Packing {
    Stored,
    Deflated,
    Encrypted,
    Other(rawzip::CompressionMethod),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Member {
    pub(crate) extent: Extent,
    /// Bytes once unpacked.
    pub(crate) len: u64,
    pub(crate) packing: Packing,
    pub(super) crc32: Option<u32>,
}

impl Member {
    /// Bytes that lie in a file as they are, for formats that also exist outside archives.
    pub(crate) fn stored(extent: Extent) -> Self {
        Self {
            extent,
            len: extent.len,
            packing: Packing::Stored,
            crc32: None,
        }
    }

    /// Checks the CRC of a member that is not compressed. Fuzzing has to get past it.
    #[cfg(feature = "pickle")]
    pub(crate) fn check_stored(&self, input: &crate::source::Input) -> Outcome<()> {
        let Some(listed) = self.crc32.filter(|_| !cfg!(fuzzing)) else {
            return Ok(());
        };
        let mut crc = crc_fast::Digest::new(crc_fast::CrcAlgorithm::Crc32IsoHdlc);
        std::io::copy(
            &mut input.section(self.extent.offset, self.extent.len, "a zip member")?,
            &mut crc,
        )?;
        if crc.finalize() != u64::from(listed) {
            return Err(Fault::malformed(
                "checksum mismatch in the archive's pickle",
            ));
        }
        Ok(())
    }

    /// The steps that unpack the member.
    pub(crate) fn recipe(&self) -> Outcome<Recipe> {
        let mut recipe = Recipe {
            decoded_len: self.len,
            ..Recipe::default()
        };
        match self.packing {
            Packing::Stored => {}
            Packing::Deflated => recipe.filters.push(Arc::new(ZipDeflate {
                len: self.len,
                crc32: self.crc32,
            })),
            Packing::Encrypted => return Err(Fault::unsupported("the zip member is encrypted")),
            Packing::Other(method) => {
                return Err(Fault::unsupported(format_args!(
                    "the zip member is compressed by method {method}"
                )));
            }
        }
        Ok(recipe)
    }
}
