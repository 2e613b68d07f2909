//! Our library, through its public API at its defaults, except that the runner does the syncing.

use std::ops::Range;

use anyhow::{Context, Result};
use ztensor::{Checksum, Compression, DType, Object, Reader, WriteOptions};

use super::slices::{View, missing};
use super::types::{Types, numeric_types};
use super::{Library, Read, Write};
use crate::model::{Dtype, Mode};
use crate::protocol::Measurement;
use crate::worker::{Goal, Loader, Sink, Task, Timer};

const TYPES: Types<DType> = numeric_types!(DType, (Dtype::Bool, DType::Bool));

#[derive(Clone, Copy)]
pub(super) struct Ztensor {
    pub compression: Compression,
    pub checksum: Checksum,
    /// Gives views whatever the scenario asks for.
    pub always_views: bool,
}

impl Ztensor {
    pub const PLAIN: Self = Self {
        compression: Compression::Raw,
        checksum: Checksum::None,
        always_views: false,
    };
}

impl Library for Ztensor {
    fn prepare_write<'a>(&'a self, task: &'a Task) -> Result<Write<'a>> {
        let tensors = task.source(|_| Ok(()))?;
        Ok(Box::new(move || {
            let mut writer = WriteOptions::new().sync(false).create(&task.path)?;
            for tensor in &tensors {
                let dtype = TYPES.theirs(tensor.dtype)?;
                let entry =
                    writer.add_bytes(&tensor.name, &tensor.shape[..], dtype, tensor.bytes());
                entry
                    .compress(self.compression)
                    .checksum(self.checksum)
                    .write()?;
            }
            writer.finish()?;
            Ok(None)
        }))
    }

    fn prepare_read<'a>(&'a self, task: &'a Task) -> Result<Read<'a>> {
        Ok(Box::new(move |mut timer| {
            let file = ztensor::open(&task.path)?;
            timer.opened();
            match &task.goal {
                Goal::Blocks(loader) => read_blocks(&file, loader, timer),
                Goal::Owned if !self.always_views => load(&file, task, timer),
                Goal::Owned | Goal::Views => view(&file, timer),
            }
        }))
    }
}

fn load(file: &Reader, task: &Task, timer: Timer) -> Result<Measurement> {
    let tensors = match &task.names {
        Some(names) => file.load(names)?,
        None => file.load_all()?,
    };
    Ok(timer.finish_with(Mode::Owned, || {
        // A type that the dataset does not have shows as a missing tensor.
        tensors.iter().filter_map(|tensor| {
            let dtype = TYPES.ours(&tensor.dtype()).ok()?;
            let shape = tensor.shape().iter().copied();
            Some(View::new(tensor.name(), dtype, shape, tensor.bytes()))
        })
    }))
}

fn view(file: &Reader, timer: Timer) -> Result<Measurement> {
    file.prefetch_views()?;
    let views = file.tensors().iter().map(|(name, object)| {
        let (dtype, shape) = (TYPES.ours(&object.dtype())?, object.shape.iter().copied());
        Ok(View::new(name, dtype, shape, file.view(name)?))
    });
    let views: Vec<_> = views.collect::<Result<_>>()?;
    Ok(timer.finish(Mode::View, &views))
}

fn read_blocks(file: &Reader, loader: &Loader, timer: Timer) -> Result<Measurement> {
    loader.run(timer, || {
        let mut buffer = Vec::new();
        Ok(move |name: &str, rows: Range<u64>, sink: &mut Sink| {
            let object: &Object = file.get(name).with_context(|| missing(name))?;
            let dtype = TYPES.ours(&object.dtype())?;
            if object.components.iter().all(|(_, data)| data.is_viewable()) {
                return sink.put(dtype, file.view_rows(name, rows)?);
            }
            let len = (object.byte_len() / object.shape[0] * (rows.end - rows.start)) as usize;
            if buffer.len() < len {
                buffer = vec![0; len];
            }
            file.read_rows_into(name, rows, &mut buffer[..len])?;
            sink.put(dtype, &buffer[..len])
        })
    })
}
