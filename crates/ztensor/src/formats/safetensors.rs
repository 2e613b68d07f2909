//! safetensors: the length of a JSON header, the header, and then the data.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;
use serde::de::{self, Deserializer, MapAccess, SeqAccess, Visitor};

use super::parts::safetensors::{SHARDING_KEY, refuse_one_rank};
use super::{FileFormat, Fit, Parser};
use crate::catalog::Builder;
use crate::fault::{Fault, Outcome};
use crate::framing::json::Text;
use crate::limits::Limit;
use crate::source::Input;
use crate::{DType, ElementType, LogicalType, Shape};

pub(super) const PARSER: Parser = Parser {
    format: FileFormat::SafeTensors,
    extensions: &["safetensors"],
    sniff,
    parse,
};

pub(crate) const HEADER_START: u64 = 8;
pub(crate) const METADATA_KEY: &str = "__metadata__";

fn sniff(head: &[u8], _: &Input) -> Fit {
    let Some((len, json)) = head.split_first_chunk() else {
        return Fit::No;
    };
    let Some(members) = json.trim_ascii_start().strip_prefix(b"{") else {
        return Fit::No;
    };
    match (members.trim_ascii_start().first(), u64::from_le_bytes(*len)) {
        (None | Some(b'"' | b'}'), 2..0x1_0000_0000) => Fit::Certain,
        // Every other format's magic number makes a length of gigabytes.
        (Some(b'"'), _) if head[7] == 0 || head[7] >= 0x80 => Fit::Plausible,
        _ => Fit::No,
    }
}

fn parse(input: &Input, builder: &mut Builder) -> Outcome<()> {
    add_tensors(input, builder)?.map_or(Ok(()), |sharding| refuse_one_rank(input, &sharding))
}

/// Returns what a distributed checkpoint says of where the tensors belong, if one wrote the file.
pub(super) fn add_tensors(input: &Input, builder: &mut Builder) -> Outcome<Option<String>> {
    /// About the least that a real writer spends on one tensor.
    const ENTRY_LEN: u64 = 72;
    let len = u64::from_le_bytes(input.read_array(0, "its header")?);
    builder.limits.check(Limit::HeaderBytes, len)?;
    let header = input.read(HEADER_START, len, "the end of its header")?;
    // Checked once here, so that the JSON parser need not check each string.
    let header = str::from_utf8(&header).map_err(damaged)?;
    builder.reserve_about(len / ENTRY_LEN, len);

    let (mut fault, mut ranges, mut sharding) = (None, Vec::new(), None);
    let visitor = Header {
        input,
        builder,
        data_start: HEADER_START + len,
        fault: &mut fault,
        ranges: &mut ranges,
        sharding: &mut sharding,
    };
    let mut json = serde_json::Deserializer::from_str(header.trim_end_matches('\0'));
    let parsed = json.deserialize_map(visitor).and_then(|()| json.end());
    parsed.map_err(|error| fault.unwrap_or_else(|| damaged(error)))?;
    check_tiling(ranges, input.len() - HEADER_START - len).map(|()| sharding)
}

/// The tensors must cover the data exactly. The format has no checksum, so this is the only sign
/// of a shifted file, such as a download that restarted and was appended to its first attempt.
fn check_tiling(mut ranges: Vec<[u64; 2]>, data_len: u64) -> Outcome<()> {
    ranges.sort_unstable();
    let mut covered = 0;
    for [start, end] in ranges.into_iter().filter(|[start, end]| start != end) {
        if start != covered {
            return Err(damaged(format_args!(
                "tensors overlap or leave a gap at byte {covered} of the data"
            )));
        }
        covered = end;
    }
    match data_len.checked_sub(covered) {
        Some(0) => Ok(()),
        Some(spare) => Err(Fault::malformed(format_args!(
            "the file is damaged: {spare} bytes follow its last tensor"
        ))),
        None => Err(Fault::truncated("its last tensor")),
    }
}

fn damaged(error: impl fmt::Display) -> Fault {
    Fault::malformed(format_args!("the safetensors header is damaged: {error}"))
}

