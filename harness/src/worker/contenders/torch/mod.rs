//! PyTorch checkpoints through `pytorch-reader`, which only reads.

mod emit;

use anyhow::{Context, Result, bail};
use pytorch_reader::{DType, MAX_TENSOR_SIZE, PytorchReader};

use crate::model::{Dtype, Mode};
use crate::protocol::{Contender, Measurement};
use crate::worker::contenders::mapped::missing;
use crate::worker::contenders::types::{Types, numeric_types};
use crate::worker::contenders::{Library, Read, Unsupported, Write, calls};
use crate::worker::{Call, Task, Tensor, Timer, Work};

const TYPES: Types<DType> = numeric_types!(DType, (Dtype::Bool, DType::Bool));

pub(super) struct Torch;

impl Library for Torch {
    fn call(&self, work: Work, _: &Task) -> Call {
        calls::torch(work)
    }

    fn describe(&self, contender: &mut Contender) {
        contender.untimed_write = true;
    }

    fn prepare_write<'a>(&'a self, task: &'a Task) -> Result<Write<'a>> {
        let tensors = task.source(|_| Ok(()))?;
        Ok(Box::new(move || {
            emit::save(&tensors, &task.path).map(|()| None)
        }))
    }

    fn prepare_read<'a>(&'a self, task: &'a Task) -> Result<Read<'a>> {
        let order = task.written_order()?;
        Ok(Box::new(move |timer| read(task, &order, timer)))
    }
}

/// `order` lists the tensors as they lie in the file, which the library's hash map forgets.
fn read(task: &Task, order: &[String], mut timer: Timer) -> Result<Measurement> {
    let open = |path| match PytorchReader::new(path) {
        Err(error) if error.to_string().contains("memo bomb") => {
            let reason = "the library takes this many tensors for an attack on its memory";
            bail!(Unsupported(reason.into()))
        }
        outcome => Ok(outcome?),
    };
    let files: Vec<_> = task.files().map(open).collect::<Result<_>>()?;
    timer.opened();
    let mut tensors = Vec::with_capacity(order.len());
    for name in order {
        let tensor = files.iter().find_map(|file| file.get(name));
        let tensor = tensor.with_context(|| missing(name))?;
        if tensor.byte_len() > MAX_TENSOR_SIZE {
            bail!(Unsupported(
                "the library reads tensors of up to 10 GiB".into()
            ));
        }
        let dtype = TYPES.ours(&tensor.dtype())?;
        let shape = tensor.shape().iter().map(|&extent| extent as u64);
        tensors.push(Tensor::new(name, dtype, shape, tensor.read()?));
    }
    Ok(timer.finish(Mode::Owned, &tensors))
}
