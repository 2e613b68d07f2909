//! HDF5 through `rust-hdf5`, with contiguous datasets.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;
use rust_hdf5::{DatatypeMessage, H5Dataset, H5File, Hdf5Error};

use super::mapped::{self, View};
use super::types::Types;
use super::{Library, Read, Write, calls, hierarchy, require, tuned_hdf5, view_then_owned};
use crate::model::{Cache, Dtype, Mode};
use crate::protocol::{Measurement, Strategy};
use crate::worker::{AnyBytes, Call, Goal, Loader, Sink, Task, Tensor, Timer, Work, sliced_shape};

fn type_pairs() -> [(Dtype, DatatypeMessage); 12] {
    [
        (Dtype::F32, DatatypeMessage::f32_type()),
        (Dtype::F16, DatatypeMessage::f16_type()),
        (Dtype::F64, DatatypeMessage::f64_type()),
        (Dtype::I8, DatatypeMessage::i8_type()),
        (Dtype::I16, DatatypeMessage::i16_type()),
        (Dtype::I32, DatatypeMessage::i32_type()),
        (Dtype::I64, DatatypeMessage::i64_type()),
        (Dtype::U8, DatatypeMessage::u8_type()),
        (Dtype::U16, DatatypeMessage::u16_type()),
        (Dtype::U32, DatatypeMessage::u32_type()),
        (Dtype::U64, DatatypeMessage::u64_type()),
        (Dtype::Bool, DatatypeMessage::bool_type()),
    ]
}

/// Calls a typed read of the library, which is its fast path and minds only the type's width.
macro_rules! typed_read {
    ($dataset:ident.$read:ident($($argument:expr),*)) => {
        match $dataset.element_size() {
            8 => AnyBytes::new($dataset.$read::<u64>($($argument),*)?),
            4 => AnyBytes::new($dataset.$read::<u32>($($argument),*)?),
            2 => AnyBytes::new($dataset.$read::<u16>($($argument),*)?),
            _ => AnyBytes::new($dataset.$read::<u8>($($argument),*)?),
        }
    };
}

pub(super) struct Hdf5;

impl Library for Hdf5 {
    fn strategies(&self) -> Vec<Strategy> {
        view_then_owned(&[Cache::Cold])
    }

    fn call(&self, work: Work, _: &Task) -> Call {
        calls::hdf5(work)
    }

    fn prepare_write<'a>(&'a self, task: &'a Task) -> Result<Write<'a>> {
        let (manifest, pairs) = (task.manifest()?, type_pairs());
        for tensor in &manifest.tensors {
            require(
                tensor.shape.len() <= 32,
                tensor,
                "HDF5 allows 32 dimensions",
            )?;
            Types::plain(&pairs).accept(tensor)?;
        }
        let groups = hierarchy::groups(&manifest.tensors, |_| true)?;
        let tensors = task.load(&manifest)?;
        Ok(Box::new(move || {
            let file = H5File::create(&task.path)?;
            for group in &groups {
                file.create_group(group)?;
            }
            for tensor in &tensors {
                let datatype = Types::plain(&pairs).theirs(tensor.dtype)?;
                let builder = file.new_dataset::<u8>().datatype(datatype);
                let builder = match tensor.shape.is_empty() {
                    true => builder.scalar(),
                    false => builder.shape(&tensor.shape),
                };
                let dataset = builder.create(&tensor.name)?;
                dataset.write_raw_bytes(tensor.bytes())?;
            }
            file.close_no_sync()?;
            Ok(None)
        }))
    }

    fn prepare_read<'a>(&'a self, task: &'a Task) -> Result<Read<'a>> {
        let pairs = type_pairs();
        let (order, path) = (task.written_order()?, task.only_file()?);
        Ok(Box::new(move |timer| {
            let types = &Types::plain(&pairs);
            match &task.goal {
                Goal::Blocks(loader) if !task.is_tuned => read_blocks(path, types, loader, timer),
                _ => read(task, path, &order, types, timer),
            }
        }))
    }
}

