//! The protobuf messages that are the values of an index, and the keys of slices.

use super::table::{damaged, unmask};
use crate::fault::{Fault, Outcome};
use crate::framing::protobuf::{Field, Wire};
use crate::limits::{Limit, Limits};
use crate::{DType, ElementType, LogicalType};

/// The version of the format that is read here.
const VERSION: u64 = 1;
const STRING: u64 = 7;

/// `BundleHeaderProto`
#[derive(Default)]
pub(super) struct Header {
    pub(super) file_count: u64,
    pub(super) big_endian: bool,
}

/// `BundleEntryProto`. One with slices has no data of its own.
#[derive(Default)]
pub(super) struct Entry<'a> {
    pub(super) dtype: u64,
    pub(super) shape: Vec<u64>,
    pub(super) file: u64,
    pub(super) offset: u64,
    pub(super) len: u64,
    pub(super) crc32c: u32,
    pub(super) slices: Vec<&'a [u8]>,
}

/// `TensorSliceProto`: for each axis a start, and a length unless all of the axis is meant.
pub(super) struct Slice(Vec<(u64, Option<u64>)>);

impl Header {
    pub(super) fn read(message: &[u8]) -> Outcome<Self> {
        let mut header = Self::default();
        each_field(message, |field, payload| {
            match field.number {
                1 => header.file_count = field.varint()?,
                2 => header.big_endian = field.varint()? == 1,
                3 => {
                    if let Some(needed) = number(payload, 2)?.filter(|&it| it > VERSION) {
                        return Err(Fault::unsupported(format_args!(
                            "version {needed} of TensorFlow's checkpoints is not supported"
                        )));
                    }
                }
                _ => {}
            }
            Ok(())
        })?;
        Ok(header)
    }
}

impl<'a> Entry<'a> {
    pub(super) fn read(message: &'a [u8], limits: &Limits) -> Outcome<Self> {
        let mut entry = Self {
            crc32c: unmask(0),
            ..Self::default()
        };
        each_field(message, |field, payload| {
            match (field.number, field.wire) {
                (1, _) => entry.dtype = field.varint()?,
                (2, Wire::Delimited) => {
                    entry.shape = axes(payload, 2, limits, |it| Ok(number(it, 1)?.unwrap_or(0)))?;
                }
                (3, _) => entry.file = field.varint()?,
                (4, _) => entry.offset = field.varint()?,
                (5, _) => entry.len = field.varint()?,
                (6, Wire::Fixed32) => {
                    let stored = payload.try_into().or(Err(damaged()))?;
                    entry.crc32c = unmask(u32::from_le_bytes(stored));
                }
                (7, Wire::Delimited) => entry.slices.push(payload),
                (2 | 6 | 7, _) => return Err(field.wrong_type()),
                _ => {}
            }
            Ok(())
        })?;
        Ok(entry)
    }

    pub(super) fn is_text(&self) -> bool {
        self.dtype == STRING
    }

    /// A quantized type is its integers. Their range is saved as other tensors, if at all.
    pub(super) fn element_type(&self) -> Outcome<ElementType> {
        let unsupported = |what: &str| Err(Fault::unsupported(what));
        Ok(match self.dtype {
            0 => return Err(Fault::malformed("it has no data type")),
            1 => DType::F32.into(),
            2 => DType::F64.into(),
            3 | 13 => DType::I32.into(),
            4 | 12 => DType::U8.into(),
            5 | 15 => DType::I16.into(),
            6 | 11 => DType::I8.into(),
            8 => LogicalType::Complex64.into(),
            9 => DType::I64.into(),
            10 => DType::Bool.into(),
            14 => DType::BF16.into(),
            16 | 17 => DType::U16.into(),
            18 => LogicalType::Complex128.into(),
            19 => DType::F16.into(),
            20 | 21 => return unsupported("it holds an object, such as the state of an iterator"),
            22 => DType::U32.into(),
            23 => DType::U64.into(),
            24 => LogicalType::F8E5M2.into(),
            25 => LogicalType::F8E4M3Fn.into(),
            26 => LogicalType::F8E4M3Fnuz.into(),
            28 => LogicalType::F8E5M2Fnuz.into(),
            29..=33 => return unsupported("it holds values of under 8 bits, one to a byte"),
            other => return unsupported(&format!("TensorFlow's type {other} is not supported")),
        })
    }
}

impl Slice {
    pub(super) fn read(message: &[u8], limits: &Limits) -> Outcome<Self> {
        let extent = |it: &[u8]| Ok((number(it, 1)?.unwrap_or(0), number(it, 2)?));
        axes(message, 1, limits, extent).map(Self)
    }

    pub(super) fn origin(&self) -> Vec<u64> {
        self.0.iter().map(|(start, _)| *start).collect()
    }

    pub(super) fn shape(&self, whole: &[u64]) -> Vec<u64> {
        let axes = self.0.iter().zip(whole);
        axes.map(|((_, len), all)| len.unwrap_or(*all)).collect()
    }

    /// The key of the entry with its data, in TensorFlow's `OrderedCode`.
    pub(super) fn key(&self, tensor: &[u8]) -> Vec<u8> {
        let mut key = vec![0];
        for &byte in tensor {
            key.push(byte);
            key.extend(matches!(byte, 0 | 0xFF).then_some(!byte));
        }
        key.extend([0, 1]);
        let rank = (self.0.len() as u64).to_be_bytes();
        let digits = &rank[rank.iter().take_while(|&&byte| byte == 0).count()..];
        key.push(digits.len() as u8);
        key.extend(digits);
        for &(start, len) in &self.0 {
            push_signed(&mut key, start as i64);
            push_signed(&mut key, len.map_or(-1, |len| len as i64));
        }
        key
    }
}

/// Each byte holds seven bits of the number, and turns over one bit at the front.
fn push_signed(key: &mut Vec<u8>, number: i64) {
    let len = (64 - number.max(!number).leading_zeros() as usize) / 7 + 1;
    let marked = i128::from(number) ^ (((1 << len) - 1) << (7 * len));
    key.extend(&marked.to_be_bytes()[16 - len..]);
}

/// The messages in a repeated field that has one for each axis.
fn axes<T>(
    message: &[u8],
    wanted: u64,
    limits: &Limits,
    read: impl Fn(&[u8]) -> Outcome<T>,
) -> Outcome<Vec<T>> {
    let mut axes = Vec::new();
    each_field(message, |field, payload| {
        if field.number == wanted {
            field.delimited()?;
            axes.push(read(payload)?);
        }
        limits.check(Limit::Rank, axes.len() as u64)
    })?;
    Ok(axes)
}

fn number(message: &[u8], wanted: u64) -> Outcome<Option<u64>> {
    let mut found = None;
    each_field(message, |field, _| {
        if field.number == wanted {
            found = Some(field.varint()?);
        }
        Ok(())
    })?;
    Ok(found)
}

fn each_field<'a>(
    mut message: &'a [u8],
    mut visit: impl FnMut(&Field, &'a [u8]) -> Outcome<()>,
) -> Outcome<()> {
    while !message.is_empty() {
        let field = Field::decode(message, 0)?.filter(|it| it.payload.end <= message.len() as u64);
        let field = field.ok_or_else(damaged)?;
        let (whole, rest) = message.split_at(field.payload.end as usize);
        visit(&field, &whole[field.payload.start as usize..])?;
        message = rest;
    }
    Ok(())
}
