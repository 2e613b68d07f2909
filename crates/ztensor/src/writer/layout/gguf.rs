//! GGUF 3, little-endian.

use super::{Flat, Warnings, lacks_type, only_part};
use crate::fault::{Fault, Outcome};
use crate::formats::gguf::metadata::{self, push_string};
use crate::formats::gguf::{ALIGNMENT_KEY, DEFAULT_ALIGNMENT, MAGIC, SPLIT_COUNT_KEY, type_id};
use crate::limits::{Limit, Limits};
use crate::writer::{Checkpoint, NewTensor};
use crate::{FileFormat, Format, Value};

const VERSION: u32 = 3;
/// The file has room for more, and other readers take more, but ggml does not.
const GGML_MAX_NAME_LEN: usize = 63;
const GGML_MAX_RANK: usize = 4;

pub(in crate::writer) fn plan<'t, 'a>(
    model: &'t Checkpoint<'a>,
    limits: &Limits,
    warnings: &mut Warnings,
) -> Outcome<Flat<'t, 'a>> {
    let tensors = Vec::from_iter(&model.tensors);
    let keys = Keys::encode(model, limits, warnings);
    let mut header = MAGIC.to_vec();
    header.extend(VERSION.to_le_bytes());
    header.extend((tensors.len() as u64).to_le_bytes());
    header.extend(keys.count.to_le_bytes());
    header.extend(keys.encoded);
    let mut offset = 0u64;
    for tensor in &tensors {
        let type_id = type_of(tensor).map_err(|fault| fault.in_tensor(tensor.name()))?;
        let shape = &tensor.header.shape;
        push_string(&mut header, tensor.name().as_bytes());
        header.extend((shape.len() as u32).to_le_bytes());
        header.extend(shape.iter().rev().flat_map(|len| len.to_le_bytes()));
        header.extend(type_id.to_le_bytes());
        header.extend(offset.to_le_bytes());
        offset = offset.saturating_add(tensor.byte_len().next_multiple_of(keys.alignment));
    }
    limits.check(Limit::HeaderBytes, header.len() as u64)?;
    let beyond_ggml = tensors.iter().filter(|tensor| {
        tensor.name().len() > GGML_MAX_NAME_LEN || tensor.header.shape.len() > GGML_MAX_RANK
    });
    warnings.about(
        "llama.cpp refuses names of over 63 bytes and tensors of over 4 dimensions",
        beyond_ggml.map(|tensor| tensor.name()),
    );
    Ok(Flat {
        header,
        tensors,
        alignment: keys.alignment,
    })
}

fn type_of(tensor: &NewTensor) -> Outcome<u32> {
    let element = only_part(tensor, FileFormat::Gguf)?.element;
    let Format::Ggml(blocks) = tensor.header.format else {
        let id = type_id(element.dtype()).filter(|_| element.logical().is_none());
        return id.ok_or_else(|| lacks_type(FileFormat::Gguf, element.as_str()));
    };
    if tensor.header.attributes.get("byte_order") == Some(&"big".into()) {
        return Err(Fault::unsupported(
            "its blocks are big-endian, and GGUF is written little-endian; .zt can hold them",
        ));
    }
    let row_len = tensor.header.shape.last().copied().unwrap_or(1);
    if blocks.byte_len(row_len).is_none() {
        return Err(Fault::unsupported(format_args!(
            "gguf needs rows of whole blocks, which {row_len} values of {} do not fill",
            blocks.as_str()
        )));
    }
    Ok(blocks.id())
}

/// The key-value section.
struct Keys {
    count: u64,
    encoded: Vec<u8>,
    alignment: u64,
}

impl Keys {
    /// Keys that came from a GGUF file keep their order and types. The others follow.
    fn encode(model: &Checkpoint, limits: &Limits, warnings: &mut Warnings) -> Self {
        let mut keys = Self {
            count: 0,
            encoded: Vec::new(),
            alignment: DEFAULT_ALIGNMENT,
        };
        let mut left = std::collections::BTreeMap::from_iter(&model.attributes);
        let typed = Vec::from_iter(
            model
                .gguf_types
                .iter()
                .filter_map(|(key, types)| left.remove(key).map(|value| (key, value, &types[..]))),
        );
        let untyped = left.into_iter().map(|(key, value)| (key, value, &[][..]));
        let mut dropped = Vec::new();
        for (key, value, types) in typed.into_iter().chain(untyped) {
            let encoded = metadata::encode(&model.attributes, key, types, limits);
            let Some(encoded) = encoded.filter(|_| describes_the_file(key, value, types)) else {
                dropped.push(key.as_str());
                continue;
            };
            push_string(&mut keys.encoded, key.as_bytes());
            keys.encoded.extend(encoded);
            keys.count += 1;
            if key == ALIGNMENT_KEY {
                keys.alignment = value.as_u64().unwrap_or(DEFAULT_ALIGNMENT);
            }
        }
        warnings.about(
            "gguf cannot hold the values of these metadata keys, so they are dropped",
            dropped,
        );
        keys
    }
}

/// Two keys tell readers how to find the data, so they cannot take just any value.
fn describes_the_file(key: &str, value: &Value, types: &[u8]) -> bool {
    match key {
        ALIGNMENT_KEY => {
            let bytes = value.as_u64().and_then(|bytes| u32::try_from(bytes).ok());
            // Older files have other multiples of 8, and keep them.
            bytes.is_some_and(|bytes| bytes.is_power_of_two() || bytes > 0 && !types.is_empty())
        }
        SPLIT_COUNT_KEY => value.as_u64().is_none_or(|count| count <= 1),
        _ => true,
    }
}
