//! safetensors, as one file or as shards with an index.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::Write;

use serde_json::{Map, Value as Json, json};

use super::{Flat, Layout, Shards, Warnings, lacks_type, only_part};
use crate::fault::{Fault, Outcome};
use crate::formats::safetensors::{HEADER_START, METADATA_KEY, type_name};
use crate::limits::{Limit, Limits};
use crate::platform::BLOCK;
use crate::writer::{Checkpoint, NewTensor};
use crate::{FileFormat, Value};

/// The format's own library refuses a longer header.
const MAX_HEADER_LEN: u64 = 100_000_000;
/// From this much data on, it starts on a block boundary, as direct reads and mappings prefer.
const LARGE_DATA: u64 = 1 << 20;
const TOTAL_SIZE_KEY: &str = "total_size";

pub(in crate::writer) fn single<'t, 'a>(
    model: &'t Checkpoint<'a>,
    limits: &Limits,
    warnings: &mut Warnings,
) -> Outcome<Flat<'t, 'a>> {
    let start = header_start(model, warnings, |_, _| false);
    file(&start, model.tensors.iter().collect(), limits)
}

/// Files of at most `max_len` bytes, and their index.
pub(in crate::writer) fn sharded<'t, 'a>(
    model: &'t Checkpoint<'a>,
    max_len: u64,
    limits: &Limits,
    warnings: &mut Warnings,
) -> Outcome<Shards<'t>> {
    let mut metadata = Map::new();
    let start = header_start(model, warnings, |key, value| {
        let json = index_value(value).filter(|_| key != TOTAL_SIZE_KEY);
        json.map(|json| metadata.insert(key.to_owned(), json))
            .is_some()
    });
    metadata.insert(TOTAL_SIZE_KEY.to_owned(), model.byte_len().into());

    let (mut groups, mut oversized) = (Vec::<Vec<_>>::new(), Vec::new());
    let (mut header_len, mut data_len, mut entry) = (0, 0u64, Vec::new());
    let fits = |header_len: usize, data_len: u64| {
        data_start(header_len, data_len).saturating_add(data_len) <= max_len
    };
    for tensor in &model.tensors {
        // No offset in a file that fits has more digits than these.
        entry.clear();
        write_entry(&mut entry, tensor, [max_len; 2])?;
        header_len += entry.len();
        data_len = data_len.saturating_add(tensor.byte_len());
        match groups.last_mut() {
            Some(group) if fits(header_len, data_len) => group.push(tensor),
            _ => {
                groups.push(vec![tensor]);
                (header_len, data_len) = (start.len() + entry.len(), tensor.byte_len());
                oversized.extend((!fits(header_len, data_len)).then(|| tensor.name()));
            }
        }
    }
    warnings.about(
        "a tensor cannot be split, so these make shards over the size limit",
        oversized,
    );
    let files = groups
        .iter()
        .map(|group| Ok(Box::new(file(&start, group.clone(), limits)?) as Box<dyn Layout>))
        .collect::<Outcome<_>>()?;
    let index = Box::new(move |names: &[String]| {
        let weight_map: BTreeMap<_, _> = groups
            .iter()
            .zip(names)
            .flat_map(|(group, file)| group.iter().map(move |tensor| (tensor.name(), file)))
            .collect();
        let index = json!({"metadata": metadata, "weight_map": weight_map});
        format!("{index:#}\n")
    });
    Ok(Shards { files, index })
}

/// The header as far as its first tensor. `keep_elsewhere` is offered the values that are not text.
fn header_start(
    model: &Checkpoint,
    warnings: &mut Warnings,
    mut keep_elsewhere: impl FnMut(&str, &Value) -> bool,
) -> Vec<u8> {
    let (mut texts, mut dropped) = (Map::new(), Vec::new());
    for (key, value) in &model.attributes {
        match value.as_str() {
            Some(text) => drop(texts.insert(key.clone(), text.into())),
            None if keep_elsewhere(key, value) => {}
            None => dropped.push(key.as_str()),
        }
    }
    if model.is_from_torch {
        // transformers and accelerate read which framework's layout the weights have from this key.
        texts.entry("format").or_insert("pt".into());
    }
    warnings.about(
        "safetensors holds only text as metadata, so these keys are dropped",
        dropped,
    );
    if texts.is_empty() && !model.declares_attributes {
        return b"{".to_vec();
    }
    format!("{{\"{METADATA_KEY}\":{},", Json::Object(texts)).into_bytes()
}

