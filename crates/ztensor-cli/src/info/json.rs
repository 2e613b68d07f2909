//! The JSON form of `zt info`.

use std::io::{self, Write};

use serde_json::{Map, Value as Json, json};
use ztensor::{Attributes, Component, Reader};

use super::{Entry, types};
use crate::json::{text, value};
use crate::state;

/// One tensor a line, in stored order, without building the whole document in memory.
pub fn write(out: &mut dyn Write, reader: &Reader, entries: &[Entry]) -> io::Result<()> {
    let skipped = state::all_skipped(reader)
        .into_iter()
        .map(|entry| json!({"name": entry.name, "reason": entry.reason}));
    writeln!(out, "{{\n  \"format\": \"{}\",", reader.file_format())?;
    writeln!(
        out,
        "  \"attributes\": {},",
        text(&attributes(reader.attributes()))
    )?;
    writeln!(out, "  \"skipped\": {},", text(&skipped.collect()))?;
    if !reader.is_flat() {
        writeln!(out, "  \"state\": {},", text(&state::json(&reader.state())))?;
    }
    let types = types::shares(reader).into_iter().map(|(name, share)| {
        let (tensors, parameters, bytes) = (share.tensors, share.parameters, share.bytes);
        (
            name,
            json!({"tensors": tensors, "parameters": parameters, "bytes": bytes}),
        )
    });
    writeln!(out, "  \"types\": {},", text(&types.collect()))?;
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
