//! Metadata as JSON, which is also how tables show it.

use serde_json::{Value as Json, json};
use ztensor::Value;

use crate::terminal;

/// Metadata can hold a whole vocabulary.
const MAX_VALUE: usize = 100;

/// JSON that is also safe to show on a terminal.
pub fn text(json: &Json) -> String {
    terminal::escape_with(json, |character| format!("\\u{:04x}", u32::from(character)))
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

/// A value on one short line.
pub fn shortened(item: &Value) -> String {
    let text = text(&value(item));
    match (text.char_indices().nth(MAX_VALUE), item) {
        (None, _) => text,
        (Some((cut, _)), Value::Array(items)) => {
            format!("{}... ({} items)", &text[..cut], items.len())
        }
        (Some((cut, _)), _) => format!("{}...", &text[..cut]),
    }
}

pub fn hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 0xF]);
    digits
        .filter_map(|digit| char::from_digit(digit.into(), 16))
        .collect()
}
