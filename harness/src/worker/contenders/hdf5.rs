//! HDF5 through `rust-hdf5`, with contiguous datasets.

use anyhow::Result;
use rust_hdf5::{DatatypeMessage, H5Dataset, H5File};

use super::types::Types;
use super::{Library, Read, Write, hierarchy, require};
use crate::model::{Dtype, Mode};
use crate::protocol::Measurement;
use crate::worker::{AnyBytes, Goal, Loader, Sink, Task, Tensor, Timer};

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
    fn prepare_write<'a>(&'a self, task: &'a Task) -> Result<Write<'a>> {
        let (manifest, pairs) = (task.manifest()?, type_pairs());
        for tensor in &manifest.tensors {
            require(
                tensor.shape.len() <= 32,
                tensor,
                "HDF5 allows 32 dimensions",
            )?;
            Types(&pairs).accept(tensor)?;
        }
        let groups = hierarchy::groups(&manifest.tensors, |_| true)?;
        let tensors = manifest.load()?;
        Ok(Box::new(move || {
            let file = H5File::create(&task.path)?;
            for group in &groups {
                file.create_group(group)?;
            }
            for tensor in &tensors {
                let datatype = Types(&pairs).theirs(tensor.dtype)?;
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
        let order = task.written_order()?;
        Ok(Box::new(move |timer| match &task.goal {
            Goal::Owned => read(task, &order, &Types(&pairs), Mode::Owned, timer),
            Goal::Views => read(task, &order, &Types(&pairs), Mode::View, timer),
            Goal::Blocks(loader) => read_blocks(task, &Types(&pairs), loader, timer),
        }))
    }
}

/// `order` lists the tensors as they lie in the file. The library would list them by name.
fn read(
    task: &Task,
    order: &[String],
    types: &Types<DatatypeMessage>,
    mode: Mode,
    mut timer: Timer,
) -> Result<Measurement> {
    let file = H5File::open(&task.path)?;
    timer.opened();
    let mut tensors = Vec::new();
    for name in order {
        let dataset = file.dataset(name)?;
        let shape = dataset.shape()?;
        // An empty dataset has no storage to view.
        let data = match mode == Mode::View && !shape.contains(&0) {
            true => typed_read!(dataset.read_mapped()),
            false => typed_read!(dataset.read_raw()),
        };
        let dtype = types.ours(&dataset.datatype()?)?;
        tensors.push(Tensor::new(name, dtype, shape, data));
    }
    Ok(timer.finish(mode, &tensors))
}

fn read_blocks(
    task: &Task,
    types: &Types<DatatypeMessage>,
    loader: &Loader,
    timer: Timer,
) -> Result<Measurement> {
    loader.run(timer, || {
        // The library's handles belong to one thread.
        let file = H5File::open(&task.path)?;
        Ok(
            move |name: &str, rows: std::ops::Range<u64>, sink: &mut Sink| {
                let dataset: H5Dataset = file.dataset(name)?;
                let mut counts = dataset.shape()?;
                let mut starts = vec![0; counts.len()];
                (starts[0], counts[0]) = (rows.start, rows.end - rows.start);
                let data = typed_read!(dataset.read_mapped_slice(&starts, &counts));
                sink.put(types.ours(&dataset.datatype()?)?, data.as_ref())
            },
        )
    })
}
