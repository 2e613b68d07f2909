//! GGUF through `ggus`, over a mapped file.

use std::fs::File;

use anyhow::{Context, Result, ensure};
use ggus::{GGmlType, GGuf, GGufFileHeader, GGufFileWriter, GGufMetaDataValueType, GGufTensorMeta};

use super::slices::{self, View, missing};
use super::types::Types;
use super::{Library, Read, Write, require};
use crate::model::Dtype;
use crate::platform::memory::map_file;
use crate::worker::{Shape, Source, Task};

const TYPES: Types<GGmlType> = Types(&[
    (Dtype::F32, GGmlType::F32),
    (Dtype::F16, GGmlType::F16),
    (Dtype::Bf16, GGmlType::BF16),
    (Dtype::F64, GGmlType::F64),
    (Dtype::I8, GGmlType::I8),
    (Dtype::I16, GGmlType::I16),
    (Dtype::I32, GGmlType::I32),
    (Dtype::I64, GGmlType::I64),
]);

pub(super) struct Gguf;

impl Library for Gguf {
    fn prepare_write<'a>(&'a self, task: &'a Task) -> Result<Write<'a>> {
        let tensors = task.source(|tensor| {
            require(
                tensor.name.len() < 64,
                tensor,
                "ggml allows names of 63 bytes",
            )?;
            require(tensor.shape.len() <= 4, tensor, "ggml allows 4 dimensions")?;
            TYPES.accept(tensor)
        })?;
        Ok(Box::new(move || {
            write(&tensors, &File::create(&task.path)?).map(|()| None)
        }))
    }

    fn prepare_read<'a>(&'a self, task: &'a Task) -> Result<Read<'a>> {
        Ok(Box::new(move |mut timer| {
            let map = map_file(&task.path)?;
            let file = GGuf::new(&map)?;
            timer.opened();
            let views = task.gather(
                |name| {
                    view(
                        &file,
                        file.tensors.get(name).with_context(|| missing(name))?,
                    )
                },
                || file.tensors.values().map(|tensor| view(&file, tensor)),
            )?;
            slices::deliver(task, timer, views)
        }))
    }
}

fn write(tensors: &[Source], file: &File) -> Result<()> {
    let mut writer = GGufFileWriter::new(file, GGufFileHeader::new(3, tensors.len() as u64, 1))?;
    // The one key that the format requires. A string starts with its length.
    let architecture = b"\x07\0\0\0\0\0\0\0ztbench";
    writer.write_meta_kv(
        "general.architecture",
        GGufMetaDataValueType::String,
        architecture,
    )?;
    let mut writer = writer.finish(true);
    for tensor in tensors {
        let shape: Shape = tensor.shape.iter().rev().copied().collect();
        let dtype = TYPES.theirs(tensor.dtype)?;
        writer.write_tensor(&tensor.name, dtype, &shape, tensor.bytes())?;
    }
    // The library flushes its buffer on drop, where an error is lost.
    let written = writer.finish()? as u64;
    ensure!(file.metadata()?.len() == written, "the file was cut short");
    Ok(())
}

fn view<'a>(file: &GGuf<'a>, tensor: &GGufTensorMeta<'a>) -> Result<View<'a>> {
    let info = tensor.to_info();
    let bytes = &file.data[info.offset()..][..info.nbytes()];
    let shape = info.shape().iter().rev().copied();
    Ok(View::new(
        tensor.name(),
        TYPES.ours(&info.ty())?,
        shape,
        bytes,
    ))
}
