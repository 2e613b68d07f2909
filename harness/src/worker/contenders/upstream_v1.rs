//! Release 1 of the `ztensor` crate on crates.io, whose file format our library writes.

use anyhow::{Context, Result};
use upstream_v1::{Checksum, Component, Compression, DType, Object, Reader, Writer};

use super::slices::{self, missing};
use super::types::{Types, numeric_types};
use super::{Library, Read, Write};
use crate::model::{Dtype, Mode};
use crate::worker::{Goal, Task, Tensor};

const TYPES: Types<DType> = numeric_types!(DType, (Dtype::Bool, DType::Bool));

pub(super) struct UpstreamV1(pub Compression);

impl Library for UpstreamV1 {
    fn prepare_write<'a>(&'a self, task: &'a Task) -> Result<Write<'a>> {
        let tensors = task.source(|_| Ok(()))?;
        Ok(Box::new(move || {
            let mut writer = Writer::create(&task.path)?;
            for tensor in &tensors {
                let (shape, dtype) = (tensor.shape.to_vec(), TYPES.theirs(tensor.dtype)?);
                writer.add_bytes(
                    &tensor.name,
                    shape,
                    dtype,
                    self.0,
                    tensor.bytes(),
                    Checksum::None,
                )?;
            }
            writer.finish()?;
            Ok(None)
        }))
    }

    fn prepare_read<'a>(&'a self, task: &'a Task) -> Result<Read<'a>> {
        Ok(Box::new(move |mut timer| {
            if matches!(task.goal, Goal::Owned) {
                let file = Reader::open(&task.path)?;
                timer.opened();
                let tensors = fetch(task, file.tensors(), |name| Ok(file.read(name, true)?))?;
                return Ok(timer.finish(Mode::Owned, &tensors));
            }
            let file = Reader::open_mmap(&task.path)?;
            timer.opened();
            let views = fetch(task, file.tensors(), |name| Ok(file.view(name)?))?;
            slices::deliver(task, timer, views)
        }))
    }
}

/// Fetches the tensors that `task` needs in the order of the file, which suits read-ahead.
fn fetch<'a, Data: AsRef<[u8]>>(
    task: &'a Task,
    objects: &'a std::collections::BTreeMap<String, Object>,
    data: impl Fn(&str) -> Result<Data>,
) -> Result<Vec<Tensor<'a, Data>>> {
    let locate = |name: &'a str, object: Option<&'a Object>| {
        let found = object.and_then(|object| Some((name, object, object.components.get("data")?)));
        found.with_context(|| missing(name))
    };
    let mut wanted: Vec<(&str, &Object, &Component)> = task.gather(
        |name| locate(name, objects.get(name)),
        || {
            objects
                .iter()
                .map(|(name, object)| locate(name, Some(object)))
        },
    )?;
    wanted.sort_unstable_by_key(|(.., component)| component.offset);
    let tensors = wanted.into_iter().map(|(name, object, component)| {
        let (dtype, shape) = (TYPES.ours(&component.dtype)?, object.shape.iter().copied());
        Ok(Tensor::new(name, dtype, shape, data(name)?))
    });
    tensors.collect()
}
