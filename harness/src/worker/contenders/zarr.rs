//! Zarr 3 through `zarrs`: a group with an array for each tensor, in chunks of whole rows.

use std::collections::HashMap;
use std::error::Error;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use zarrs::array::codec::ZstdCodec;
use zarrs::array::{ArrayBuilder, ArrayBytes, ArraySubset, DataType, FillValue, data_type};
use zarrs::filesystem::{FilesystemStore, FilesystemStoreOptions};
use zarrs::group::{Group, GroupBuilder};
use zarrs::node::{NodeMetadata, NodeName};

use super::mapped::missing;
use super::types::Types;
use super::{Library, Read, Write, calls, hierarchy, strategy};
use crate::model::Scenario::{Blocks, Fastest, FullLoad, Selective, TensorParallel};
use crate::model::{Cache, Dtype, Mode};
use crate::protocol::{Contender, Measurement, Strategy};
use crate::worker::{Call, Goal, Sink, Source, Task, Tensor, Timer, Work, sliced_shape};

/// What our reader calls an array that is a whole store.
const ROOT_ARRAY: &str = "data";
const DIRECT: &str = "direct I/O";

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
    fn strategies(&self) -> Vec<Strategy> {
        let reads = &[FullLoad, Fastest, Selective, Blocks, TensorParallel];
        let both =
            |scenarios, caches| ["buffered", DIRECT].map(|name| strategy(name, scenarios, caches));
        [both(&[], &[]), both(reads, &[Cache::Cold])]
            .concat()
            .concat()
    }

    fn call(&self, work: Work, task: &Task) -> Call {
        calls::zarr(work, self.zstd_level, is_direct(task))
    }

    fn opened_files<'a>(&self, task: &'a Task) -> Vec<&'a Path> {
        vec![&task.path]
    }

    fn describe(&self, contender: &mut Contender) {
        contender.chunked = true;
    }

    fn prepare_write<'a>(&'a self, task: &'a Task) -> Result<Write<'a>> {
        let (manifest, pairs) = (task.manifest()?, type_pairs());
        let is_valid =
            |part: &str| NodeName::validate(part) && part != "zarr.json" && part.len() <= 255;
        let mut groups = hierarchy::groups(&manifest.tensors, is_valid)?;
        groups.insert(String::new());
        let tensors = task.load(&manifest)?;
        start_threads()?;
        Ok(Box::new(move || {
            let store = store(task)?;
            for group in &groups {
                let group = GroupBuilder::new().build(store.clone(), &format!("/{group}"))?;
                group.store_metadata()?;
            }
            for tensor in &tensors {
                let chunk = chunk_shape(tensor, task.chunk_bytes);
                let dtype = Types::plain(&pairs).theirs(tensor.dtype)?;
                let zero = FillValue::new(vec![0; tensor.dtype.stored().size() as usize]);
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
        start_threads()?;
        Ok(Box::new(move |timer| {
            read(task, &Types::plain(&pairs), timer)
        }))
    }
}

fn is_direct(task: &Task) -> bool {
    task.strategy.as_deref() == Some(DIRECT)
}

fn store(task: &Task) -> Result<Arc<FilesystemStore>> {
    let mut options = FilesystemStoreOptions::default();
    options.direct_io(is_direct(task));
    Ok(Arc::new(FilesystemStore::new_with_options(
        &task.path, options,
    )?))
}

/// The library works on rayon's pool, which panics if its first use cannot start the threads.
fn start_threads() -> Result<()> {
    match rayon::ThreadPoolBuilder::new().build_global() {
        // An error without a cause says that the pool runs already.
        Err(error) if error.source().is_some() => Err(error).context("cannot start threads"),
        _ => Ok(()),
    }
}

/// Zarr pads the last chunk to full size, so the rows are spread evenly over the chunks.
fn chunk_shape(tensor: &Source, chunk_bytes: u64) -> Vec<u64> {
    let mut shape: Vec<u64> = tensor.shape.iter().map(|&extent| extent.max(1)).collect();
    if let Some((rows, rest)) = shape.split_first_mut() {
        let row_bytes = rest.iter().product::<u64>() * tensor.dtype.stored().size();
        let chunks = rows.div_ceil((chunk_bytes / row_bytes).max(1));
        *rows = rows.div_ceil(chunks);
    }
    shape
}

fn read(task: &Task, types: &Types<DataType>, mut timer: Timer) -> Result<Measurement> {
    let arrays = open(task)?;
    timer.opened();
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
        let mut starts = vec![0; array.dimensionality()];
        let mut shape = array.shape().to_vec();
        if let Goal::Slices(slices) = &task.goal {
            let slice = &slices[name(array)];
            shape = sliced_shape(&shape, slice)?.into_vec();
            slice
                .axis
                .into_iter()
                .for_each(|axis| starts[axis] = slice.start);
        }
        let subset = ArraySubset::new_with_start_shape(starts, shape)?;
        let (dtype, shape) = (
            types.ours(array.data_type())?,
            subset.shape().iter().copied(),
        );
        tensors.push(Tensor::new(
            name(array),
            dtype,
            shape,
            retrieve(array, &subset)?,
        ));
    }
    Ok(timer.finish(Mode::Owned, &tensors))
}

fn name(array: &Array) -> &str {
    match array.path().as_str() {
        "/" => ROOT_ARRAY,
        path => path.trim_start_matches('/'),
    }
}

fn open(task: &Task) -> Result<Vec<Array>> {
    let store = store(task)?;
    if task.as_is.is_some()
        && let Ok(array) = Array::open(store.clone(), "/")
    {
        return Ok(vec![array]);
    }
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
