//! The JSON index of a Hugging Face checkpoint, which says which file holds each tensor.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use hashbrown::HashSet;
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};

use super::parse_shard;
use crate::Value;
use crate::catalog::Builder;
use crate::fault::{Fault, Outcome};
use crate::formats::FileFormat;
use crate::limits::Limit;
use crate::source::Input;

const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// A safetensors file can start with a brace too, but has a zero among its first eight bytes.
pub(crate) fn is_json(head: &[u8]) -> bool {
    let text = head.strip_prefix(BYTE_ORDER_MARK).unwrap_or(head);
    text.trim_ascii_start().starts_with(b"{") && !head.contains(&0)
}

pub(crate) fn parse_index(input: &Input, builder: &mut Builder) -> Outcome<FileFormat> {
    builder.limits.check(Limit::HeaderBytes, input.len())?;
    let text = input.read(0, input.len(), "the end of the index")?;
    let index: Index = serde_json::from_slice(text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&text))
        .map_err(|error| {
            if error.is_eof() {
                return Fault::truncated("the end of its JSON");
            }
            Fault::malformed(format_args!("this is not a valid shard index: {error}"))
        })?;
    let Some(Shards(shards)) = index.weight_map else {
        return Err(Fault::malformed(
            "this is JSON without a `weight_map`, so neither a tensor file nor a shard index",
        ));
    };
    builder.reserve(
        shards.values().map(|names| names.len() as u64).sum(),
        input.len(),
    )?;
    if let Some(folder) = input.path().and_then(|path| path.parent()) {
        builder.files.prefetch_files(folder, shards.keys());
    }
    // A missing shard is reported before any time goes into the others.
    for file in shards.keys() {
        builder.open_beside(input, file)?;
    }
    let mut format = None;
    for (file, names) in &shards {
        let before = (builder.catalog.len(), builder.skipped.len());
        format = format.or(Some(parse_shard(input, file, builder)?));
        check_agreement(builder, before, file, names)?;
    }
    // Sizes describe this set of files, not the model.
    for (key, value) in index
        .metadata
        .into_iter()
        .flatten()
        .filter(|(key, _)| key != "total_size")
    {
        builder.set_attribute(key, attribute(value));
    }
    format.ok_or_else(|| Fault::malformed("the shard index lists no tensors"))
}

/// Checks that a shard added just the tensors that the index puts in it.
fn check_agreement(
    builder: &Builder,
    before: (usize, usize),
    file: &str,
    names: &[Cow<str>],
) -> Outcome<()> {
    let skipped: HashSet<&str> = builder.skipped[before.1..]
        .iter()
        .map(|entry| entry.name.as_str())
        .collect();
    let mut listed = vec![false; builder.catalog.len() - before.0];
    for name in names {
        match builder
            .catalog
            .position(name)
            .and_then(|position| position.checked_sub(before.0))
        {
            Some(position) => listed[position] = true,
            None if skipped.contains(&**name) => {}
            None => {
                return Err(Fault::malformed(format_args!(
                    "the index puts {name:?} in {file:?}, which lacks it"
                )));
            }
        }
    }
    let Some(extra) = listed.iter().position(|listed| !listed) else {
        return Ok(());
    };
    let (name, _) = builder.catalog.at(before.0 + extra);
    Err(Fault::malformed(format_args!(
        "{file:?} holds {name:?}, but the index does not put it there"
    )))
}

fn attribute(json: serde_json::Value) -> Value {
    use serde_json::Value as Json;
    match json {
        Json::Null => Value::Null,
        Json::Bool(value) => value.into(),
        Json::Number(number) => number
            .as_i128()
            .map(Value::Int)
            .or(number.as_f64().map(Value::Float))
            .unwrap_or(Value::Null),
        Json::String(text) => text.into(),
        Json::Array(items) => Value::Array(items.into_iter().map(attribute).collect()),
        Json::Object(map) => Value::Map(
            map.into_iter()
                .map(|(key, value)| (key.into(), attribute(value)))
                .collect(),
        ),
    }
}

#[derive(Deserialize)]
struct Index<'a> {
    #[serde(borrow)]
    weight_map: Option<Shards<'a>>,
    metadata: Option<BTreeMap<String, serde_json::Value>>,
}

/// The weight map turned round: the names in each file.
#[derive(Default)]
struct Shards<'a>(BTreeMap<Cow<'a, str>, Vec<Cow<'a, str>>>);

/// Borrows from the JSON unless it has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de: 'a, 'a> Deserialize<'de> for Shards<'a> {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_map(Self::default())
    }
}

impl<'de: 'a, 'a> Visitor<'de> for Shards<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map from tensor names to file names")
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some((Text(name), Text(file))) = map.next_entry()? {
            self.0.entry(file).or_default().push(name);
        }
        Ok(self)
    }
}
