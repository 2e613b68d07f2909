//! A folder with one `.npy` file for each tensor.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use ndarray::ArrayViewD;
use ndarray_npy::{ViewNpyExt, read_npy, write_npy};

use super::element::{self, with_element};
use crate::model::{Cache, Mode, SpooledTensor};
use crate::platform::memory::map_file;
use crate::protocol::{Measurement, Strategy};
use crate::worker::contenders::mapped::{self, View};
use crate::worker::contenders::{
    Library, Read, Unsupported, Write, calls, require, view_then_owned,
};
use crate::worker::{Call, Goal, Task, Timer, Work};

/// Linux gives a process 65,530 mappings unless it is told otherwise.
const MAX_MAPPINGS: usize = 60_000;

pub(in crate::worker::contenders) struct Npy;

impl Library for Npy {
    fn strategies(&self) -> Vec<Strategy> {
        view_then_owned(&[Cache::Cold])
    }

    fn call(&self, work: Work, task: &Task) -> Call {
        match (calls::npy(work), &task.as_is) {
            (call, None) if work != Work::Write => {
                call.remark("with each file of the folder as path")
            }
            (call, _) => call,
        }
    }

    fn prepare_write<'a>(&'a self, task: &'a Task) -> Result<Write<'a>> {
        let tensors = task.source(|tensor| {
            let fits = file_name(&tensor.name).len() <= 255;
            require(fits, tensor, "the name is too long for a file")?;
            element::accept(tensor)
        })?;
        Ok(Box::new(move || {
            fs::create_dir(&task.path)?;
            for tensor in &tensors {
                let path = path_of(task, &tensor.name);
                with_element!(tensor.dtype.stored(), T => write_npy(path, &element::array::<T>(tensor)?)?);
            }
            Ok(None)
        }))
    }

    fn prepare_read<'a>(&'a self, task: &'a Task) -> Result<Read<'a>> {
        task.only_file()?;
        let wanted = task.wanted()?;
        if matches!(task.goal, Goal::Owned) {
            return Ok(Box::new(move |timer| load(task, &wanted, timer)));
        }
        if wanted.len() > MAX_MAPPINGS {
            let reason = format!("a process cannot map {} files", wanted.len());
            bail!(Unsupported(reason));
        }
        Ok(Box::new(move |timer| map(task, &wanted, timer)))
    }
}

fn load(task: &Task, wanted: &[SpooledTensor], timer: Timer) -> Result<Measurement> {
    let mut tensors = Vec::with_capacity(wanted.len());
    for tensor in wanted {
        let (path, dtype) = (path_of(task, &tensor.name), tensor.element_type()?);
        tensors.push(with_element!(dtype, T => {
            element::owned::<T>(&tensor.name, dtype, read_npy(path)?)
        }));
    }
    Ok(timer.finish(Mode::Owned, &tensors))
}

fn map(task: &Task, wanted: &[SpooledTensor], mut timer: Timer) -> Result<Measurement> {
    let maps = wanted.iter().map(|t| map_file(&path_of(task, &t.name)));
    let maps: Vec<_> = maps.collect::<Result<_, _>>()?;
    let mut views = Vec::with_capacity(wanted.len());
    for (tensor, map) in wanted.iter().zip(&maps) {
        let dtype = tensor.element_type()?;
        views.push(with_element!(dtype, T => {
            let array = ArrayViewD::<T>::view_npy(map)?;
            let elements = array.to_slice().context("the array is not row-major")?;
            let shape = array.shape().iter().map(|&extent| extent as u64);
            View::new(&tensor.name, dtype, shape, bytemuck::cast_slice(elements))
        }));
    }
    timer.opened();
    mapped::deliver(task, timer, views)
}

fn path_of(task: &Task, name: &str) -> PathBuf {
    match task.as_is {
        Some(_) => task.files().next().unwrap_or(&task.path).to_owned(),
        None => task.path.join(file_name(name)),
    }
}

/// Escapes what a file name cannot hold, so that no name leads out of the folder.
fn file_name(name: &str) -> String {
    let escaped = name.replace('%', "%25").replace('/', "%2F");
    escaped.replace('\0', "%00") + ".npy"
}