/// Numbers and flags go into the index, where Hugging Face keeps `total_parameters`.
fn index_value(value: &Value) -> Option<Json> {
    match *value {
        Value::Bool(flag) => Some(flag.into()),
        Value::Int(int) => serde_json::Number::from_i128(int).map(Json::Number),
        Value::Float(float) => serde_json::Number::from_f64(float).map(Json::Number),
        _ => None,
    }
}

fn file<'t, 'a>(
    start: &[u8],
    mut tensors: Vec<&'t NewTensor<'a>>,
    limits: &Limits,
) -> Outcome<Flat<'t, 'a>> {
    align(&mut tensors);
    let mut header = [&[0; HEADER_START as usize], start].concat();
    let mut end = 0u64;
    for tensor in &tensors {
        let offset = end;
        end = end.saturating_add(tensor.byte_len());
        write_entry(&mut header, tensor, [offset, end])?;
    }
    header.pop_if(|last| *last == b',');
    header.push(b'}');
    let data_start = data_start(header.len() - HEADER_START as usize, end);
    let len = data_start - HEADER_START;
    limits.check(Limit::HeaderBytes, len)?;
    if len > MAX_HEADER_LEN {
        return Err(Fault::unsupported(format_args!(
            "the header would take {len} bytes, and safetensors allows {MAX_HEADER_LEN}; write shards or .zt"
        )));
    }
    header.resize(data_start as usize, b' ');
    header[..HEADER_START as usize].copy_from_slice(&len.to_le_bytes());
    Ok(Flat {
        header,
        tensors,
        alignment: 1,
    })
}

fn data_start(json_len: usize, data_len: u64) -> u64 {
    let alignment = if data_len >= LARGE_DATA { BLOCK } else { 8 };
    (HEADER_START + json_len as u64).next_multiple_of(alignment as u64)
}

/// The format allows no gaps, so only the order can align each tensor for its type. The caller's
/// order stands if it does.
fn align(tensors: &mut [&NewTensor]) {
    let width = |tensor: &NewTensor| tensor.header.parts[0].element.bits().div_ceil(8).min(8);
    let end = tensors.iter().try_fold(0u64, |offset, tensor| {
        let aligned = offset.is_multiple_of(width(tensor));
        aligned.then(|| offset.wrapping_add(tensor.byte_len()))
    });
    if end.is_none() {
        tensors.sort_by_key(|tensor| Reverse(width(tensor)));
    }
}

/// Ends with a comma.
fn write_entry(out: &mut Vec<u8>, tensor: &NewTensor, [start, end]: [u64; 2]) -> Outcome<()> {
    let dtype = dtype_of(tensor).map_err(|fault| fault.in_tensor(tensor.name()))?;
    let mut write = || -> std::io::Result<()> {
        serde_json::to_writer(&mut *out, tensor.name())?;
        write!(out, r#":{{"dtype":"{dtype}","shape":"#)?;
        serde_json::to_writer(&mut *out, tensor.header.shape.as_slice())?;
        write!(out, r#","data_offsets":[{start},{end}]}},"#)
    };
    Ok(write()?)
}

fn dtype_of(tensor: &NewTensor) -> Outcome<&'static str> {
    let element = only_part(tensor, FileFormat::SafeTensors)?.element;
    if tensor.name() == METADATA_KEY {
        return Err(Fault::unsupported(
            "safetensors keeps this name for its metadata",
        ));
    }
    let name =
        type_name(element).ok_or_else(|| lacks_type(FileFormat::SafeTensors, element.as_str()))?;
    let count = crate::model::element_count(&tensor.header.shape)?;
    if !count.wrapping_mul(element.bits()).is_multiple_of(8) {
        return Err(Fault::unsupported(format_args!(
            "safetensors needs whole bytes, which {count} values of {element} do not fill"
        )));
    }
    Ok(name)
}
