//! JSON documents, and their values as metadata.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::Value as Json;

use crate::Value;
use crate::fault::Outcome;
use crate::limits::{Limit, Limits};
use crate::platform::Arena;
use crate::source::Input;

/// Borrows from the JSON unless it has escapes.
#[derive(Deserialize)]
pub(crate) struct Text<'a>(#[serde(borrow)] pub(crate) Cow<'a, str>);

pub(crate) fn read_json(input: &Input, limits: &Limits) -> Outcome<Arena> {
    limits.check(Limit::HeaderBytes, input.len())?;
    input.read(0, input.len(), "the end of its JSON")
}

/// Editors on Windows start text with a byte order mark.
pub(crate) fn without_mark(text: &[u8]) -> &[u8] {
    text.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(text)
}

pub(crate) fn to_value(json: Json) -> Value {
    match json {
        Json::Null => Value::Null,
        Json::Bool(value) => value.into(),
        Json::Number(number) => number
            .as_i128()
            .map(Value::Int)
            .or(number.as_f64().map(Value::Float))
            .unwrap_or(Value::Null),
        Json::String(text) => text.into(),
        Json::Array(items) => Value::Array(items.into_iter().map(to_value).collect()),
        Json::Object(map) => Value::Map(
            map.into_iter()
                .map(|(key, value)| (key.into(), to_value(value)))
                .collect(),
        ),
    }
}
