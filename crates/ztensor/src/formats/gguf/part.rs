//! One GGUF file: a whole model, or one part of a split one.

use super::cursor::Cursor;
use super::{MAGIC, metadata};
use crate::catalog::{Builder, Fixups, Recipe, dense_len};
use crate::fault::{Fault, Outcome};
use crate::formats::name::{push_name, to_name};
use crate::limits::{Limit, Limits};
use crate::model::GgufTypes;
use crate::source::Input;
use crate::{Attributes, Component, Components, DType, Format, GgmlType, Object};

pub(crate) const ALIGNMENT_KEY: &str = "general.alignment";
pub(crate) const DEFAULT_ALIGNMENT: u64 = 32;
/// A table entry with no name and no dimensions.
const MIN_ENTRY_LEN: u64 = 24;

pub(super) struct Part<'a> {
    pub(super) metadata: Attributes,
    types: GgufTypes,
    pub(super) tensor_count: u64,
    /// What the file itself declares.
    pub(super) alignment: Option<u64>,
    /// At the start of the tensor table.
    cursor: Cursor<'a>,
}

impl<'a> Part<'a> {
    /// Reads as far as the tensor table.
    pub(super) fn read(input: &Input<'a>, limits: Limits) -> Outcome<Self> {
        let mut cursor = Cursor::new(input, limits);
        if cursor.take(MAGIC.len())? != MAGIC {
            return Err(Fault::malformed("it is not a GGUF file"));
        }
        // Nothing marks the byte order, except that versions are small numbers.
        let stored = cursor.u32()?;
        cursor.big_endian = stored & 0xFFFF == 0;
        let version = if cursor.big_endian {
            stored.swap_bytes()
        } else {
            stored
        };
        if !matches!(version, 2 | 3) {
            return Err(Fault::unsupported(format_args!(
                "GGUF version {version} is not supported, only 2 and 3"
            )));
        }
        let (tensor_count, key_count) = (cursor.u64()?, cursor.u64()?);
        limits.check(Limit::TensorCount, tensor_count)?;
        let (metadata, types) = metadata::read(&mut cursor, key_count)?;
        let alignment = metadata.get(ALIGNMENT_KEY).map(|value| {
            let alignment = value.as_u64().filter(|&bytes| bytes > 0);
            alignment.ok_or_else(|| Fault::malformed("general.alignment is not a positive integer"))
        });
        Ok(Self {
            alignment: alignment.transpose()?,
            metadata,
            types,
            tensor_count,
            cursor,
        })
    }

    /// `inherited` is the alignment that the first part of a split model declares.
    pub(super) fn add_to(mut self, builder: &mut Builder, inherited: Option<u64>) -> Outcome<()> {
        let table_start = self.cursor.position;
        self.cursor
            .require(self.tensor_count.saturating_mul(MIN_ENTRY_LEN))?;
        let data_start = self.find_data(inherited)?;
        builder.reserve(self.tensor_count, self.cursor.position - table_start)?;
        self.cursor.position = table_start;
        let mut entry = Entry::default();
        for _ in 0..self.tensor_count {
            entry.read(&mut self.cursor)?;
            self.add_tensor(&entry, data_start.saturating_add(entry.offset), builder)?;
        }
        self.types.retain(|(key, _)| {
            self.metadata.contains_key(key) && !builder.attributes.contains_key(key)
        });
        builder.gguf_types.append(&mut self.types);
        for (key, value) in self.metadata {
            builder.set_attribute(key, value);
        }
        Ok(())
    }

    /// Passes over the table, since its offsets count from the padding after it, and
    /// checks that no two tensors share bytes.
    fn find_data(&mut self, inherited: Option<u64>) -> Outcome<u64> {
        let (mut entry, mut spans) = (Entry::default(), Vec::new());
        for _ in 0..self.tensor_count {
            let row = self.cursor.position;
            entry.read(&mut self.cursor)?;
            if !entry.shape.contains(&0) {
                // A tensor of an unknown type takes at least a byte.
                let end = entry.offset.saturating_add(entry.byte_len()?.unwrap_or(1));
                spans.push((entry.offset..end, row));
            }
        }
        let table_end = self.cursor.position;
        spans.sort_unstable_by_key(|(span, _)| span.start);
        if let Some([(_, first), (_, second)]) =
            spans.array_windows().find(|[a, b]| a.0.end > b.0.start)
        {
            let (first, second) = (self.name_at(*first)?, self.name_at(*second)?);
            return Err(Fault::malformed(format_args!(
                "tensors {first:?} and {second:?} overlap: the file is damaged, or its writer \
                 gives a type another block size than ggml does"
            )));
        }
        let data_len = spans.last().map_or(0, |(span, _)| span.end);
        let pad = |len: u64, alignment| len.checked_next_multiple_of(alignment).unwrap_or(u64::MAX);
        // Later parts declare no alignment. llama.cpp then pads them by the default, and the gguf
        // package like the first part. Both pad the last tensor too, so the length tells which.
        let default_len =
            pad(table_end, DEFAULT_ALIGNMENT).saturating_add(pad(data_len, DEFAULT_ALIGNMENT));
        let inherited = inherited.filter(|_| self.cursor.input.len() != default_len);
        Ok(pad(
            table_end,
            self.alignment.or(inherited).unwrap_or(DEFAULT_ALIGNMENT),
        ))
    }

