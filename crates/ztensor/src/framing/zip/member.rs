//! The data of one zip member.

use std::io::{BufReader, Read};
use std::sync::Arc;

use crate::catalog::{Builder, Extent, Recipe};
use crate::codec::zip_deflate::ZipDeflate;
use crate::fault::{Fault, Outcome};
use crate::limits::{Limit, Limits};
use crate::source::Input;

const WHAT: &str = "a zip member";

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

    /// The member as a file of its own. A deflated one is decoded now.
    pub(crate) fn open<'a>(
        &self,
        archive: &Input<'a>,
        builder: &mut Builder,
    ) -> Outcome<Input<'a>> {
        let stored = self.stored_bytes(archive)?;
        let recipe = self.recipe()?;
        let Some(filter) = recipe.stream_filter() else {
            return Ok(stored);
        };
        let deflated = BufReader::with_capacity(64 << 10, stored.section(0, stored.len(), WHAT)?);
        let decoder = filter.stream(Box::new(deflated));
        let file = builder.unpack(archive, decoder.take(self.len.saturating_add(1)))?;
        if file.len() != self.len {
            return Err(Fault::malformed(
                "a zip member has another size than the archive lists",
            ));
        }
        Ok(file)
    }

    /// The whole of a member that is a header, with its CRC checked.
    pub(crate) fn read(&self, archive: &Input, limits: &Limits) -> Outcome<Vec<u8>> {
        limits.check(Limit::HeaderBytes, self.len.max(self.extent.len))?;
        let mut stored = crate::platform::zeroed_vec(self.extent.len)?;
        archive.read_into(archive.offset_of(self.extent), &mut stored, WHAT)?;
        match self.recipe()?.filters.first() {
            Some(filter) => filter.undo(&stored, self.len as usize),
            None => self.check_crc(&stored[..]).map(|()| stored),
        }
    }

    pub(crate) fn stored_bytes<'a>(&self, archive: &Input<'a>) -> Outcome<Input<'a>> {
        archive.slice(archive.offset_of(self.extent), self.extent.len, WHAT)
    }

    /// Checks the member's content against its CRC.
    pub(crate) fn check_crc(&self, mut content: impl Read) -> Outcome<()> {
        let Some(listed) = self.crc32 else {
            return Ok(());
        };
        let mut crc = crc_fast::Digest::new(crc_fast::CrcAlgorithm::Crc32IsoHdlc);
        std::io::copy(&mut content, &mut crc)?;
        if crc.finalize() != u64::from(listed) {
            return Err(Fault::malformed("checksum mismatch in a zip member"));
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
