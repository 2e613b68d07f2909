//! The key-value section.

use super::cursor::Cursor;
use crate::fault::{Fault, Outcome};
use crate::formats::name::{text_value, to_name};
use crate::limits::{Limit, Limits};
use crate::model::GgufTypes;
use crate::{Attributes, Value};

const U8: u8 = 0;
const I8: u8 = 1;
const U16: u8 = 2;
const I16: u8 = 3;
const U32: u8 = 4;
const I32: u8 = 5;
const F32: u8 = 6;
const BOOL: u8 = 7;
const STRING: u8 = 8;
const ARRAY: u8 = 9;
const U64: u8 = 10;
const I64: u8 = 11;
const F64: u8 = 12;

/// llama.cpp reads the keys under these and under the architecture's name, and refuses an `f64`.
const NAMESPACES: [&str; 4] = ["general", "tokenizer", "adapter", "clip"];
/// How the keys end that it wants as floats, and that other programs may hold as integers.
const FLOAT_KEYS: [&str; 7] = [
    "_epsilon",
    "_softcapping",
    ".rope.freq_base",
    ".rope.scaling.factor",
    ".logit_scale",
    ".lora.alpha",
    ".ggml.scores",
];

pub(super) fn read(cursor: &mut Cursor, count: u64) -> Outcome<(Attributes, GgufTypes)> {
    let (mut metadata, mut types) = (Attributes::new(), GgufTypes::new());
    let mut values = Values {
        cursor,
        array_memory: 0,
        types: Vec::new(),
    };
    for _ in 0..count {
        let key = to_name(values.cursor.string()?);
        let value = values
            .kind()
            .and_then(|kind| values.read(kind, 0))
            .map_err(|fault| fault.within(format_args!("key {key:?}")))?;
        let kinds = std::mem::take(&mut values.types);
        metadata.entry(key).or_insert_with_key(|key| {
            types.push((key.clone(), kinds));
            value
        });
    }
    Ok((metadata, types))
}

struct Values<'c, 'a> {
    cursor: &'c mut Cursor<'a>,
    /// An item of one byte takes many in memory, so this counts against the header limit too.
    array_memory: u64,
    /// The types that the current key has named so far.
    types: Vec<u8>,
}

impl Values<'_, '_> {
    fn kind(&mut self) -> Outcome<u32> {
        let kind = self.cursor.u32()?;
        self.types.push(u8::try_from(kind).unwrap_or(u8::MAX));
        Ok(kind)
    }

    fn read(&mut self, kind: u32, depth: u64) -> Outcome<Value> {
        let cursor = &mut *self.cursor;
        Ok(match u8::try_from(kind) {
            Ok(U8) => u8::from_le_bytes(cursor.number()?).into(),
            Ok(I8) => i8::from_le_bytes(cursor.number()?).into(),
            Ok(U16) => u16::from_le_bytes(cursor.number()?).into(),
            Ok(I16) => i16::from_le_bytes(cursor.number()?).into(),
            Ok(U32) => cursor.u32()?.into(),
            Ok(I32) => i32::from_le_bytes(cursor.number()?).into(),
            Ok(F32) => f32::from_le_bytes(cursor.number()?).into(),
            Ok(BOOL) => (cursor.number()? != [0]).into(),
            Ok(STRING) => text_value(cursor.string()?),
            Ok(ARRAY) => self.array(depth + 1)?,
            Ok(U64) => cursor.u64()?.into(),
            Ok(I64) => i64::from_le_bytes(cursor.number()?).into(),
            Ok(F64) => f64::from_le_bytes(cursor.number()?).into(),
            _ => {
                return Err(Fault::malformed(format_args!(
                    "{kind} is not a type of GGUF metadata"
                )));
            }
        })
    }

    fn array(&mut self, depth: u64) -> Outcome<Value> {
        self.cursor.limits.check(Limit::Nesting, depth)?;
        let (kind, count) = (self.kind()?, self.cursor.u64()?);
        self.cursor.require(count)?;
        let memory = count.saturating_mul(size_of::<Value>() as u64);
        self.array_memory = self.array_memory.saturating_add(memory);
        self.cursor
            .limits
            .check(Limit::HeaderBytes, self.array_memory)?;
        (0..count)
            .map(|_| self.read(kind, depth))
            .collect::<Outcome<_>>()
            .map(Value::Array)
    }
}