    fn name_at(&mut self, row: u64) -> Outcome<String> {
        self.cursor.position = row;
        Ok(to_name(self.cursor.string()?))
    }

    fn add_tensor(&self, entry: &Entry, offset: u64, builder: &mut Builder) -> Outcome<()> {
        let Entry {
            name,
            shape,
            type_id,
            ..
        } = entry;
        let Cursor {
            input, big_endian, ..
        } = &self.cursor;
        let Some(((format, dtype), len)) = storage_of(*type_id).zip(entry.byte_len()?) else {
            input.require(offset, 0, "the data that its header lists")?;
            return builder.skip(name, format_args!("ggml type {type_id} is not known"));
        };
        let extent = input.extent(if len == 0 { 0 } else { offset }, len);
        let data = Component::plain(dtype.into(), extent);
        match (big_endian, format) {
            (false, format) => builder.add_single(name, shape, format, data),
            (true, Format::Dense) => {
                let fixups = Fixups {
                    big_endian: true,
                    ..Fixups::default()
                };
                builder.add_with_recipe(
                    name,
                    shape,
                    dtype,
                    extent,
                    Recipe {
                        fixups,
                        ..Recipe::default()
                    },
                )
            }
            // Blocks stay as they are, so whoever decodes them must learn the order of their scales.
            (true, format) => {
                let attributes = Some(Box::new([("byte_order".to_owned(), "big".into())].into()));
                let components = Components([data].into());
                builder.add(
                    name,
                    Object {
                        shape: shape[..].into(),
                        format,
                        components,
                        attributes,
                    },
                )
            }
        }
    }
}

/// A row of the tensor table. One value serves all rows, so that none allocates.
#[derive(Default)]
struct Entry {
    name: String,
    shape: Vec<u64>,
    type_id: u32,
    offset: u64,
}

impl Entry {
    fn read(&mut self, cursor: &mut Cursor) -> Outcome<()> {
        self.name.clear();
        push_name(&mut self.name, cursor.string()?);
        let rank = cursor.u32()?;
        cursor
            .limits
            .check(Limit::Rank, rank.into())
            .map_err(|fault| fault.in_tensor(&self.name))?;
        self.shape.clear();
        for _ in 0..rank {
            self.shape.push(cursor.u64()?);
        }
        self.shape.reverse();
        (self.type_id, self.offset) = (cursor.u32()?, cursor.u64()?);
        Ok(())
    }

    /// `None` for an unknown type.
    fn byte_len(&self) -> Outcome<Option<u64>> {
        let len = storage_of(self.type_id)
            .map(|(format, dtype)| dense_len(&format, &self.shape, dtype.into()));
        len.transpose().map_err(|fault| fault.in_tensor(&self.name))
    }
}

/// ggml's types that are not blocks, by their numbers.
const DENSE_TYPES: [(u32, DType); 8] = [
    (0, DType::F32),
    (1, DType::F16),
    (24, DType::I8),
    (25, DType::I16),
    (26, DType::I32),
    (27, DType::I64),
    (28, DType::F64),
    (30, DType::BF16),
];

fn storage_of(type_id: u32) -> Option<(Format, DType)> {
    match DENSE_TYPES.iter().find(|(id, _)| *id == type_id) {
        Some(&(_, dtype)) => Some((Format::Dense, dtype)),
        None => Some((Format::Ggml(GgmlType::from_id(type_id)?), DType::U8)),
    }
}

pub(crate) fn type_id(dtype: DType) -> Option<u32> {
    let found = DENSE_TYPES.iter().find(|(_, other)| *other == dtype);
    found.map(|(id, _)| *id)
}
