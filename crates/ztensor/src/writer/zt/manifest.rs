//! The manifest of the file being written.

use std::borrow::Cow;

use minicbor::Encoder;
use smallvec::SmallVec;

use super::blobs::BlobRecord;
use crate::catalog::Names;
use crate::catalog::stored_state;
use crate::codec::Encoding;
use crate::fault::{Fault, Outcome};
use crate::formats::zt::{GGUF_TYPES_KEY, manifest_crc};
use crate::framing::cbor::{Cbor, encode_attributes};
use crate::limits::{Limit, Limits};
use crate::model::GgufTypes;
use crate::{Attributes, DType, Format, Shape, State};

const VERSION: &str = "1.2.0";

#[derive(Default)]
pub(super) struct Manifest {
    names: Names,
    /// One for each name.
    objects: Vec<Listed>,
    /// The other root keys of a file that is continued.
    kept_keys: Kept,
    pub(super) attributes: Attributes,
    pub(super) gguf_types: GgufTypes,
    /// Whether a kept tensor has a checksum. If any tensor has, so does the manifest.
    pub(super) has_checksums: bool,
}

enum Listed {
    New(NewObject),
    /// An object of a file that is continued, as it was encoded.
    Kept(Vec<u8>),
    /// Holds the place of a removed object, for a new one of its name.
    Removed,
}

/// Map entries as they were encoded, so that what we do not understand survives.
#[derive(Default)]
struct Kept {
    count: usize,
    encoded: Vec<u8>,
}

pub(super) struct NewObject {
    pub(super) shape: Shape,
    pub(super) format: Format,
    /// Encoded, or empty.
    pub(super) attributes: Vec<u8>,
    pub(super) parts: SmallVec<[NewComponent; 1]>,
}