/// A key's value with its type before it, or `None` if GGUF has no type for it.
///
/// It has the `types` that it was read with, as long as they hold it.
pub(crate) fn encode(
    all: &Attributes,
    key: &str,
    types: &[u8],
    limits: &Limits,
) -> Option<Vec<u8>> {
    let value = all.get(key)?;
    let attempt = |value: &Value, types: Option<&[u8]>| {
        let mut encoder = Encoder {
            out: Vec::new(),
            types: types.map(<[u8]>::iter),
            max_depth: limits.nesting,
        };
        encoder.typed(std::slice::from_ref(value), 0)?;
        Some(encoder.out)
    };
    let is_float = FLOAT_KEYS.iter().any(|end| key.ends_with(end));
    let architecture = all.get("general.architecture").and_then(Value::as_str);
    let is_standard = (key.split_once('.'))
        .is_some_and(|(space, _)| NAMESPACES.contains(&space) || Some(space) == architecture);
    attempt(value, Some(types)).or_else(|| match is_float || is_standard {
        true => attempt(&rounded(value, is_float), None),
        false => attempt(value, None),
    })
}

/// With the floats, and perhaps the integers, as near as `f32` comes to them.
fn rounded(value: &Value, integers_too: bool) -> Value {
    match *value {
        Value::Float(float) if (float as f32).is_normal() => (float as f32).into(),
        Value::Int(int) if integers_too => (int as f32).into(),
        Value::Array(ref items) => {
            Value::Array(items.iter().map(|it| rounded(it, integers_too)).collect())
        }
        _ => value.clone(),
    }
}

pub(crate) fn push_string(out: &mut Vec<u8>, text: &[u8]) {
    out.extend((text.len() as u64).to_le_bytes());
    out.extend(text);
}

struct Encoder<'t> {
    out: Vec<u8>,
    /// `None` if the types are to be chosen.
    types: Option<std::slice::Iter<'t, u8>>,
    max_depth: u64,
}

impl Encoder<'_> {
    /// Writes one type and the values of that type: a key's own at depth 0, and else an array's.
    fn typed(&mut self, values: &[Value], depth: u64) -> Option<()> {
        let kind = match &mut self.types {
            Some(types) => *types.next()?,
            None => usual_type(values, depth > 0)?,
        };
        self.out.extend(u32::from(kind).to_le_bytes());
        if depth > 0 {
            self.out.extend((values.len() as u64).to_le_bytes());
        }
        values.iter().try_for_each(|value| match value {
            Value::Array(items) if kind == ARRAY && depth < self.max_depth => {
                self.typed(items, depth + 1)
            }
            _ => push_scalar(&mut self.out, kind, value),
        })
    }
}

/// The first type that holds all the values exactly. llama.cpp expects `u32` of a count, `i32` of
/// a list of numbers, and `f32`, so those come first.
fn usual_type(values: &[Value], in_array: bool) -> Option<u8> {
    if let Some(Value::Array(_)) = values.first() {
        return Some(ARRAY);
    }
    let [first, second] = if in_array { [I32, U32] } else { [U32, I32] };
    let mut scratch = Vec::new();
    [first, second, I64, U64, F32, F64, BOOL, STRING]
        .into_iter()
        .find(|&kind| {
            values.iter().all(|value| {
                scratch.clear();
                push_scalar(&mut scratch, kind, value).is_some()
            })
        })
}

/// `None` unless the type holds the value exactly.
fn push_scalar(out: &mut Vec<u8>, kind: u8, value: &Value) -> Option<()> {
    match (kind, value) {
        (U8, &Value::Int(int)) => out.extend(u8::try_from(int).ok()?.to_le_bytes()),
        (I8, &Value::Int(int)) => out.extend(i8::try_from(int).ok()?.to_le_bytes()),
        (U16, &Value::Int(int)) => out.extend(u16::try_from(int).ok()?.to_le_bytes()),
        (I16, &Value::Int(int)) => out.extend(i16::try_from(int).ok()?.to_le_bytes()),
        (U32, &Value::Int(int)) => out.extend(u32::try_from(int).ok()?.to_le_bytes()),
        (I32, &Value::Int(int)) => out.extend(i32::try_from(int).ok()?.to_le_bytes()),
        (U64, &Value::Int(int)) => out.extend(u64::try_from(int).ok()?.to_le_bytes()),
        (I64, &Value::Int(int)) => out.extend(i64::try_from(int).ok()?.to_le_bytes()),
        (F32, &Value::Float(float)) if float.is_nan() || f64::from(float as f32) == float => {
            out.extend((float as f32).to_le_bytes());
        }
        (F64, Value::Float(float)) => out.extend(float.to_le_bytes()),
        (BOOL, &Value::Bool(flag)) => out.push(flag.into()),
        (STRING, Value::Text(text)) => push_string(out, text.as_bytes()),
        // A string that is not UTF-8 is read as bytes. Other bytes would come back as text.
        (STRING, Value::Bytes(bytes)) if str::from_utf8(bytes).is_err() => push_string(out, bytes),
        _ => return None,
    }
    Some(())
}
