//! The JSON form of `zt info`.

use std::io::{self, Write};

use serde_json::{Map, Value as Json, json};
use ztensor::{Attributes, Component, Reader, Value};

use super::{Entry, hex};
use crate::terminal;

/// One tensor a line, in stored order, without building the whole document in memory.
pub fn write(out: &mut impl Write, reader: &Reader, entries: &[Entry]) -> io::Result<()> {
    let skipped = reader
        .skipped()
        .iter()
        .map(|entry| json!({"name": entry.name, "reason": entry.reason}));
    writeln!(out, "{{\n  \"format\": \"{}\",", reader.file_format())?;
    writeln!(
        out,
        "  \"attributes\": {},",
        text(&attributes(reader.attributes()))
    )?;
    writeln!(out, "  \"skipped\": {},", text(&skipped.collect()))?;
    write!(out, "  \"tensors\": {{")?;
    for (index, entry) in entries.iter().enumerate() {
        let comma = if index > 0 { "," } else { "" };
        write!(
            out,
            "{comma}\n    {}: {}",
            text(&entry.name.into()),
            text(&tensor(entry))
        )?;
    }
    writeln!(out, "\n  }}\n}}")
}

/// JSON that is also safe to show on a terminal.
pub fn text(json: &Json) -> String {
    terminal::escape_with(json, |character| format!("\\u{:04x}", u32::from(character)))
}

fn tensor(Entry { object, hashes, .. }: &Entry) -> Json {
    let parts = object.components.iter().enumerate();
    let mut parts: Map<_, _> = parts
        .map(|(index, (role, part))| (role.to_owned(), component(part, hashes.get(index))))
        .collect();
    let mut tensor = match parts.get_mut("data").filter(|_| object.is_dense()) {
        Some(data) if object.components.len() == 1 => data.take(),
        Some(data) => {
            let mut data = data.clone();
            data["components"] = parts.into();
            data
        }
        None => json!({"format": object.format.as_str(), "components": parts}),
    };
    tensor["dtype"] = object.type_name().into();
    tensor["shape"] = object.shape.as_slice().into();
    if !object.attributes().is_empty() {
        tensor["attributes"] = attributes(object.attributes());
    }
    tensor
}

fn component(component: &Component, hash: Option<&String>) -> Json {
    let mut json = json!({
        "dtype": component.type_name(),
        "bytes": component.byte_len(),
        "stored_bytes": component.stored_len(),
        "storage": component.storage(),
    });
    for (key, value) in [
        ("checksum", component.checksum()),
        ("sha256", hash.cloned()),
    ] {
        if let Some(value) = value {
            json[key] = value.into();
        }
    }
    json
}

fn attributes(attributes: &Attributes) -> Json {
    attributes
        .iter()
        .map(|(key, item)| (key, value(item)))
        .collect()
}

/// What JSON cannot hold becomes text: bytes in hex, and numbers such as `NaN`.
pub fn value(item: &Value) -> Json {
    let number = |number: Option<serde_json::Number>, text: &dyn ToString| {
        number.map_or_else(|| text.to_string().into(), Json::Number)
    };
    match item {
        Value::Bool(flag) => (*flag).into(),
        Value::Int(int) => number(serde_json::Number::from_i128(*int), int),
        Value::Float(float) => number(serde_json::Number::from_f64(*float), float),
        Value::Text(text) => text.as_str().into(),
        Value::Bytes(bytes) => hex(bytes).into(),
        Value::Array(items) => items.iter().map(value).collect(),
        Value::Map(entries) if entries.iter().all(|(key, _)| key.as_str().is_some()) => entries
            .iter()
            .filter_map(|(key, item)| Some((key.as_str()?, value(item))))
            .collect(),
        Value::Map(entries) => entries
            .iter()
            .map(|(key, item)| json!([value(key), value(item)]))
            .collect(),
        Value::Tagged(_, inner) => value(inner),
        _ => Json::Null,
    }
}
