//! The `safetensors` crate, over a mapped file as its documentation shows.

use anyhow::{Result, bail};
use safetensors::tensor::TensorView;
use safetensors::{SafeTensorError, SafeTensors};

use super::slices::{self, View};
use super::types::{Types, numeric_types};
use super::{Library, Read, Unsupported, Write, require};
use crate::model::Dtype;
use crate::platform::memory::map_file;
use crate::worker::{Source, Task};

const TYPES: Types<safetensors::Dtype> =
    numeric_types!(safetensors::Dtype, (Dtype::Bool, safetensors::Dtype::BOOL));

pub(super) struct Safetensors;

impl Library for Safetensors {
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
            let map = map_file(&task.path)?;
            let file = SafeTensors::deserialize(&map)?;
            timer.opened();
            let mut views = task.gather(
                |name| view(name, &file.tensor(name)?),
                || file.iter().map(|(name, tensor)| view(name, &tensor)),
            )?;
            // The library lists tensors in the order of a hash map, which would defeat read-ahead.
            views.sort_unstable_by_key(|view: &View| view.data.as_ptr());
            slices::deliver(task, timer, views)
        }))
    }
}

fn view<'a>(name: &'a str, tensor: &TensorView<'a>) -> Result<View<'a>> {
    let dtype = TYPES.ours(&tensor.dtype())?;
    let shape = tensor.shape().iter().map(|&extent| extent as u64);
    Ok(View::new(name, dtype, shape, tensor.data()))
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
