//! GGUF through `ggus`, over a mapped file.

use std::fs::File;

use anyhow::{Result, ensure};
use ggus::{GGmlType, GGuf, GGufFileHeader, GGufFileWriter, GGufMetaDataValueType, GGufTensorMeta};

use super::mapped::{self, View};
use super::types::Types;
use super::{Library, Read, Write, calls, require};
use crate::model::Dtype;
use crate::worker::{Call, Shape, Source, Task, Work};

/// The library lacks the newest blocks, and has wrong sizes for Q8_K, IQ3_XXS, IQ4_NL and IQ4_XS.
const TYPES: Types<GGmlType> = Types::plain(&[
    (Dtype::F32, GGmlType::F32),
    (Dtype::F16, GGmlType::F16),
    (Dtype::Bf16, GGmlType::BF16),
    (Dtype::F64, GGmlType::F64),
    (Dtype::I8, GGmlType::I8),
    (Dtype::I16, GGmlType::I16),
    (Dtype::I32, GGmlType::I32),
    (Dtype::I64, GGmlType::I64),
])
.with_real(&[
    ("gguf.q4_0", GGmlType::Q4_0),
    ("gguf.q4_1", GGmlType::Q4_1),
    ("gguf.q5_0", GGmlType::Q5_0),
    ("gguf.q5_1", GGmlType::Q5_1),
    ("gguf.q8_0", GGmlType::Q8_0),
    ("gguf.q8_1", GGmlType::Q8_1),
    ("gguf.q2_k", GGmlType::Q2K),
    ("gguf.q3_k", GGmlType::Q3K),
    ("gguf.q4_k", GGmlType::Q4K),
    ("gguf.q5_k", GGmlType::Q5K),
    ("gguf.q6_k", GGmlType::Q6K),
    ("gguf.iq1_s", GGmlType::IQ1S),
    ("gguf.iq1_m", GGmlType::IQ1M),
    ("gguf.iq2_xxs", GGmlType::IQ2XXS),
    ("gguf.iq2_xs", GGmlType::IQ2XS),
    ("gguf.iq2_s", GGmlType::IQ2S),
    ("gguf.iq3_s", GGmlType::IQ3S),
]);

pub(super) struct Gguf;

impl Library for Gguf {
    fn real_types(&self) -> Vec<&'static str> {
        TYPES.real_names()
    }

    fn casts(&self) -> bool {
        true
    }

    fn call(&self, work: Work, _: &Task) -> Call {
        calls::gguf(work)
    }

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
        // The library takes any number in a file for one of its types, so it must not see others.
        if task.as_is.is_some() {
            for tensor in &task.manifest()?.tensors {
                let reason = "the library does not know this type of blocks, or has its size wrong";
                require(TYPES.accept(tensor).is_ok(), tensor, reason)?;
            }
        }
        Ok(Box::new(move |mut timer| {
            let maps = mapped::map_files(task)?;
            let files: Vec<_> = maps
                .iter()
                .map(|map| GGuf::new(map))
                .collect::<Result<_, _>>()?;
            timer.opened();
            let views = task.gather(
                &files,
                |file, name| Some(view(file, file.tensors.get(name)?)),
                |file| file.tensors.values().map(move |tensor| view(file, tensor)),
            )?;
            mapped::deliver(task, timer, views)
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

#[cfg(test)]
mod tests {
    #[test]
    fn the_library_has_the_right_size_for_each_block_in_use() {
        for (name, theirs) in super::TYPES.real {
            let (ours, size) = (ztensor::GgmlType::from_name(name).unwrap(), theirs.size());
            assert_eq!(
                (
                    *theirs as u32,
                    size.block_size.into(),
                    size.type_size.into()
                ),
                (ours.id(), ours.block_elements(), ours.block_bytes()),
            );
        }
    }
}