/// `order` lists the tensors as they lie in the file. The library would list them by name.
fn read(
    task: &Task,
    path: &Path,
    order: &[String],
    types: &Types<DatatypeMessage>,
    mut timer: Timer,
) -> Result<Measurement> {
    let file = H5File::open(path)?;
    timer.opened();
    let wants_views = match task.goal {
        Goal::Owned => false,
        Goal::Views => true,
        Goal::Slices(_) | Goal::Blocks(_) => task.is_tuned,
    };
    if wants_views {
        match each(&file, order, types, |_, dataset, shape| {
            view(dataset, shape)
        }) {
            Ok(tensors) if task.is_tuned => {
                return mapped::deliver(
                    task,
                    timer,
                    tensors.iter().map(Tensor::borrowed).collect(),
                );
            }
            Ok(tensors) => return Ok(timer.finish(Mode::View, &tensors)),
            Err(error)
                if task.takes_any_mode()
                    && matches!(error.downcast_ref(), Some(Hdf5Error::NotViewable(_))) => {}
            Err(error) => return Err(error),
        }
    }
    if task.is_tuned {
        let loaded = tuned_hdf5::load(path, &file, order)?;
        let tensors = order
            .iter()
            .zip(&loaded.datasets)
            .zip(loaded.buffers.iter());
        let tensors = tensors.map(|((name, dataset), bytes)| {
            Ok(View::new(
                name,
                types.ours(&dataset.datatype()?)?,
                dataset.shape()?,
                bytes,
            ))
        });
        let tensors: Vec<_> = tensors.collect::<Result<_>>()?;
        return Ok(timer.finish(Mode::Owned, &tensors));
    }
    let tensors = each(&file, order, types, |name, dataset, shape| {
        let Goal::Slices(slices) = &task.goal else {
            return Ok(typed_read!(dataset.read_raw()));
        };
        let slice = &slices[name];
        *shape = sliced_shape(shape, slice)?.into_vec();
        let Some(axis) = slice.axis else {
            return Ok(typed_read!(dataset.read_raw()));
        };
        let mut starts = vec![0; shape.len()];
        starts[axis] = slice.start;
        Ok(typed_read!(dataset.read_slice(&starts, shape)))
    })?;
    Ok(timer.finish(Mode::Owned, &tensors))
}

/// Takes the `data` of each dataset, which may change the shape that it is given.
fn each<'a>(
    file: &H5File,
    names: &'a [String],
    types: &Types<DatatypeMessage>,
    data: impl Fn(&str, &H5Dataset, &mut Vec<u64>) -> Result<AnyBytes>,
) -> Result<Vec<Tensor<'a, AnyBytes>>> {
    let take = |name: &'a String| {
        let dataset = file.dataset(name)?;
        let mut shape = dataset.shape()?;
        let data = data(name, &dataset, &mut shape)?;
        Ok(Tensor::new(
            name,
            types.ours(&dataset.datatype()?)?,
            shape,
            data,
        ))
    };
    names.iter().map(take).collect()
}

fn view(dataset: &H5Dataset, shape: &[u64]) -> Result<AnyBytes> {
    // An empty dataset has no storage to view.
    Ok(match shape.contains(&0) {
        true => typed_read!(dataset.read_raw()),
        false => typed_read!(dataset.read_mapped()),
    })
}

fn read_blocks(
    path: &Path,
    types: &Types<DatatypeMessage>,
    loader: &Loader,
    timer: Timer,
) -> Result<Measurement> {
    loader.run(timer, || {
        // The library's handles belong to one thread.
        let file = H5File::open(path)?;
        let mut datasets = HashMap::<String, H5Dataset>::new();
        Ok(
            move |name: &str, rows: std::ops::Range<u64>, sink: &mut Sink| {
                if !datasets.contains_key(name) {
                    datasets.insert(name.to_owned(), file.dataset(name)?);
                }
                let dataset = &datasets[name];
                let mut counts = dataset.shape()?;
                let mut starts = vec![0; counts.len()];
                (starts[0], counts[0]) = (rows.start, rows.end - rows.start);
                let data = typed_read!(dataset.read_mapped_slice(&starts, &counts));
                sink.put(types.ours(&dataset.datatype()?)?, data.as_ref())
            },
        )
    })
}
