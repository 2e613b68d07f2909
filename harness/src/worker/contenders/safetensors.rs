//! The `safetensors` crate, over a mapped file as its documentation shows.

use anyhow::{Result, bail};
use safetensors::tensor::TensorView;
use safetensors::{SafeTensorError, SafeTensors};

use super::mapped::{self, View};
use super::types::{Types, numeric_types};
use super::{Library, Read, Unsupported, Write, calls, require};
use crate::model::Dtype;
use crate::worker::{Call, Source, Task, ValueType, Work};

const TYPES: Types<safetensors::Dtype> =
    numeric_types!(safetensors::Dtype, (Dtype::Bool, safetensors::Dtype::BOOL)).with_real(&[
        ("f8_e4m3fn", safetensors::Dtype::F8_E4M3),
        ("f8_e5m2", safetensors::Dtype::F8_E5M2),
        ("f8_e4m3fnuz", safetensors::Dtype::F8_E4M3FNUZ),
        ("f8_e5m2fnuz", safetensors::Dtype::F8_E5M2FNUZ),
        ("f8_e8m0", safetensors::Dtype::F8_E8M0),
    ]);

pub(super) struct Safetensors;

impl Library for Safetensors {
    fn real_types(&self) -> Vec<&'static str> {
        TYPES.real_names()
    }

    fn casts(&self) -> bool {
        true
    }

    fn call(&self, work: Work, _: &Task) -> Call {
        calls::safetensors(work)
    }

    fn prepare_write<'a>(&'a self, task: &'a Task) -> Result<Write<'a>> {
        let tensors = task.source(|tensor| {
            let reason = "the format keeps this name for itself";
            require(tensor.name != "__metadata__", tensor, reason)
        })?;
        let inputs: Vec<Input> = tensors.into_iter().map(Input::new).collect::<Result<_>>()?;
        Ok(Box::new(move || {
            let named = inputs.iter().map(|input| (&*input.tensor.name, input));
            match safetensors::serialize_to_file(named, None, &task.path) {
                Err(SafeTensorError::HeaderTooLarge) => {
                    bail!(Unsupported(
                        "the header would pass its limit of 100 MB".into()
                    ))
                }
                outcome => Ok(outcome.map(|()| None)?),
            }
        }))
    }

    fn prepare_read<'a>(&'a self, task: &'a Task) -> Result<Read<'a>> {
        Ok(Box::new(move |mut timer| {
            let maps = mapped::map_files(task)?;
            let files = maps.iter().map(|map| SafeTensors::deserialize(map));
            let files: Vec<_> = files.collect::<Result<_, _>>()?;
            timer.opened();
            let mut views = task.gather(
                &files,
                |file, name| Some(Ok(view(name, &file.tensor(name).ok()?))),
                |file| file.iter().map(|(name, tensor)| Ok(view(name, &tensor))),
            )?;
            // The library lists tensors in the order of a hash map, which would defeat read-ahead.
            views.sort_unstable_by_key(|view: &View| view.data.as_ptr());
            mapped::deliver(task, timer, views)
        }))
    }
}

fn view<'a>(name: &'a str, tensor: &TensorView<'a>) -> View<'a> {
    let dtype = TYPES.ours(&tensor.dtype()).unwrap_or(ValueType::Other);
    let shape = tensor.shape().iter().map(|&extent| extent as u64);
    View::new(name, dtype, shape, tensor.data())
}

struct Input {
    dtype: safetensors::Dtype,
    shape: Vec<usize>,
    tensor: Source,
}

impl Input {
    fn new(tensor: Source) -> Result<Self> {
        Ok(Self {
            dtype: TYPES.theirs(tensor.dtype)?,
            shape: tensor.dimensions(),
            tensor,
        })
    }
}

impl safetensors::View for &Input {
    fn dtype(&self) -> safetensors::Dtype {
        self.dtype
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn data(&self) -> std::borrow::Cow<'_, [u8]> {
        self.tensor.bytes().into()
    }

    fn data_len(&self) -> usize {
        self.tensor.bytes().len()
    }
}
