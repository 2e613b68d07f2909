//! Builds `.zt` files byte by byte, and data to put in them.

use std::io::Cursor;

use minicbor::Encoder;
use ztensor::{Reader, Value};

pub fn map<const N: usize>(entries: [(&str, Value); N]) -> Value {
    Value::Map(
        entries
            .into_iter()
            .map(|(key, value)| (key.into(), value))
            .collect(),
    )
}

pub fn list(numbers: &[u64]) -> Value {
    Value::Array(numbers.iter().map(|&number| number.into()).collect())
}

pub fn cbor(value: &Value) -> Vec<u8> {
    let mut out = Encoder::new(Vec::new());
    let children: Vec<&Value> = match value {
        Value::Map(pairs) => pairs.iter().flat_map(|(key, value)| [key, value]).collect(),
        Value::Array(items) => items.iter().collect(),
        _ => Vec::new(),
    };
    match value {
        Value::Map(pairs) => out.map(pairs.len() as u64),
        Value::Array(items) => out.array(items.len() as u64),
        Value::Text(text) => out.str(text),
        Value::Int(int) => out.u64(*int as u64),
        _ => out.null(),
    }
    .unwrap();
    out.into_writer()
        .into_iter()
        .chain(children.into_iter().flat_map(cbor))
        .collect()
}

/// A dense `u8` object over `len` stored bytes at offset 64. `extra` goes into its component.
pub fn object<const N: usize>(shape: &[u64], len: usize, extra: [(&str, Value); N]) -> Value {
    let mut fields = vec![
        ("dtype", "u8".into()),
        ("offset", 64.into()),
        ("length", (len as u64).into()),
    ];
    fields.retain(|(key, _)| extra.iter().all(|(other, _)| key != other));
    let data = Value::Map(
        fields
            .into_iter()
            .chain(extra)
            .map(|(key, value)| (key.into(), value))
            .collect(),
    );
    map([
        ("shape", list(shape)),
        ("format", "dense".into()),
        ("components", map([("data", data)])),
    ])
}

/// A 1.2 file with one blob, at offset 64.
pub fn file_with_manifest(blob: &[u8], manifest: &[u8]) -> Vec<u8> {
    let len = (manifest.len() as u64).to_le_bytes();
    [
        &b"ZTEN1000"[..],
        &[0; 56],
        blob,
        manifest,
        &len,
        b"ZTEN1000",
    ]
    .concat()
}

pub fn file(blob: &[u8], objects: Value) -> Vec<u8> {
    file_with_manifest(
        blob,
        &cbor(&map([("version", "1.2.0".into()), ("objects", objects)])),
    )
}

pub fn open(bytes: Vec<u8>) -> ztensor::Result<Reader<Cursor<Vec<u8>>>> {
    Reader::new(Cursor::new(bytes))
}

/// Incompressible bytes.
pub fn noise(len: usize, mut seed: u64) -> Vec<u8> {
    let mut bytes = vec![0; len];
    for chunk in bytes.chunks_mut(8) {
        seed = seed.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (seed ^ seed >> 31).wrapping_mul(0xD6E8_FEB8_6659_FD93);
        chunk.copy_from_slice(&(mixed ^ mixed >> 32).to_le_bytes()[..chunk.len()]);
    }
    bytes
}

/// Bell-shaped values, like trained weights.
pub fn weights(count: usize, seed: u64) -> Vec<f32> {
    let bell = |bytes: &[u8]| {
        bytes
            .chunks(2)
            .map(|pair| f32::from(i16::from_le_bytes([pair[0], pair[1]])))
            .sum::<f32>()
    };
    noise(8 * count, seed)
        .chunks(8)
        .map(|bytes| bell(bytes) * 5.3e-7)
        .collect()
}
