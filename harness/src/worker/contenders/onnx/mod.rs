//! ONNX through `prost`: a graph with the tensors as its initializers.

mod proto;

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufWriter, Write as _};
use std::path::Path;

use anyhow::{Context, Result};
use prost::Message;
use prost::bytes::Bytes;

use super::slices::{self, View, missing};
use super::types::Types;
use super::{Library, Read, Write, require};
use crate::model::{Dtype, Mode};
use crate::platform::memory::map_file;
use crate::protocol::Measurement;
use crate::worker::{Goal, Source, Task, Timer};
use proto::{Graph, Initializer, Model, OperatorSet, Property};

const TYPES: Types<i32> = Types(&[
    (Dtype::F32, 1),
    (Dtype::U8, 2),
    (Dtype::I8, 3),
    (Dtype::U16, 4),
    (Dtype::I16, 5),
    (Dtype::I32, 6),
    (Dtype::I64, 7),
    (Dtype::Bool, 9),
    (Dtype::F16, 10),
    (Dtype::F64, 11),
    (Dtype::U32, 12),
    (Dtype::U64, 13),
    (Dtype::Bf16, 16),
]);
const DATA_FILE: &str = "weights.onnx_data";
const DATA_ALIGNMENT: usize = 64;

/// The most that a protobuf message may hold. Tests reach external data with less.
const MESSAGE_LIMIT: usize = if cfg!(test) {
    60_000
} else {
    i32::MAX as usize
};

pub(super) struct Onnx;

impl Library for Onnx {
    fn prepare_write<'a>(&'a self, task: &'a Task) -> Result<Write<'a>> {
        let tensors = task.source(|t| require(!t.name.is_empty(), t, "ONNX requires a name"))?;
        let initializer = tensors.into_iter().map(initializer);
        let mut graph = Graph {
            name: "weights".into(),
            initializer: initializer.collect::<Result<_>>()?,
        };
        // The margin is for the fields around the graph.
        let external = (graph.encoded_len() + 64 > MESSAGE_LIMIT).then(|| move_out(&mut graph));
        let model = Model {
            ir_version: 8,
            graph: Some(graph),
            opset_import: vec![OperatorSet { version: 17 }],
        };
        // Kept here so that it is freed after the timer.
        let mut message = Vec::new();
        Ok(Box::new(move || {
            if let Some(blobs) = &external {
                write_external(blobs, &task.path.with_file_name(DATA_FILE))?;
            }
            message.reserve_exact(model.encoded_len());
            model.encode(&mut message)?;
            fs::write(&task.path, &message)?;
            Ok(external.as_ref().map(|_| "with external data".into()))
        }))
    }

    fn prepare_read<'a>(&'a self, task: &'a Task) -> Result<Read<'a>> {
        Ok(Box::new(move |timer| read(task, timer)))
    }
}

fn initializer(tensor: Source) -> Result<Initializer> {
    Ok(Initializer {
        dims: tensor.shape.iter().map(|&extent| extent as i64).collect(),
        data_type: TYPES.theirs(tensor.dtype)?,
        name: tensor.name.into_owned(),
        raw_data: Some(Bytes::from_owner(tensor.data)),
        ..Initializer::default()
    })
}

/// Points every initializer into the data file, and gives the bytes that go there.
fn move_out(graph: &mut Graph) -> Vec<Bytes> {
    let mut offset = 0;
    let move_one = |tensor: &mut Initializer| {
        let blob = tensor.raw_data.take().unwrap_or_default();
        let place = [
            ("location", DATA_FILE.to_owned()),
            ("offset", offset.to_string()),
            ("length", blob.len().to_string()),
        ];
        let place = place.map(|(key, value)| Property {
            key: key.into(),
            value,
        });
        tensor.external_data = place.into();
        tensor.data_location = proto::EXTERNAL;
        offset += blob.len().next_multiple_of(DATA_ALIGNMENT);
        blob
    };
    graph.initializer.iter_mut().map(move_one).collect()
}

fn write_external(blobs: &[Bytes], path: &Path) -> Result<()> {
    let mut file = BufWriter::with_capacity(1 << 20, File::create(path)?);
    for blob in blobs {
        file.write_all(blob)?;
        let padding = blob.len().next_multiple_of(DATA_ALIGNMENT) - blob.len();
        file.write_all(&[0; DATA_ALIGNMENT][..padding])?;
    }
    Ok(file.flush()?)
}

fn read(task: &Task, mut timer: Timer) -> Result<Measurement> {
    // Decoded tensors share the buffer of their file, so reading it is a whole full load.
    let is_full_load = matches!(task.goal, Goal::Owned) && task.names.is_none();
    let fetch = |path: &Path| match is_full_load {
        true => fs::read(path).map(Bytes::from),
        false => map_file(path).map(Bytes::from_owner),
    };
    let message = fetch(&task.path)?;
    let graph = Model::decode(message.clone())?.graph;
    let tensors = graph.context("the model has no graph")?.initializer;
    if !is_full_load {
        timer.opened();
    }
    let external = match tensors.iter().any(|t| t.data_location == proto::EXTERNAL) {
        true => fetch(&task.path.with_file_name(DATA_FILE))?,
        false => Bytes::new(),
    };
    let mut by_name = HashMap::new();
    if task.names.is_some() {
        by_name.extend(tensors.iter().map(|tensor| (tensor.name.as_str(), tensor)));
    }
    let views = task.gather(
        |name| view(by_name.get(name).with_context(|| missing(name))?, &external),
        || tensors.iter().map(|tensor| view(tensor, &external)),
    )?;
    match is_full_load {
        true => Ok(timer.finish(Mode::Owned, &views)),
        false => slices::deliver(task, timer, views),
    }
}

fn view<'a>(tensor: &'a Initializer, external: &'a [u8]) -> Result<View<'a>> {
    let misplaced = || format!("tensor {:?} is not in {DATA_FILE}", tensor.name);
    let number = |key: &str| {
        let property = tensor.external_data.iter().find(|entry| entry.key == key);
        property?.value.parse::<usize>().ok()
    };
    let outside = || external.get(number("offset")?..)?.get(..number("length")?);
    let bytes = tensor.raw_data.as_deref().or_else(outside);
    let dtype = TYPES.ours(&tensor.data_type)?;
    let shape = tensor.dims.iter().map(|&extent| extent as u64);
    Ok(View::new(
        &tensor.name,
        dtype,
        shape,
        bytes.with_context(misplaced)?,
    ))
}
