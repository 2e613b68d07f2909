//! One blob of a manifest, in any layout.

use std::borrow::Cow;
use std::io::{self, Read};

use super::Context;
use super::container::Version::{self, V0_1, V1_0, V1_2, V2};
use crate::catalog::{Extent, Fixups, Recipe, dense_len};
use crate::codec::{self, Digest, Encoding};
use crate::fault::{Fault, Outcome};
use crate::framing::cbor::Cbor;
use crate::model::DATA_ROLE;
use crate::{Component, DType, ElementType, Format, Limits};

#[derive(Default)]
pub(super) struct Part<'a> {
    pub(super) role: Cow<'a, str>,
    pub(super) dtype: Option<Cow<'a, str>>,
    logical: Option<Cow<'a, str>>,
    encoding: Option<Cow<'a, str>>,
    digest: Option<Cow<'a, str>>,
    shard: Option<Cow<'a, str>>,
    offset: Option<u64>,
    len: Option<u64>,
    decoded_len: Option<u64>,
    big_endian: bool,
}

impl<'a> Part<'a> {
    pub(super) fn new(role: Cow<'a, str>) -> Self {
        Self {
            role,
            ..Self::default()
        }
    }

    /// Reads the value of `key`. Returns false, and reads nothing, if this layout has no such key.
    #[inline]
    pub(super) fn read_field(
        &mut self,
        key: &[u8],
        cbor: &mut Cbor<'a>,
        version: Version,
    ) -> Outcome<bool> {
        match (key, version) {
            (b"dtype", _) => self.dtype = Some(cbor.text()?),
            (b"offset", V0_1 | V1_0 | V1_2) => self.offset = Some(cbor.u64()?),
            (b"length", V1_0 | V1_2) | (b"size", V0_1) => self.len = Some(cbor.u64()?),
            (b"type", V1_2 | V2) => self.logical = Some(cbor.text()?),
            (b"encoding", _) => self.encoding = Some(cbor.text()?),
            (b"uncompressed_length", V1_2) | (b"decoded_length", V2) => {
                self.decoded_len = Some(cbor.u64()?)
            }
            (b"digest", V1_0 | V1_2 | V2) | (b"checksum", V0_1) => self.digest = Some(cbor.text()?),
            (b"data_endianness", V0_1) => self.big_endian = cbor.text()? == "big",
            (b"shard", V2) => self.shard = Some(cbor.text()?),
            (b"blob", V2) => {
                let [offset, len] = cbor.decoder.decode()?;
                (self.offset, self.len) = (Some(offset), Some(len));
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    #[inline]
    pub(super) fn component(
        &self,
        format: &Format,
        shape: &[u64],
        context: &Context,
        limits: &Limits,
    ) -> Outcome<Component> {
        let extent = self.extent(context)?;
        let (element, foreign_type) = self.element_type(context.version)?;
        let mut component = Component::plain(element, extent).with_role(&self.role);
        component.encoding = self.encoding(context.version)?;
        if component.encoding != Encoding::Raw {
            let shaped = matches!(format, Format::Dense) && self.role == DATA_ROLE;
            component.size = match self.decoded_len {
                Some(len) => len,
                None if shaped => dense_len(format, shape, element)?,
                None if component.encoding == Encoding::Zstd && context.version != V2 => {
                    measure_zstd(extent, context, limits)?
                }
                None => return Err(self.lacks("decoded length")),
            };
        }
        if let Some(digest) = &self.digest {
            component.digest = Digest::parse(digest)?;
            if context.version == V2 {
                component.rare().digest_of_decoded = true;
            }
        }
        if let Some(name) = foreign_type {
            component.rare().foreign_type = Some(name.to_owned());
        }
        if self.big_endian && component.encoding == Encoding::Raw && element.bits() > 8 {
            let fixups = Fixups {
                big_endian: true,
                ..Fixups::default()
            };
            component.rare().recipe = Some(Recipe {
                fixups,
                ..Recipe::default()
            });
        }
        Ok(component)
    }

    fn extent(&self, context: &Context) -> Outcome<Extent> {
        let (offset, len) = self
            .offset
            .zip(self.len)
            .ok_or_else(|| self.lacks("offset or length"))?;
        let area = match &self.shard {
            Some(shard) => context.shards.get(shard)?,
            None => context.input.extent(0, context.data_end),
        };
        if len == 0 {
            return Ok(Extent {
                offset: 0,
                len,
                ..area
            });
        }
        if offset < 8 || offset.saturating_add(len) > area.len {
            return Err(Fault::malformed(format_args!(
                "its {len} bytes at offset {offset} lie outside the file's data"
            )));
        }
        Ok(Extent {
            offset: area.offset + offset,
            len,
            ..area
        })
    }

    /// The element type, and the name of a logical type that we do not know.
    fn element_type(&self, version: Version) -> Outcome<(ElementType, Option<&str>)> {
        let name = self.dtype.as_deref().ok_or_else(|| self.lacks("dtype"))?;
        let stored = DType::from_name(name)
            .map(ElementType::from)
            .or_else(|| long_dtype(name));
        let stored =
            stored.ok_or_else(|| Fault::unsupported(format_args!("dtype {name:?} is unknown")))?;
        let Some(logical) = self.logical.as_deref() else {
            return Ok((stored, None));
        };
        match ElementType::from_name(logical) {
            Some(element) if element.dtype() == stored.dtype() => Ok((element, None)),
            Some(element) if (element.dtype(), stored.dtype()) == (DType::Bool, DType::U8) => {
                Ok((element, None))
            }
            known if known.is_some() || version == V2 => Err(Fault::unsupported(format_args!(
                "type {logical:?} over {name} is unknown"
            ))),
            _ => Ok((stored, Some(logical))),
        }
    }

    fn encoding(&self, version: Version) -> Outcome<Encoding> {
        let Some(name) = self.encoding.as_deref() else {
            return Ok(Encoding::Raw);
        };
        let encoding = match version {
            V2 => (name == "zt.zstd-seekable/1").then_some(Encoding::Zstd),
            _ => Encoding::from_name(name),
        };
        encoding.ok_or_else(|| Fault::unsupported(format_args!("encoding {name:?} is unknown")))
    }

    fn lacks(&self, field: &str) -> Fault {
        Fault::malformed(format_args!("component {:?} has no {field}", self.role))
    }
}

/// The names of 0.1 and 1.0: `float32`, `bfloat16`, `uint8`.
fn long_dtype(name: &str) -> Option<ElementType> {
    ElementType::from_name(
        &name
            .replacen("float", "f", 1)
            .replacen("uint", "u", 1)
            .replacen("int", "i", 1),
    )
}

/// Before 1.2, nothing but decoding gives the size of a compressed part of a sparse tensor.
fn measure_zstd(extent: Extent, context: &Context, limits: &Limits) -> Outcome<u64> {
    let left = context.unmeasured.get().checked_sub(extent.len);
    context.unmeasured.set(
        left.ok_or_else(|| Fault::unsupported("it shares zstd data and does not give its size"))?,
    );
    let decoded = codec::zstd_stream(io::BufReader::with_capacity(
        256 << 10,
        context
            .input
            .section(context.input.offset_of(extent), extent.len, "its data")?,
    ))?;
    let mut bounded = decoded.take(limits.decompressed_bytes.saturating_add(1));
    io::copy(&mut bounded, &mut io::sink()).map_err(codec::zstd_fault)
}
