//! `Constant` nodes, in which some exporters keep all weights.

use std::ops::Range;

use super::Strings;
use super::repeated_field::{Item, RepeatedField};
use super::tensor::Tensor;
use crate::DType;
use crate::catalog::{Builder, Recipe};
use crate::fault::Outcome;
use crate::formats::name::to_name;
use crate::framing::protobuf::{Wire, each_packed};
use crate::source::Input;

// Fields of `AttributeProto`.
const NAME: u64 = 1;
const FLOAT: u64 = 2;
const INT: u64 = 3;
const TENSOR: u64 = 5;
const FLOATS: u64 = 7;
const INTS: u64 = 8;
const REFERENCE: u64 = 21;

/// Most graphs have many small constants, such as shapes and axes. A larger one may be a weight.
const MAX_UNLISTED_ELEMENTS: u64 = 1024;

/// Where the output's name and the only attribute of a `Constant` node lie.
pub(super) struct Constant {
    pub(super) output: Range<u64>,
    pub(super) attribute: Range<u64>,
}

enum Content {
    Tensor(Range<u64>),
    Numbers(Numbers),
    Unreadable(&'static str),
    /// In a function, the value can be an argument of each call.
    Elsewhere,
}

/// Values that are fields of the attribute itself.
struct Numbers {
    field: RepeatedField,
    dtype: DType,
    is_list: bool,
}

impl Constant {
    pub(super) fn add_to(
        self,
        tensor: &mut Tensor,
        input: &Input,
        strings: &mut Strings,
        builder: &mut Builder,
    ) -> Outcome<()> {
        let name = to_name(strings.get(self.output.clone())?);
        match self.content(strings)? {
            Content::Elsewhere => Ok(()),
            Content::Unreadable(reason) => builder.skip(&name, reason),
            _ if builder.contains(&name) => {
                builder.skip(&name, "a constant of another graph has the same name")
            }
            Content::Tensor(fields) => {
                tensor.read(fields, strings)?;
                tensor.name = name;
                tensor.add_to(builder, input)
            }
            Content::Numbers(numbers) => {
                let count = self.count(numbers.field, strings)?;
                if count == 0 && !numbers.is_list {
                    return builder.skip(&name, "the file holds no values for it");
                }
                let shape = &[count][..usize::from(numbers.is_list)];
                let recipe = Recipe {
                    filters: vec![std::sync::Arc::new(numbers.field)],
                    decoded_len: count * numbers.dtype.byte_size() as u64,
                    ..Recipe::default()
                };
                let Range { start, end } = self.attribute;
                let extent = input.extent(start, end - start);
                builder.add_with_recipe(&name, shape, numbers.dtype, extent, recipe)
            }
        }
    }

    /// Beside initializers a constant is no tensor, but a large one does not go without a word.
    pub(super) fn skip_if_large(
        self,
        tensor: &mut Tensor,
        strings: &mut Strings,
        builder: &mut Builder,
    ) -> Outcome<()> {
        let Content::Tensor(fields) = self.content(strings)? else {
            return Ok(());
        };
        tensor.read(fields, strings)?;
        if tensor.element_count() <= MAX_UNLISTED_ELEMENTS {
            return Ok(());
        }
        builder.skip(
            &to_name(strings.get(self.output)?),
            "it is a Constant node, and those are read only from a model without initializers",
        )
    }

    fn content(&self, strings: &mut Strings) -> Outcome<Content> {
        let (mut fields, mut name, mut tensor) = (self.attribute.clone(), 0..0, None);
        while let Some(field) = strings.messages.next(&mut fields)? {
            match field.number {
                NAME => name = field.delimited()?,
                TENSOR => tensor = Some(field.delimited()?),
                REFERENCE if field.len() > 0 => return Ok(Content::Elsewhere),
                _ => {}
            }
        }
        let numbers = |number, dtype| {
            let item = match dtype {
                DType::F32 => Item::Fixed32,
                _ => Item::Varint { bits: 64 },
            };
            Content::Numbers(Numbers {
                field: RepeatedField { number, item },
                dtype,
                is_list: matches!(number, FLOATS | INTS),
            })
        };
        Ok(match (strings.get(name)?, tensor) {
            (b"value", Some(tensor)) => Content::Tensor(tensor),
            (b"value_float", _) => numbers(FLOAT, DType::F32),
            (b"value_floats", _) => numbers(FLOATS, DType::F32),
            (b"value_int", _) => numbers(INT, DType::I64),
            (b"value_ints", _) => numbers(INTS, DType::I64),
            (b"value_string" | b"value_strings", _) => Content::Unreadable("it holds strings"),
            (b"sparse_value", _) => Content::Unreadable("sparse constants are not supported"),
            _ => Content::Unreadable("the file holds no values for it"),
        })
    }

    /// A list has no shape, so its items are counted.
    fn count(&self, list: RepeatedField, strings: &mut Strings) -> Outcome<u64> {
        let (mut fields, mut count) = (self.attribute.clone(), 0);
        while let Some(field) = strings.messages.next(&mut fields)? {
            match list.item {
                _ if field.number != list.number => {}
                Item::Fixed32 => count += field.len() / 4,
                _ if field.wire != Wire::Delimited => count += 1,
                _ => each_packed(strings.get(field.payload)?, |_| {
                    count += 1;
                    Ok(())
                })?,
            }
        }
        Ok(count)
    }
}
