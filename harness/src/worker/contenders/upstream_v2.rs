//! Release 2 of the `ztensor` crate on crates.io, which has a file format of its own.

use anyhow::Result;
use upstream_v2::{DType, Part, Source, Writer};

use super::types::{FLOAT8, Types, logical_type, numeric_types};
use super::{Library, OWNED_STRATEGY, Read, Write, calls, mapped, require, strategy};
use crate::model::Scenario::{Fastest, FullLoad, Selective, ZeroCopy};
use crate::model::{Cache, Dtype, Mode};
use crate::protocol::Strategy;
use crate::worker::{Call, Goal, Task, Tensor, ValueType, Work};

const TYPES: Types<DType> = numeric_types!(DType);
/// The library stores `bool` as a logical type over `u8`.
const BOOL: &str = "bool";
/// Below this mean size, the default alignment of 64 KiB can add an eighth or more to the file,
/// and the library's documentation advises a smaller one.
const SMALL_TENSOR: usize = 256 << 10;

const PREFETCH: &str = "prefetch";

pub(super) struct UpstreamV2;

fn prefetches(task: &Task) -> bool {
    task.strategy.as_deref() == Some(PREFETCH)
}

impl Library for UpstreamV2 {
    fn real_types(&self) -> Vec<&'static str> {
        FLOAT8.into()
    }

    fn strategies(&self) -> Vec<Strategy> {
        // Prefetching a cached file only costs time.
        let (cold, reads) = (&[Cache::Cold], &[FullLoad, ZeroCopy, Fastest, Selective]);
        [
            strategy("plain", reads, cold),
            strategy(PREFETCH, reads, cold),
            strategy(OWNED_STRATEGY, &[Fastest], cold),
        ]
        .concat()
    }

    fn call(&self, work: Work, task: &Task) -> Call {
        calls::upstream_v2(work, prefetches(task))
    }

    fn opened_files<'a>(&self, task: &'a Task) -> Vec<&'a std::path::Path> {
        // The library finds the shards itself.
        vec![&task.path]
    }

    fn prepare_write<'a>(&'a self, task: &'a Task) -> Result<Write<'a>> {
        let mut tensors = task.source(|tensor| {
            let name = &tensor.name;
            let valid = (1..=1024).contains(&name.len()) && !name.contains('\0');
            require(valid, tensor, "the format does not allow this name")
        })?;
        // The canonical form, which is the default, takes tensors in the order of their names.
        tensors.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        let bytes: usize = tensors.iter().map(|tensor| tensor.bytes().len()).sum();
        let are_small = bytes < SMALL_TENSOR * tensors.len();
        Ok(Box::new(move || {
            let mut writer = match are_small {
                true => Writer::options().canonical(false).align(4096),
                false => Writer::options(),
            }
            .create(&task.path)?;
            for tensor in &tensors {
                let (name, shape, bytes) = (&*tensor.name, tensor.shape.to_vec(), tensor.bytes());
                match tensor.dtype {
                    ValueType::Plain(Dtype::Bool) | ValueType::Real(_) => {
                        writer.object(name, |object| {
                            let object = object.shape(shape);
                            object.part("data", |part| {
                                part.dtype(DType::U8)
                                    .logical(tensor.dtype.name())
                                    .bytes(bytes)
                            })
                        })?
                    }
                    dtype => writer.add(name, shape, TYPES.theirs(dtype)?, bytes)?,
                }
            }
            writer.finish()?;
            let alignment = if are_small { "; aligned to 4 KiB" } else { "" };
            Ok(Some(format!(
                "the library always hashes and syncs{alignment}"
            )))
        }))
    }

    fn prepare_read<'a>(&'a self, task: &'a Task) -> Result<Read<'a>> {
        // The file is in the order of the names.
        let mut names = task.names.clone();
        names.iter_mut().for_each(|names| names.sort_unstable());
        Ok(Box::new(move |mut timer| {
            let names = names.as_deref();
            // Without a mapping, the library reads each tensor into a buffer of its own.
            let is_owned = matches!(task.goal, Goal::Owned) && !task.is_tuned && !prefetches(task);
            let file = Source::options().map(!is_owned).open(&task.path)?;
            timer.opened();
            if is_owned {
                let tensors = fetch(names, &file, |part| Ok(part.bytes()?.into_owned()))?;
                return Ok(timer.finish(Mode::Owned, &tensors));
            }
            let views = fetch(names, &file, |part| {
                if prefetches(task) {
                    part.prefetch()?;
                }
                Ok(part.map()?)
            })?;
            mapped::deliver(task, timer, views)
        }))
    }
}

fn fetch<'a, Data: AsRef<[u8]>>(
    names: Option<&[String]>,
    file: &'a Source,
    data: impl Fn(&Part<'a>) -> Result<Data>,
) -> Result<Vec<Tensor<'a, Data>>> {
    let fetch_one = |tensor: upstream_v2::Tensor<'a>| {
        let part = tensor.data()?;
        let dtype = match part.logical() {
            Some(BOOL) => Dtype::Bool.into(),
            Some(logical) => logical_type(logical),
            None => TYPES.ours(&part.dtype())?,
        };
        let shape = tensor.shape().iter().copied();
        Ok(Tensor::new(tensor.name(), dtype, shape, data(&part)?))
    };
    match names {
        Some(names) => (names.iter().map(|name| fetch_one(file.tensor(name)?))).collect(),
        None => file.tensors().map(fetch_one).collect(),
    }
}
