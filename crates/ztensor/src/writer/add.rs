//! One object on its way into the file.

use std::io::Write;

use smallvec::SmallVec;

use super::blobs::BlobPlan;
use super::manifest::{Entry, PartEntry};
use super::{Writer, sparse};
use crate::catalog::{PartSummary, check_parts};
use crate::engine::{Engine, PartId};
use crate::fault::{Fault, Outcome};
use crate::framing::cbor::encode_attributes;
use crate::limits::{Limit, Limits};
use crate::model::{DATA_ROLE, PACKED_FORMAT, check_values};
use crate::{
    Attributes, Checksum, Compression, DType, ElementType, Format, Result, Shape, TensorElement,
    Value,
};

/// A tensor that has not been written yet. Choose how it is stored, then call [`write`](Self::write).
#[must_use = "nothing is added until `write` is called"]
pub struct AddBuilder<'a, W: Write> {
    writer: &'a mut Writer<W>,
    name: &'a str,
    shape: Shape,
    format: Format,
    attributes: Attributes,
    compression: Compression,
    checksum: Checksum,
    parts: SmallVec<[Part<'a>; 1]>,
}

struct Part<'a> {
    role: &'a str,
    element: ElementType,
    foreign_type: Option<&'a str>,
    size: u64,
    data: Data<'a>,
}

#[derive(Clone, Copy)]
enum Data<'a> {
    Bytes(&'a [u8]),
    Stored(Engine<'a>, PartId),
    /// 32-bit sparse indices, which `.zt` 1.2 holds as `u64`.
    Widened(Engine<'a>, PartId),
}

impl<'a, W: Write> AddBuilder<'a, W> {
    pub(super) fn new(
        writer: &'a mut Writer<W>,
        name: &'a str,
        shape: &[u64],
        format: Format,
    ) -> Self {
        let (attributes, compression, checksum, parts) = Default::default();
        Self {
            writer,
            name,
            shape: shape.into(),
            format,
            attributes,
            compression,
            checksum,
            parts,
        }
    }

    pub(super) fn copy_of(
        writer: &'a mut Writer<W>,
        name: &'a str,
        engine: Engine<'a>,
        position: usize,
    ) -> Self {
        let object = engine.catalog.object(position);
        let mut copy = Self::new(writer, name, &object.shape, object.format.clone());
        copy.attributes = object.attributes().clone();
        for (index, (role, component)) in object.components.iter().enumerate() {
            let id = PartId {
                object: position as u32,
                component: index as u8,
            };
            let (element, size, data) =
                if sparse::is_index(&object.format, role) && component.dtype.byte_size() == 4 {
                    (
                        DType::U64.into(),
                        2 * component.size,
                        Data::Widened(engine, id),
                    )
                } else {
                    (
                        component.element_type(),
                        component.size,
                        Data::Stored(engine, id),
                    )
                };
            copy.parts.push(Part {
                role,
                element,
                foreign_type: component.foreign_type(),
                size,
                data,
            });
        }
        copy
    }

    /// Adds a component.
    pub fn component<T: TensorElement>(self, role: &'a str, values: &'a [T]) -> Self {
        self.component_bytes(role, T::DTYPE, bytemuck::cast_slice(values))
    }

    /// Adds a component of any type, from little-endian bytes.
    pub fn component_bytes(
        mut self,
        role: &'a str,
        element: impl Into<ElementType>,
        bytes: &'a [u8],
    ) -> Self {
        let (element, size) = (element.into(), bytes.len() as u64);
        self.parts.push(Part {
            role,
            element,
            foreign_type: None,
            size,
            data: Data::Bytes(bytes),
        });
        self
    }

    /// Sets one item of the tensor's metadata.
    pub fn attribute(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.attributes.insert(key.into(), value.into());
        self
    }

    /// Compresses every component.
    pub fn compress(self, compression: Compression) -> Self {
        Self {
            compression,
            ..self
        }
    }

    /// Stores a checksum of every component.
    pub fn checksum(self, checksum: Checksum) -> Self {
        Self { checksum, ..self }
    }

    /// Checks the tensor and writes it.
    pub fn write(mut self) -> Result<()> {
        self.check()
            .and_then(|()| self.store())
            .map_err(|fault| self.writer.locate(fault.in_tensor(self.name)))
    }

    fn check(&self) -> Outcome<()> {
        if self.writer.manifest.contains(self.name) {
            return Err(Fault::malformed(
                "the file already has a tensor of this name",
            ));
        }
        if let Compression::Zstd(level) = self.compression
            && !zstd::compression_level_range().contains(&level)
        {
            return Err(Fault::malformed(format_args!(
                "zstd has no level {level}; the highest is 22"
            )));
        }
        Limits::default().check(Limit::Rank, self.shape.len() as u64)?;
        let summaries = self.parts.iter().map(|part| PartSummary {
            role: part.role,
            element: part.element,

            size: part.size,
        });
        // By name, because that is all a reader sees of `Format::Other("dense")`.
        check_parts(
            &Format::from_name(self.format.as_str()),
            &self.shape,
            summaries,
        )?;
        sparse::check_indices(&self.format, &self.shape, |role| {
            self.parts.iter().find_map(|part| match part.data {
                Data::Bytes(bytes) if part.role == role => Some((part.element.dtype(), bytes)),
                _ => None,
            })
        })
    }

    fn store(&mut self) -> Outcome<()> {
        let attributes = if self.attributes.is_empty() {
            Vec::new()
        } else {
            encode_attributes(&self.attributes)?
        };
        let blobs = &mut self.writer.blobs;
        let mut parts = SmallVec::new();
        for part in &self.parts {
            let dtype = part.element.dtype();
            // An empty tensor stays viewable, and needs no frame.
            let compression = if part.size == 0 {
                Compression::Raw
            } else {
                self.compression
            };
            let blob = blobs.write(
                BlobPlan {
                    compression,
                    checksum: self.checksum,
                    dtype,
                },
                |feed| {
                    let mut checked =
                        |bytes: &[u8]| check_values(dtype, bytes).and_then(|()| Ok(feed(bytes)?));
                    match part.data {
                        Data::Bytes(bytes) => checked(bytes),
                        // numpy and torch take any byte but zero for true, and save it as it is.
                        Data::Stored(engine, id) if dtype == DType::Bool => {
                            engine.for_each_piece(id, |bytes| {
                                checked(&bytes.iter().map(|&byte| byte.min(1)).collect::<Vec<_>>())
                            })
                        }
                        Data::Stored(engine, id) => engine.for_each_piece(id, checked),
                        Data::Widened(engine, id) => {
                            engine.for_each_piece(id, |bytes| checked(&sparse::widen(bytes)))
                        }
                    }
                },
            )?;
            parts.push(PartEntry {
                role: if part.role == DATA_ROLE {
                    DATA_ROLE.into()
                } else {
                    part.role.to_owned().into()
                },
                dtype,
                logical: part.foreign_type.map(|name| name.to_owned().into()).or(part
                    .element
                    .logical()
                    .map(|logical| logical.as_str().into())),
                encoding: compression.encoding(),
                size: part.size,
                blob,
            });
        }
        let packed = self.format == Format::Dense
            && self
                .parts
                .iter()
                .any(|part| part.role == DATA_ROLE && part.element.bits() < 8);
        let format = if packed {
            Format::Other(PACKED_FORMAT.to_owned())
        } else {
            self.format.clone()
        };
        let shape = self.shape.clone();
        self.writer.manifest.push(
            self.name,
            Entry {
                shape,
                format,
                attributes,
                parts,
            },
        );
        Ok(())
    }
}
