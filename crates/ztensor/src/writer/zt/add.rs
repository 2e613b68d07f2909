//! Adds one tensor to a [`Writer`].

use std::io::Write;

use smallvec::SmallVec;

use super::Writer;
use super::blobs::BlobPlan;
use super::manifest::{NewComponent, NewObject};
use crate::fault::{Fault, Outcome};
use crate::framing::cbor::encode_attributes;
use crate::model::{DATA_ROLE, PACKED_FORMAT};
use crate::writer::NewTensor;
use crate::{Checksum, Compression, ElementType, Format, Result, TensorElement, Value};

/// A tensor that has not been written yet. Choose how it is stored, then call [`write`](Self::write).
#[must_use = "nothing is added until `write` is called"]
pub struct AddBuilder<'a, W: Write> {
    pub(super) writer: &'a mut Writer<W>,
    pub(super) tensor: NewTensor<'a>,
}

impl<'a, W: Write> AddBuilder<'a, W> {
    /// Adds a component.
    pub fn component<T: TensorElement>(self, role: &'a str, values: &'a [T]) -> Self {
        self.map(|tensor| tensor.component(role, values))
    }

    /// Adds a component of any type, from little-endian bytes.
    pub fn component_bytes(
        self,
        role: &'a str,
        element: impl Into<ElementType>,
        bytes: &'a [u8],
    ) -> Self {
        self.map(|tensor| tensor.component_bytes(role, element, bytes))
    }

    /// Sets one item of the tensor's metadata.
    pub fn attribute(self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.map(|tensor| tensor.attribute(key, value))
    }

    /// Compresses every component, which then gets CRC-32C unless [`checksum`](Self::checksum) says
    /// otherwise.
    pub fn compress(self, compression: Compression) -> Self {
        self.map(|tensor| tensor.compress(compression))
    }

    /// Stores a checksum of every component.
    pub fn checksum(self, checksum: Checksum) -> Self {
        self.map(|tensor| tensor.checksum(checksum))
    }

    /// Checks the tensor and writes it.
    pub fn write(self) -> Result<()> {
        self.writer.add_tensor(&self.tensor)
    }

    fn map(self, change: impl FnOnce(NewTensor<'a>) -> NewTensor<'a>) -> Self {
        Self {
            writer: self.writer,
            tensor: change(self.tensor),
        }
    }
}

/// How the tensors that make no choice of their own are stored.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::writer) struct Coding {
    pub(in crate::writer) compression: Compression,
    pub(in crate::writer) checksum: Option<Checksum>,
}

impl Coding {
    pub(super) fn of(self, tensor: &NewTensor) -> (Compression, Checksum) {
        let compression = tensor.header.compression.unwrap_or(self.compression);
        // One damaged bit of compressed data can change thousands of values.
        let usual = match compression {
            Compression::Raw => Checksum::None,
            _ => Checksum::Crc32c,
        };
        let chosen = tensor.header.checksum.or(self.checksum);
        (compression, chosen.unwrap_or(usual))
    }
}

pub(super) fn check_compression(compression: Compression) -> Outcome<()> {
    match compression {
        Compression::Zstd(level) if !zstd::compression_level_range().contains(&level) => Err(
            Fault::malformed(format_args!("zstd has no level {level}; the highest is 22")),
        ),
        _ => Ok(()),
    }
}

impl<W: Write> Writer<W> {
    /// Checks a tensor and writes it.
    pub fn add_tensor(&mut self, tensor: &NewTensor) -> Result<()> {
        let mut add = || {
            if self.manifest.contains(tensor.name()) {
                return Err(Fault::malformed(
                    "the file already has a tensor of this name",
                ));
            }
            let coding = Coding::default().of(tensor);
            check_compression(coding.0)?;
            tensor.check(&self.options.limits)?;
            self.options.progress.expect(tensor.byte_len());
            self.store(tensor, coding, None).map(drop)
        };
        add().map_err(|fault| self.locate(fault.in_tensor(tensor.name())))
    }

    /// Writes a tensor that has been checked, unless the blob `shared` has its bytes already. Returns
    /// the number of its last blob.
    pub(super) fn store(
        &mut self,
        tensor: &NewTensor,
        (compression, checksum): (Compression, Checksum),
        shared: Option<usize>,
    ) -> Outcome<Option<usize>> {
        let header = &tensor.header;
        let attributes = if header.attributes.is_empty() {
            Vec::new()
        } else {
            encode_attributes(&header.attributes, &self.options.limits)?
        };
        let mut parts = SmallVec::new();
        for (index, part) in header.parts.iter().enumerate() {
            let dtype = part.element.dtype();
            // An empty tensor stays viewable, and needs no frame.
            let compression = if part.size == 0 {
                Compression::Raw
            } else {
                compression
            };
            let plan = BlobPlan {
                compression,
                checksum,
                dtype,
                len: part.size,
            };
            let blob = match shared {
                Some(blob) => self.options.progress.advance(part.size).map(|()| blob)?,
                None => {
                    (self.blobs).write(plan, |feed| tensor.stream(index, &self.options, feed))?
                }
            };
            let known_type = part.element.logical().map(|logical| logical.as_str());
            parts.push(NewComponent {
                role: if part.role == DATA_ROLE {
                    DATA_ROLE.into()
                } else {
                    part.role.to_string().into()
                },
                dtype,
                logical: match &part.foreign_type {
                    Some(name) => Some(name.to_string().into()),
                    None => known_type.map(Into::into),
                },
                encoding: compression.encoding(),
                size: part.size,
                blob,
            });
        }
        let packed = header.format == Format::Dense
            && header
                .parts
                .iter()
                .any(|part| part.role == DATA_ROLE && part.element.bits() < 8);
        let entry = NewObject {
            shape: header.shape.clone(),
            format: if packed {
                Format::Other(PACKED_FORMAT.to_owned())
            } else {
                header.format.clone()
            },
            attributes,
            parts,
        };
        let blob = entry.parts.last().map(|part| part.blob);
        self.manifest.push(tensor.name(), entry);
        Ok(blob)
    }
}
