//! One `TensorProto`.

use std::ops::Range;
use std::sync::Arc;

use super::Strings;
use super::checksum::Checksums;
use super::repeated_field::Item;
use super::types::{self, DOUBLE_DATA, FLOAT_DATA, INT32_DATA, INT64_DATA, UINT64_DATA};
use crate::catalog::{Builder, Extent, Recipe, dense_len};
use crate::fault::{Fault, Outcome};
use crate::formats::name::push_name;
use crate::framing::protobuf::{Field, Wire, each_packed};
use crate::limits::Limit;
use crate::model::element_count;
use crate::source::Input;
use crate::{ElementType, Format};

const DIMS: u64 = 1;
const DATA_TYPE: u64 = 2;
const SEGMENT: u64 = 3;
const NAME: u64 = 8;
const RAW_DATA: u64 = 9;
const EXTERNAL_DATA: u64 = 13;
const DATA_LOCATION: u64 = 14;

/// One value serves all initializers, so that none allocates.
#[derive(Default)]
pub(super) struct Tensor {
    pub(super) name: String,
    shape: Vec<u64>,
    location: String,
    checksum: String,
    checksums: Checksums,
    fields: Fields,
    /// The last data file that was named. Most models have only one.
    data_file: Option<(String, Input<'static>)>,
}

#[derive(Default)]
struct Fields {
    data_type: u64,
    is_segment: bool,
    is_external: bool,
    raw: Option<Range<u64>>,
    /// The first typed field, and where the last one ends.
    typed: Option<(Field, u64)>,
    offset: u64,
    length: u64,
}

impl Tensor {
    pub(super) fn read(&mut self, mut message: Range<u64>, strings: &mut Strings) -> Outcome<()> {
        self.name.clear();
        self.shape.clear();
        self.location.clear();
        self.checksum.clear();
        self.fields = Fields::default();
        while let Some(field) = strings.messages.next(&mut message)? {
            match field.number {
                DIMS => self.read_dims(field, strings)?,
                DATA_TYPE => self.fields.data_type = field.varint()?,
                SEGMENT => self.fields.is_segment = true,
                NAME => {
                    self.name.clear();
                    push_name(&mut self.name, strings.get(field.delimited()?)?);
                }
                RAW_DATA => self.fields.raw = Some(field.delimited()?),
                FLOAT_DATA | INT32_DATA | INT64_DATA | DOUBLE_DATA | UINT64_DATA => {
                    let end = field.payload.end;
                    self.fields.typed.get_or_insert((field, end)).1 = end;
                }
                EXTERNAL_DATA => self.read_external_key(field.delimited()?, strings)?,
                DATA_LOCATION => self.fields.is_external = field.varint()? == 1,
                _ => {}
            }
        }
        Ok(())
    }

    pub(super) fn element_count(&self) -> u64 {
        element_count(&self.shape).unwrap_or(u64::MAX)
    }

    fn read_dims(&mut self, field: Field, strings: &mut Strings) -> Outcome<()> {
        let limits = strings.limits;
        let mut push = |dimension: u64| {
            self.shape.push(dimension);
            limits.check(Limit::Rank, self.shape.len() as u64)
        };
        match field.wire {
            Wire::Varint(dimension) => push(dimension),
            _ => each_packed(strings.get(field.delimited()?)?, push),
        }
    }

    fn read_external_key(&mut self, entry: Range<u64>, strings: &mut Strings) -> Outcome<()> {
        let [key, value] = strings.key_and_value(entry)?;
        let number = match strings.get(key)? {
            b"offset" => &mut self.fields.offset,
            b"length" => &mut self.fields.length,
            b"location" => {
                self.location.clear();
                push_name(&mut self.location, strings.get(value)?);
                return Ok(());
            }
            b"checksum" => {
                self.checksum.clear();
                push_name(&mut self.checksum, strings.get(value)?);
                return Ok(());
            }
            _ => return Ok(()),
        };
        let parsed = std::str::from_utf8(strings.get(value)?)
            .ok()
            .and_then(|text| text.trim().parse().ok());
        *number = parsed.ok_or_else(|| {
            Fault::malformed("the offset or length of its external data is not a number")
                .in_tensor(&self.name)
        })?;
        Ok(())
    }

    pub(super) fn add_to(&mut self, builder: &mut Builder, input: &Input) -> Outcome<()> {
        match self.locate(builder, input) {
            Ok((element, extent, None)) => {
                builder.add_plain(&self.name, &self.shape, element, extent)
            }
            Ok((element, extent, Some(recipe))) => {
                builder.add_with_recipe(&self.name, &self.shape, element, extent, recipe)
            }
            Err(fault) => builder.skip_if_unsupported(&self.name, fault),
        }
    }

    fn locate(
        &mut self,
        builder: &mut Builder,
        input: &Input,
    ) -> Outcome<(ElementType, Extent, Option<Recipe>)> {
        let element = types::element_type(self.fields.data_type)?;
        if self.fields.is_segment {
            return Err(Fault::unsupported("it is one segment of a larger tensor"));
        }
        if self
            .shape
            .iter()
            .any(|&dimension| i64::try_from(dimension).is_err())
        {
            return Err(Fault::malformed("it has a negative dimension"));
        }
        let size = dense_len(&Format::Dense, &self.shape, element)?;
        if self.fields.is_external {
            return Ok((element, self.external_extent(size, builder, input)?, None));
        }
        let extent = |range: Range<u64>| input.extent(range.start, range.end - range.start);
        // Some writers leave an empty `raw_data` beside a typed field.
        let raw = self
            .fields
            .raw
            .take()
            .filter(|raw| !raw.is_empty() || self.fields.typed.is_none());
        let (first, end) = match (raw, self.fields.typed.take()) {
            (Some(raw), _) => return Ok((element, extent(raw), None)),
            (None, Some(typed)) => typed,
            (None, None) if size == 0 => return Ok((element, extent(0..0), None)),
            (None, None) => return Err(Fault::unsupported("the file holds no values for it")),
        };
        let values = types::typed_field(element);
        let is_one_run = first.payload.end == end && first.number == values.number;
        if is_one_run && matches!(values.item, Item::Fixed32 | Item::Fixed64)
            || size == 0 && first.len() > 0
        {
            // Floats in one run are the very bytes of the tensor. The catalog checks their number.
            return Ok((element, extent(first.payload), None));
        }
        let recipe = Recipe {
            filters: vec![Arc::new(values)],
            decoded_len: size,
            ..Recipe::default()
        };
        Ok((element, extent(first.start..end), Some(recipe)))
    }

    fn external_extent(
        &mut self,
        size: u64,
        builder: &mut Builder,
        input: &Input,
    ) -> Outcome<Extent> {
        if self.location.is_empty() {
            return Err(Fault::malformed("its external data has no location"));
        }
        let data_file = match self
            .data_file
            .take()
            .filter(|(location, _)| *location == self.location)
        {
            Some(same) => same,
            None => (
                self.location.clone(),
                builder.open_beside(input, &self.location)?,
            ),
        };
        let Fields { offset, length, .. } = self.fields;
        let (_, file) = self.data_file.insert(data_file);
        self.checksums.check(file, &self.name, &self.checksum)?;
        Ok(file.extent(offset, if length == 0 { size } else { length }))
    }
}