pub(super) struct NewComponent {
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
    pub(super) fn resume(encoded: &[u8], limits: Limits) -> Outcome<Self> {
        let mut manifest = Self::default();
        let mut cbor = Cbor::new(encoded, limits);
        let mut keys = cbor.map()?;
        while let Some(key) = cbor.key(&mut keys)? {
            match key {
                b"version" | manifest_crc::KEY => drop(cbor.skip()?),
                b"attributes" => manifest.attributes = cbor.attributes()?,
                b"objects" => {
                    let mut objects = cbor.map()?;
                    while cbor.more(&mut objects) {
                        let (name, object) = (cbor.text()?, cbor.skip()?);
                        if manifest.names.insert(&name) {
                            manifest.objects.push(Listed::Kept(object.to_vec()));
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
        let listed = self.names.position(name).map(|at| &self.objects[at]);
        !matches!(listed, None | Some(Listed::Removed))
    }

    pub(super) fn push(&mut self, name: &str, entry: NewObject) {
        if self.names.insert(name) {
            self.objects.push(Listed::New(entry));
        } else {
            self.set(name, Listed::New(entry));
        }
    }

    pub(super) fn remove(&mut self, name: &str) {
        self.set(name, Listed::Removed);
    }

    /// A state's tree may list a tied name that has no entry. Each gets one, so that it does not
    /// share the fate of the other name, and those that are `edited` lose their tie.
    pub(super) fn list_tied_names(&mut self, edited: &[&str], limits: &Limits) {
        let Ok(Some(mut root)) = stored_state(&self.attributes, limits) else {
            return;
        };
        root.for_each_leaf(&mut |leaf| {
            let State::Tensor(tensor) = leaf else { return };
            if let (Some(stored), None) = (&tensor.tied_to, &tensor.view)
                && let Some(at) = self.names.position(stored)
                && let Listed::Kept(object) = &self.objects[at]
                && self.names.insert(&tensor.name)
            {
                self.objects.push(Listed::Kept(object.clone()));
            }
            if edited.contains(&tensor.name.as_str()) {
                (tensor.tied_to, tensor.view) = (None, None);
            }
        });
        (self.attributes).insert(State::KEY.to_owned(), root.to_text().into());
    }

    fn set(&mut self, name: &str, listed: Listed) {
        if let Some(at) = self.names.position(name) {
            self.objects[at] = listed;
        }
    }

    /// Gives each kept blob the offset that `moved` returns for its old offset and its length.
    pub(super) fn relocate(
        &mut self,
        limits: Limits,
        mut moved: impl FnMut(u64, u64) -> Outcome<u64>,
    ) -> Outcome<()> {
        for (at, listed) in self.objects.iter_mut().enumerate() {
            if let Listed::Kept(object) = listed {
                *object = relocate_object(object, limits, &mut moved)
                    .map_err(|fault| fault.in_tensor(self.names.at(at)))?;
            }
        }
        Ok(())
    }

    pub(super) fn encode(&self, blobs: &[BlobRecord], limits: &Limits) -> Outcome<Vec<u8>> {
        let mut out = Encoder::new(Vec::with_capacity(128 * self.objects.len()));
        let (has_attributes, has_types) =
            (!self.attributes.is_empty(), !self.gguf_types.is_empty());
        let has_crc = self.has_checksums || blobs.iter().any(|blob| blob.digest.is_some());
        let optional = u64::from(has_attributes) + u64::from(has_types) + u64::from(has_crc);
        out.map(2 + optional + self.kept_keys.count as u64)?
            .str("version")?
            .str(VERSION)?;
        if has_attributes {
            out.str("attributes")?
                .writer_mut()
                .extend(encode_attributes(&self.attributes, limits)?);
        }
        if has_types {
            out.str(GGUF_TYPES_KEY)?.map(self.gguf_types.len() as u64)?;
            for (key, types) in &self.gguf_types {
                out.str(key)?.bytes(types)?;
            }
        }
        out.writer_mut().extend(&self.kept_keys.encoded);
        let present = self
            .objects
            .iter()
            .filter(|listed| !matches!(listed, Listed::Removed));
        out.str("objects")?.map(present.count() as u64)?;
        for (at, listed) in self.objects.iter().enumerate() {
            match listed {
                Listed::New(entry) => entry.encode(out.str(self.names.at(at))?, blobs)?,
                Listed::Kept(object) => out.str(self.names.at(at))?.writer_mut().extend(object),
                Listed::Removed => {}
            }
        }
        if has_crc {
            manifest_crc::append(out.writer_mut());
        }
        limits.check(Limit::HeaderBytes, out.writer().len() as u64)?;
        Ok(out.into_writer())
    }
}

/// A copy of an encoded object that differs only in the offsets of its components.
fn relocate_object(
    object: &[u8],
    limits: Limits,
    moved: &mut impl FnMut(u64, u64) -> Outcome<u64>,
) -> Outcome<Vec<u8>> {
    let (mut out, mut copied) = (Encoder::new(Vec::with_capacity(object.len())), 0);
    let mut cbor = Cbor::new(object, limits);
    let mut keys = cbor.map()?;
    while let Some(key) = cbor.key(&mut keys)? {
        if key != b"components" {
            cbor.skip()?;
            continue;
        }
        let mut roles = cbor.map()?;
        while cbor.more(&mut roles) {
            cbor.skip()?;
            let (mut fields, mut offset, mut len) = (cbor.map()?, None, None);
            while let Some(field) = cbor.key(&mut fields)? {
                let start = cbor.decoder.position();
                match field {
                    b"offset" => offset = Some((cbor.u64()?, start..cbor.decoder.position())),
                    b"length" => len = Some(cbor.u64()?),
                    _ => drop(cbor.skip()?),
                }
            }
            let ((offset, place), len) = offset
                .zip(len)
                .ok_or_else(|| Fault::malformed("a component lacks its offset or its length"))?;
            out.writer_mut().extend(&object[copied..place.start]);
            out.u64(moved(offset, len)?)?;
            copied = place.end;
        }
    }
    out.writer_mut().extend(&object[copied..]);
    Ok(out.into_writer())
}

impl Kept {
    fn push(&mut self, key: &str, encoded_value: &[u8]) -> Outcome<()> {
        Encoder::new(&mut self.encoded).str(key)?;
        self.encoded.extend(encoded_value);
        self.count += 1;
        Ok(())
    }
}

impl NewObject {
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