#[derive(Deserialize)]
struct Entry<'a> {
    #[serde(borrow)]
    dtype: Cow<'a, str>,
    #[serde(deserialize_with = "read_shape")]
    shape: Shape,
    data_offsets: [u64; 2],
}

/// Adds each entry to the catalog as it is parsed.
struct Header<'a> {
    input: &'a Input<'a>,
    builder: &'a mut Builder,
    data_start: u64,
    ranges: &'a mut Vec<[u64; 2]>,
    sharding: &'a mut Option<String>,
    /// Carries our own error past serde's.
    fault: &'a mut Option<Fault>,
}

impl<'de> Visitor<'de> for Header<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map of tensors")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<(), A::Error> {
        while let Some(Text(name)) = map.next_key()? {
            if name == METADATA_KEY {
                let metadata: Option<BTreeMap<String, serde_json::Value>> = map.next_value()?;
                self.builder.declares_attributes |= metadata.is_some();
                for (key, value) in metadata.unwrap_or_default() {
                    let text = value
                        .as_str()
                        .map_or_else(|| value.to_string(), str::to_owned);
                    if key == SHARDING_KEY && !text.is_empty() {
                        *self.sharding = Some(text.clone());
                    }
                    self.builder.set_attribute(key, text);
                }
            } else if let Err(fault) = self.add(&name, &map.next_value()?) {
                *self.fault = Some(fault);
                return Err(de::Error::custom("refused by the catalog"));
            }
        }
        Ok(())
    }
}

impl Header<'_> {
    fn add(&mut self, name: &str, entry: &Entry) -> Outcome<()> {
        let [start, end] = entry.data_offsets;
        self.ranges.push(entry.data_offsets);
        let len = end
            .checked_sub(start)
            .ok_or_else(|| Fault::malformed("its data ends before it starts").in_tensor(name))?;
        let extent = self
            .input
            .extent(self.data_start.saturating_add(start), len);
        match element_type(&entry.dtype) {
            Some(element) => self.builder.add_plain(name, &entry.shape, element, extent),
            None => self
                .builder
                .skip(name, format_args!("dtype {:?} is unknown", entry.dtype)),
        }
    }
}

fn read_shape<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Shape, D::Error> {
    struct Dimensions;

    impl<'de> Visitor<'de> for Dimensions {
        type Value = Shape;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("a list of dimensions")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Shape, A::Error> {
            let mut shape = Shape::default();
            while let Some(dimension) = list.next_element()? {
                shape.push(dimension);
            }
            Ok(shape)
        }
    }

    deserializer.deserialize_seq(Dimensions)
}

/// Declares the format's names for types, in both directions.
macro_rules! type_names {
    ($($name:literal => $element:expr,)*) => {
        fn element_type(name: &str) -> Option<ElementType> {
            match name {
                $($name => Some($element.into()),)*
                _ => None,
            }
        }

        pub(crate) fn type_name(element: ElementType) -> Option<&'static str> {
            $(if element == $element.into() {
                return Some($name);
            })*
            None
        }
    };
}

type_names! {
    "F64" => DType::F64,
    "F32" => DType::F32,
    "F16" => DType::F16,
    "BF16" => DType::BF16,
    "I64" => DType::I64,
    "I32" => DType::I32,
    "I16" => DType::I16,
    "I8" => DType::I8,
    "U64" => DType::U64,
    "U32" => DType::U32,
    "U16" => DType::U16,
    "U8" => DType::U8,
    "BOOL" => DType::Bool,
    "F8_E4M3" => LogicalType::F8E4M3Fn,
    "F8_E5M2" => LogicalType::F8E5M2,
    "F8_E4M3FNUZ" => LogicalType::F8E4M3Fnuz,
    "F8_E5M2FNUZ" => LogicalType::F8E5M2Fnuz,
    "F8_E8M0" => LogicalType::F8E8M0,
    "F6_E2M3" => LogicalType::F6E2M3,
    "F6_E3M2" => LogicalType::F6E3M2,
    "F4" => LogicalType::F4E2M1,
    "C64" => LogicalType::Complex64,
}
