//! The manifest of the file being written.

use std::borrow::Cow;

use minicbor::Encoder;
use smallvec::SmallVec;

use super::blobs::BlobRecord;
use crate::catalog::Names;
use crate::codec::Encoding;
use crate::fault::Outcome;
use crate::framing::cbor::{Cbor, encode_attributes};
use crate::limits::{Limit, Limits};
use crate::{Attributes, DType, Format, Shape};

const VERSION: &str = "1.2.0";

#[derive(Default)]
pub(super) struct Manifest {
    names: Names,
    /// The objects of a file that is appended to. They come first in `names`.
    kept_objects: Kept,
    /// That file's other root keys.
    kept_keys: Kept,
    entries: Vec<Entry>,
    attributes: Attributes,
}

/// Map entries as they were encoded, so that what we do not understand survives.
#[derive(Default)]
struct Kept {
    count: usize,
    encoded: Vec<u8>,
}

pub(super) struct Entry {
    pub(super) shape: Shape,
    pub(super) format: Format,
    /// Encoded, or empty.
    pub(super) attributes: Vec<u8>,
    pub(super) parts: SmallVec<[PartEntry; 1]>,
}

pub(super) struct PartEntry {
    pub(super) role: Cow<'static, str>,
    pub(super) dtype: DType,
    pub(super) logical: Option<Cow<'static, str>>,
    pub(super) encoding: Encoding,
    pub(super) size: u64,
    /// Where it lies is known only once the blobs before it are compressed.
    pub(super) blob: usize,
}

impl Manifest {
    /// Takes over the manifest of a file that has already opened.
    pub(super) fn resume(encoded: &[u8]) -> Outcome<Self> {
        let mut manifest = Self::default();
        let mut cbor = Cbor::new(encoded, Limits::default());
        let mut keys = cbor.map()?;
        while let Some(key) = cbor.key(&mut keys)? {
            match key {
                b"version" => drop(cbor.skip()?),
                b"attributes" => manifest.attributes = cbor.attributes()?,
                b"objects" => {
                    let mut objects = cbor.map()?;
                    while cbor.more(&mut objects) {
                        let (name, object) = (cbor.text()?, cbor.skip()?);
                        if manifest.names.insert(&name) {
                            manifest.kept_objects.push(&name, object)?;
                        }
                    }
                }
                other => manifest
                    .kept_keys
                    .push(&String::from_utf8_lossy(other), cbor.skip()?)?,
            }
        }
        Ok(manifest)
    }

    pub(super) fn contains(&self, name: &str) -> bool {
        self.names.position(name).is_some()
    }

    pub(super) fn push(&mut self, name: &str, entry: Entry) {
        self.names.insert(name);
        self.entries.push(entry);
    }

    pub(super) fn set_attributes(&mut self, attributes: Attributes) -> Outcome<()> {
        // Tried now, so that a bad value fails this call and not the whole file.
        encode_attributes(&attributes)?;
        self.attributes.extend(attributes);
        Ok(())
    }

    pub(super) fn encode(&self, blobs: &[BlobRecord]) -> Outcome<Vec<u8>> {
        let mut out = Encoder::new(Vec::with_capacity(
            self.kept_objects.encoded.len() + 128 * self.entries.len(),
        ));
        let has_attributes = !self.attributes.is_empty();
        out.map(2 + u64::from(has_attributes) + self.kept_keys.count as u64)?
            .str("version")?
            .str(VERSION)?;
        if has_attributes {
            out.str("attributes")?
                .writer_mut()
                .extend(encode_attributes(&self.attributes)?);
        }
        out.writer_mut().extend(&self.kept_keys.encoded);
        out.str("objects")?
            .map((self.kept_objects.count + self.entries.len()) as u64)?;
        out.writer_mut().extend(&self.kept_objects.encoded);
        for (index, entry) in self.entries.iter().enumerate() {
            entry.encode(
                out.str(self.names.at(self.kept_objects.count + index))?,
                blobs,
            )?;
        }
        Limits::default().check(Limit::HeaderBytes, out.writer().len() as u64)?;
        Ok(out.into_writer())
    }
}

impl Kept {
    fn push(&mut self, key: &str, encoded_value: &[u8]) -> Outcome<()> {
        Encoder::new(&mut self.encoded).str(key)?;
        self.encoded.extend(encoded_value);
        self.count += 1;
        Ok(())
    }
}

impl Entry {
    fn encode(&self, out: &mut Encoder<Vec<u8>>, blobs: &[BlobRecord]) -> Outcome<()> {
        out.map(3 + u64::from(!self.attributes.is_empty()))?;
        out.str("shape")?
            .encode(self.shape.as_slice())?
            .str("format")?
            .str(self.format.as_str())?;
        if !self.attributes.is_empty() {
            out.str("attributes")?.writer_mut().extend(&self.attributes);
        }
        out.str("components")?.map(self.parts.len() as u64)?;
        for part in &self.parts {
            let BlobRecord {
                offset,
                len,
                digest,
            } = &blobs[part.blob];
            let compressed = part.encoding != Encoding::Raw;
            let optional = u64::from(part.logical.is_some())
                + 2 * u64::from(compressed)
                + u64::from(digest.is_some());
            out.str(&part.role)?
                .map(3 + optional)?
                .str("dtype")?
                .str(part.dtype.as_str())?;
            if let Some(logical) = &part.logical {
                out.str("type")?.str(logical)?;
            }
            out.str("offset")?.u64(*offset)?.str("length")?.u64(*len)?;
            if compressed {
                out.str("uncompressed_length")?
                    .u64(part.size)?
                    .str("encoding")?
                    .str(part.encoding.as_str())?;
            }
            if let Some(digest) = digest {
                out.str("digest")?.str(&digest.to_string())?;
            }
        }
        Ok(())
    }
}
