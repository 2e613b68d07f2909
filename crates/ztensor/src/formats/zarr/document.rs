//! One JSON document, as Python writes it: with `NaN` and `Infinity`, which JSON lacks.

use serde_json::Value as Json;

use crate::fault::{Fault, Outcome};
use crate::formats::diagnose;
use crate::framing::json::{read_json, without_mark};
use crate::limits::{Limit, Limits};
use crate::source::Input;

/// About the memory that one parsed value takes.
const VALUE_COST: u64 = 64;

pub(super) fn read(input: &Input, limits: &Limits) -> Outcome<Json> {
    let bytes = read_json(input, limits)?;
    let text = without_mark(&bytes);
    match serde_json::from_slice(&to_strict(text, limits)?) {
        Ok(json @ Json::Object(_)) => Ok(json),
        Ok(_) => Err(Fault::malformed("this Zarr metadata is not a JSON object")),
        Err(error) => Err(match diagnose::known_impostor(text) {
            Some(impostor) => Fault::malformed(impostor),
            None if error.is_eof() => Fault::truncated("the end of its JSON"),
            None => Fault::malformed(format_args!("this Zarr metadata is not JSON: {error}")),
        }),
    }
}

/// Puts Python's words for numbers in quotes, and checks the limits before any value is built.
fn to_strict(mut text: &[u8], limits: &Limits) -> Outcome<Vec<u8>> {
    let mut strict = Vec::with_capacity(text.len());
    let (mut in_string, mut depth, mut memory) = (false, 0u64, 0);
    while let Some(&byte) = text.first() {
        let words: [&[u8]; 3] = [b"NaN", b"Infinity", b"-Infinity"];
        let mut len = 1;
        match (in_string, byte) {
            (_, b'"') => in_string = !in_string,
            (true, b'\\') => len = text.len().min(2),
            (false, b'[' | b'{' | b',' | b':') => {
                depth += u64::from(matches!(byte, b'[' | b'{'));
                memory += VALUE_COST;
                limits.check(Limit::Nesting, depth)?;
                limits.check(Limit::HeaderBytes, memory)?;
            }
            (false, b']' | b'}') => depth = depth.saturating_sub(1),
            (false, b'N' | b'I' | b'-') => {
                if let Some(word) = words.into_iter().find(|word| text.starts_with(word)) {
                    strict.extend([b"\"", word, b"\""].concat());
                    text = &text[word.len()..];
                    continue;
                }
            }
            _ => {}
        }
        strict.extend_from_slice(&text[..len]);
        text = &text[len..];
    }
    Ok(strict)
}
