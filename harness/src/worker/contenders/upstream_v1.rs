//! Release 1 of the `ztensor` crate on crates.io, whose file format our library writes.

use anyhow::{Context, Result};
use upstream_v1::{
    Checksum, Component, Compression, DType, Encoding, Format, Object, Reader, Writer,
};

use super::mapped;
use super::types::{FLOAT8, Types, logical_type, numeric_types};
use super::{Library, Read, Write, calls, view_then_owned};
use crate::model::{Cache, Dtype, Mode};
use crate::protocol::Strategy;
use crate::worker::{Call, Goal, Task, Tensor, ValueType, Work};

const TYPES: Types<DType> = numeric_types!(DType, (Dtype::Bool, DType::Bool));

pub(super) struct UpstreamV1(pub Compression);

impl Library for UpstreamV1 {
    fn real_types(&self) -> Vec<&'static str> {
        FLOAT8.into()
    }

    fn strategies(&self) -> Vec<Strategy> {
        view_then_owned(&[Cache::Cold])
    }

    fn call(&self, work: Work, _: &Task) -> Call {
        calls::upstream_v1(work, self.0)
    }

    fn prepare_write<'a>(&'a self, task: &'a Task) -> Result<Write<'a>> {
        let tensors = task.source(|_| Ok(()))?;
        Ok(Box::new(move || {
            let mut writer = Writer::create(&task.path)?;
            for tensor in &tensors {
                let (name, shape, bytes) = (&tensor.name, tensor.shape.to_vec(), tensor.bytes());
                let (dtype, unchecked) =
                    (TYPES.theirs(tensor.dtype.stored().into())?, Checksum::None);
                match tensor.dtype {
                    ValueType::Real(real) => {
                        let data = [("data", dtype, Some(real), bytes)];
                        writer.add_object(
                            name,
                            shape,
                            Format::Dense,
                            &data,
                            None,
                            self.0,
                            unchecked,
                        )?;
                    }
                    _ => writer.add_bytes(name, shape, dtype, self.0, bytes, unchecked)?,
                }
            }
            writer.finish()?;
            Ok(None)
        }))
    }

    fn prepare_read<'a>(&'a self, task: &'a Task) -> Result<Read<'a>> {
        let path = task.only_file()?;
        Ok(Box::new(move |mut timer| {
            if !matches!(task.goal, Goal::Owned) {
                let file = Reader::open_mmap(path)?;
                timer.opened();
                let mut parts = file
                    .tensors()
                    .values()
                    .flat_map(|it| it.components.values());
                let may_be_packed = task.as_is.is_some() && task.takes_any_mode();
                if !may_be_packed || parts.all(|part| part.encoding == Encoding::Raw) {
                    let views = fetch(task, file.tensors(), |name| Ok(file.view(name)?))?;
                    return mapped::deliver(task, timer, views);
                }
            }
            let file = Reader::open(path)?;
            timer.opened();
            let tensors = fetch(task, file.tensors(), |name| Ok(file.read(name, true)?))?;
            Ok(timer.finish(Mode::Owned, &tensors))
        }))
    }
}

/// Fetches the tensors that `task` needs in the order of the file, which suits read-ahead.
fn fetch<'a, Data: AsRef<[u8]>>(
    task: &'a Task,
    objects: &'a std::collections::BTreeMap<String, Object>,
    data: impl Fn(&str) -> Result<Data>,
) -> Result<Vec<Tensor<'a, Data>>> {
    let locate = |(name, object): (&'a String, &'a Object)| {
        let data = object.components.get("data");
        Ok((
            name,
            object,
            data.with_context(|| format!("tensor {name:?} is not dense"))?,
        ))
    };
    let mut wanted: Vec<(&String, &Object, &Component)> = task.gather(
        std::slice::from_ref(objects),
        |objects, name| objects.get_key_value(name).map(locate),
        |objects| objects.iter().map(locate),
    )?;
    wanted.sort_unstable_by_key(|(.., component)| component.offset);
    let tensors = wanted.into_iter().map(|(name, object, component)| {
        let dtype = match (&object.format, &component.r#type) {
            (Format::Dense, None) => TYPES.ours(&component.dtype)?,
            (Format::Dense, Some(logical)) => logical_type(logical),
            _ => ValueType::Other,
        };
        Ok(Tensor::new(
            name,
            dtype,
            object.shape.iter().copied(),
            data(name)?,
        ))
    });
    tensors.collect()
}
