//! ONNX through `prost`: a graph with the tensors as its initializers.

mod proto;

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufWriter, Write as _};
use std::path::{Component, Path};

use anyhow::{Context, Result, bail, ensure};
use prost::Message;
use prost::bytes::Bytes;

use super::mapped::{self, View};
use super::types::Types;
use super::{Library, Read, Unsupported, Write, calls, require};
use crate::model::{Dtype, Mode};
use crate::platform::memory::map_file;
use crate::protocol::Measurement;
use crate::worker::{Call, Goal, Source, Task, Timer, ValueType, Work};
use proto::{Graph, Initializer, Model, OperatorSet, Property};

const TYPES: Types<i32> = Types::plain(&[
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
])
.with_real(&[
    ("f8_e4m3fn", 17),
    ("f8_e4m3fnuz", 18),
    ("f8_e5m2", 19),
    ("f8_e5m2fnuz", 20),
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
    fn real_types(&self) -> Vec<&'static str> {
        TYPES.real_names()
    }

    fn call(&self, work: Work, _: &Task) -> Call {
        calls::onnx(work)
    }

    fn opened_files<'a>(&self, task: &'a Task) -> Vec<&'a Path> {
        match task.path.is_dir() {
            true => task
                .files()
                .filter(|file| file.extension() == Some("onnx".as_ref()))
                .collect(),
            false => vec![&task.path],
        }
    }

    fn prepare_write<'a>(&'a self, task: &'a Task) -> Result<Write<'a>> {
        let tensors = task.source(|t| require(!t.name.is_empty(), t, "ONNX requires a name"))?;
        let has_float8 = tensors
            .iter()
            .any(|it| matches!(it.dtype, ValueType::Real(_)));
        let initializer = tensors.into_iter().map(initializer);
        let mut graph = Graph {
            name: "weights".into(),
            initializer: initializer.collect::<Result<_>>()?,
        };
        // The margin is for the fields around the graph.
        let external = (graph.encoded_len() + 64 > MESSAGE_LIMIT).then(|| move_out(&mut graph));
        let model = Model {
            ir_version: if has_float8 { 9 } else { 8 },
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
        let [path] = self.opened_files(task)[..] else {
            bail!(Unsupported(
                "the library reads no model of several graphs".into()
            ));
        };
        Ok(Box::new(move |timer| read(task, path, timer)))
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

fn read(task: &Task, path: &Path, mut timer: Timer) -> Result<Measurement> {
    // Decoded tensors share the buffer of their file, so reading it is a whole full load.
    let is_full_load = matches!(task.goal, Goal::Owned) && task.names.is_none();
    let fetch = |path: &Path| match is_full_load {
        true => fs::read(path).map(Bytes::from),
        false => map_file(path).map(Bytes::from_owner),
    };
    let message = fetch(path)?;
    let graph = Model::decode(message.clone())?.graph;
    let mut tensors = graph.context("the model has no graph")?.initializer;
    if !is_full_load {
        timer.opened();
    }
    let mut side_files = HashMap::new();
    for tensor in &mut tensors {
        if tensor.data_location == proto::EXTERNAL {
            let location = tensor
                .property("location")
                .context("external data has no location")?;
            if !side_files.contains_key(location) {
                let is_below = Path::new(location)
                    .components()
                    .all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
                ensure!(
                    is_below,
                    "the external data {location:?} lies outside the model's folder"
                );
                side_files.insert(location.to_owned(), fetch(&path.with_file_name(location))?);
            }
            tensor.raw_data = Some(external_data(tensor, &side_files[location])?);
        } else if tensor.raw_data.is_none() {
            tensor.raw_data = Some(typed_data(tensor)?.into());
        }
    }
    let mut by_name = HashMap::new();
    if task.names.is_some() {
        by_name.extend(tensors.iter().map(|tensor| (tensor.name.as_str(), tensor)));
    }
    let views = task.gather(
        std::slice::from_ref(&tensors),
        |_, name| Some(view(by_name.get(name)?)),
        |tensors| tensors.iter().map(view),
    )?;
    match is_full_load {
        true => Ok(timer.finish(Mode::Owned, &views)),
        false => mapped::deliver(task, timer, views),
    }
}

fn external_data(tensor: &Initializer, file: &Bytes) -> Result<Bytes> {
    let number = |key| tensor.property(key).map(str::parse::<usize>).transpose();
    let values = tensor.dims.iter().product::<i64>() as u64;
    let length = match number("length")? {
        Some(length) => length,
        None => (values * TYPES.ours(&tensor.data_type)?.stored().size()) as usize,
    };
    let bytes = file
        .get(number("offset")?.unwrap_or(0)..)
        .and_then(|rest| rest.get(..length));
    let misplaced = || format!("tensor {:?} is not in its data file", tensor.name);
    Ok(file.slice_ref(bytes.with_context(misplaced)?))
}

/// The bytes of a tensor whose values are in the repeated field for their type.
fn typed_data(tensor: &Initializer) -> Result<Vec<u8>> {
    let width = TYPES.ours(&tensor.data_type)?.stored().size() as usize;
    let integers = tensor
        .int32_data
        .iter()
        .chain(&tensor.int64_data)
        .chain(&tensor.uint64_data);
    let mut bytes =
        Vec::from_iter(integers.flat_map(|value| value.to_le_bytes().into_iter().take(width)));
    bytes.extend(bytemuck::cast_slice::<_, u8>(&tensor.float_data));
    bytes.extend(bytemuck::cast_slice::<_, u8>(&tensor.double_data));
    Ok(bytes)
}

fn view(tensor: &Initializer) -> Result<View<'_>> {
    let dtype = TYPES.ours(&tensor.data_type).unwrap_or(ValueType::Other);
    let shape = tensor.dims.iter().map(|&extent| extent as u64);
    let bytes = tensor.raw_data.as_deref().unwrap_or_default();
    Ok(View::new(&tensor.name, dtype, shape, bytes))
}
