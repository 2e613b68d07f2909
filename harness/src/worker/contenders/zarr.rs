//! Zarr 3 through `zarrs`: a group with an array for each tensor, in chunks of whole rows.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result};
use zarrs::array::codec::ZstdCodec;
use zarrs::array::{ArrayBuilder, ArrayBytes, ArraySubset, DataType, FillValue, data_type};
use zarrs::filesystem::FilesystemStore;
use zarrs::group::{Group, GroupBuilder};
use zarrs::node::{NodeMetadata, NodeName};

use super::slices::missing;
use super::types::Types;
use super::{Library, Read, Write, hierarchy};
use crate::model::{Dtype, Mode};
use crate::protocol::{Contender, Measurement};
use crate::worker::{Goal, Sink, Source, Task, Tensor, Timer};

type Array = zarrs::array::Array<FilesystemStore>;

fn type_pairs() -> [(Dtype, DataType); 13] {
    [
        (Dtype::F32, data_type::float32()),
        (Dtype::F16, data_type::float16()),
        (Dtype::Bf16, data_type::bfloat16()),
        (Dtype::F64, data_type::float64()),
        (Dtype::I8, data_type::int8()),
        (Dtype::I16, data_type::int16()),
        (Dtype::I32, data_type::int32()),
        (Dtype::I64, data_type::int64()),
        (Dtype::U8, data_type::uint8()),
        (Dtype::U16, data_type::uint16()),
        (Dtype::U32, data_type::uint32()),
        (Dtype::U64, data_type::uint64()),
        (Dtype::Bool, data_type::bool()),
    ]
}

pub(super) struct Zarr {
    pub zstd_level: Option<i32>,
}

impl Library for Zarr {
    fn describe(&self, contender: &mut Contender) {
        contender.chunked = true;
    }

    fn prepare_write<'a>(&'a self, task: &'a Task) -> Result<Write<'a>> {
        let (manifest, pairs) = (task.manifest()?, type_pairs());
        let is_valid =
            |part: &str| NodeName::validate(part) && part != "zarr.json" && part.len() <= 255;
        let mut groups = hierarchy::groups(&manifest.tensors, is_valid)?;
        groups.insert(String::new());
        let tensors = manifest.load()?;
        Ok(Box::new(move || {
            let store = Arc::new(FilesystemStore::new(&task.path)?);
            for group in &groups {
                let group = GroupBuilder::new().build(store.clone(), &format!("/{group}"))?;
                group.store_metadata()?;
            }
            for tensor in &tensors {
                let chunk = chunk_shape(tensor, task.chunk_bytes);
                let dtype = Types(&pairs).theirs(tensor.dtype)?;
                let zero = FillValue::new(vec![0; tensor.dtype.size() as usize]);
                let mut builder = ArrayBuilder::new(tensor.shape.to_vec(), chunk, dtype, zero);
                if let Some(level) = self.zstd_level {
                    builder.bytes_to_bytes_codecs(vec![Arc::new(ZstdCodec::new(level, false))]);
                }
                let array = builder.build(store.clone(), &format!("/{}", tensor.name))?;
                array.store_metadata()?;
                if !tensor.bytes().is_empty() {
                    let bytes = ArrayBytes::new_flen(tensor.bytes());
                    array.store_array_subset(&array.subset_all(), bytes)?;
                }
            }
            Ok(Some("the library syncs each file that it writes".into()))
        }))
    }

    fn prepare_read<'a>(&'a self, task: &'a Task) -> Result<Read<'a>> {
        let pairs = type_pairs();
        Ok(Box::new(move |timer| read(task, &Types(&pairs), timer)))
    }
}

/// Zarr pads the last chunk to full size, so the rows are spread evenly over the chunks.
fn chunk_shape(tensor: &Source, chunk_bytes: u64) -> Vec<u64> {
    let mut shape: Vec<u64> = tensor.shape.iter().map(|&extent| extent.max(1)).collect();
    if let Some((rows, rest)) = shape.split_first_mut() {
        let row_bytes = rest.iter().product::<u64>() * tensor.dtype.size();
        let chunks = rows.div_ceil((chunk_bytes / row_bytes).max(1));
        *rows = rows.div_ceil(chunks);
    }
    shape
}

fn read(task: &Task, types: &Types<DataType>, mut timer: Timer) -> Result<Measurement> {
    let arrays = open(task)?;
    timer.opened();
    let name = |array| Array::path(array).as_str().trim_start_matches('/');
    if let Goal::Blocks(loader) = &task.goal {
        let by_name: HashMap<_, _> = arrays.iter().map(|array| (name(array), array)).collect();
        return loader.run(timer, || {
            Ok(|name: &str, rows: Range<u64>, sink: &mut Sink| {
                let array = by_name.get(name).with_context(|| missing(name))?;
                let mut ranges: Vec<_> = array.shape().iter().map(|&extent| 0..extent).collect();
                ranges[0] = rows;
                let bytes = retrieve(array, &ArraySubset::new_with_ranges(&ranges))?;
                sink.put(types.ours(array.data_type())?, &bytes)
            })
        });
    }
    let mut tensors = Vec::with_capacity(arrays.len());
    for array in &arrays {
        let (dtype, shape) = (
            types.ours(array.data_type())?,
            array.shape().iter().copied(),
        );
        let bytes = retrieve(array, &array.subset_all())?;
        tensors.push(Tensor::new(name(array), dtype, shape, bytes));
    }
    Ok(timer.finish(Mode::Owned, &tensors))
}

fn open(task: &Task) -> Result<Vec<Array>> {
    let store = Arc::new(FilesystemStore::new(&task.path)?);
    if let Some(names) = &task.names {
        let open = |name| Ok(Array::open(store.clone(), &format!("/{name}"))?);
        return names.iter().map(open).collect();
    }
    let mut arrays = Vec::new();
    for (path, node) in Group::open(store.clone(), "/")?.traverse()? {
        if let NodeMetadata::Array(metadata) = node {
            arrays.push(Array::new_with_metadata(
                store.clone(),
                path.as_str(),
                metadata,
            )?);
        }
    }
    Ok(arrays)
}

fn retrieve(array: &Array, subset: &ArraySubset) -> Result<Vec<u8>> {
    let bytes: ArrayBytes = array.retrieve_array_subset(subset)?;
    Ok(bytes.into_fixed()?.into_owned())
}
