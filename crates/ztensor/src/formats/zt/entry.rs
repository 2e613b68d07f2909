//! One tensor of a manifest, in any layout.

use std::borrow::Cow;
use std::mem::take;

use super::Context;
use super::container::Version::{self, V0_1, V1_0, V1_2, V2};
use super::part::Part;
use crate::fault::{Fault, Outcome};
use crate::framing::cbor::Cbor;
use crate::limits::{Limit, Limits};
use crate::model::{DATA_ROLE, element_count};
use crate::{Attributes, Components, Format, GgmlType, Object, Shape};

/// Reused from one tensor to the next, so that reading one allocates nothing.
#[derive(Default)]
pub(super) struct Entry<'a> {
    pub(super) name: Cow<'a, str>,
    shape: Option<Shape>,
    format: Option<Cow<'a, str>>,
    attributes: Option<Box<Attributes>>,
    parts: Vec<Part<'a>>,
}

impl<'a> Entry<'a> {
    pub(super) fn read(
        &mut self,
        name: Cow<'a, str>,
        cbor: &mut Cbor<'a>,
        version: Version,
        limits: &Limits,
    ) -> Outcome<()> {
        (self.name, self.shape, self.format, self.attributes) = (name, None, None, None);
        self.parts.clear();
        if version == V0_1 {
            self.format = Some("dense".into());
            self.parts.push(Part::new(DATA_ROLE.into()));
        }
        let mut shared_dtype = None;
        let mut keys = cbor.map()?;
        while let Some(key) = cbor.key(&mut keys)? {
            match (key, version) {
                (b"shape", _) => self.shape = Some(read_shape(cbor, limits)?),
                (b"format", V1_0 | V1_2) | (b"layout", V0_1 | V2) => {
                    self.format = Some(cbor.text()?)
                }
                (b"components", V1_0 | V1_2) | (b"parts", V2) => self.read_parts(cbor, version)?,
                (b"attributes", V1_0 | V1_2 | V2) => {
                    self.attributes = Some(Box::new(cbor.attributes()?))
                }
                (b"dtype", V1_0) => shared_dtype = Some(cbor.text()?),
                (b"name", V0_1) => self.name = cbor.text()?,
                (key, V0_1) => {
                    if !self.parts[0].read_field(key, cbor, version)? {
                        let key = String::from_utf8_lossy(key).into_owned();
                        self.attributes
                            .get_or_insert_default()
                            .insert(key, cbor.value(1)?);
                    }
                }
                _ => drop(cbor.skip()?),
            }
        }
        if version == V1_0 {
            for part in &mut self.parts {
                let is_index = matches!(&*part.role, "indices" | "indptr" | "coords");
                part.dtype = if is_index {
                    Some("u64".into())
                } else {
                    shared_dtype.clone()
                };
            }
        }
        Ok(())
    }

    fn read_parts(&mut self, cbor: &mut Cbor<'a>, version: Version) -> Outcome<()> {
        let mut roles = cbor.map()?;
        while cbor.more(&mut roles) {
            crate::catalog::check_part_count(self.parts.len() + 1)?;
            let part = self.parts.push_mut(Part::new(cbor.text()?));
            let mut keys = cbor.map()?;
            while let Some(key) = cbor.key(&mut keys)? {
                if !part.read_field(key, cbor, version)? {
                    cbor.skip()?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn take_object(&mut self, context: &Context, limits: &Limits) -> Outcome<Object> {
        let shape = take(&mut self.shape).ok_or_else(|| Fault::malformed("it has no shape"))?;
        let format = self
            .format
            .as_deref()
            .ok_or_else(|| Fault::malformed("it has no format"))?;
        let format = match (format, context.version) {
            ("dense", _) => Format::Dense,
            (other, V0_1) => {
                return Err(Fault::unsupported(format_args!(
                    "the {other} layout of .zt 0.1 cannot be read"
                )));
            }
            ("zt.sparse_csr/1", V2) => Format::SparseCsr,
            ("zt.sparse_coo/1", V2) => Format::SparseCoo,
            (other, V2) => {
                let blocks = other.strip_suffix("/1").and_then(GgmlType::from_name);
                blocks.map_or_else(|| Format::Other(other.to_owned()), Format::Ggml)
            }
            (other, _) => Format::from_name(other),
        };
        let mut components = Components::default();
        for part in &self.parts {
            components
                .0
                .push(part.component(&format, &shape, context, limits)?);
        }
        Ok(Object {
            format: checked_blocks(format, &shape, &components),
            shape,
            components,
            attributes: take(&mut self.attributes),
        })
    }
}

/// Release 0.1.0 copied Q8_1 blocks as 40 bytes each. Those are not ggml's blocks, but the file
/// still opens, and gives them as bytes.
fn checked_blocks(format: Format, shape: &[u64], components: &Components) -> Format {
    let is_padded = format.as_str() == "gguf.q8_1"
        && components.0.first().is_some_and(|data| {
            let blocks = element_count(shape).map_or(0, |count| count / 32);
            blocks > 0 && blocks.checked_mul(40) == Some(data.size)
        });
    if is_padded {
        Format::Other(format.as_str().to_owned())
    } else {
        format
    }
}

fn read_shape(cbor: &mut Cbor, limits: &Limits) -> Outcome<Shape> {
    let mut shape = Shape::default();
    let mut items = cbor.array()?;
    while cbor.more(&mut items) {
        shape.push(cbor.u64()?);
        limits.check(Limit::Rank, shape.len() as u64)?;
    }
    Ok(shape)
}
