//! One uncompressed `.npz` archive, as `numpy.savez` writes it.

use std::fs::File;
use std::io::{BufReader, BufWriter};

use anyhow::Result;
use ndarray_npy::{NpzReader, NpzWriter};
use zip::CompressionMethod;
use zip::write::SimpleFileOptions;

use super::element::{self, Owned, with_element};
use crate::model::Mode;
use crate::worker::contenders::{Library, Read, Write, calls, require};
use crate::worker::{Call, Task, Work};

pub(in crate::worker::contenders) struct Npz;

impl Library for Npz {
    fn call(&self, work: Work, _: &Task) -> Call {
        calls::npz(work)
    }

    fn prepare_write<'a>(&'a self, task: &'a Task) -> Result<Write<'a>> {
        let tensors = task.source(|tensor| {
            let fits = tensor.name.len() < 65_000 && !tensor.name.contains('\0');
            require(fits, tensor, "a zip member cannot have this name")?;
            element::accept(tensor)
        })?;
        Ok(Box::new(move || {
            let mut archive = NpzWriter::new(BufWriter::new(File::create(&task.path)?));
            let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
            for tensor in &tensors {
                let options = stored.large_file(tensor.bytes().len() > i32::MAX as usize);
                with_element!(tensor.dtype.stored(), T => {
                    let array = element::array::<T>(tensor)?;
                    archive.add_array_with_options(&*tensor.name, &array, options)?
                });
            }
            archive.finish()?;
            Ok(Some("the library always computes CRC-32".into()))
        }))
    }

    fn prepare_read<'a>(&'a self, task: &'a Task) -> Result<Read<'a>> {
        let (wanted, path) = (task.wanted()?, task.only_file()?);
        Ok(Box::new(move |mut timer| {
            let mut archive = NpzReader::new(BufReader::new(File::open(path)?))?;
            timer.opened();
            timer.note("the library always checks CRC-32");
            let mut tensors: Vec<Owned> = Vec::with_capacity(wanted.len());
            for tensor in &wanted {
                let (member, dtype) = (format!("{}.npy", tensor.name), tensor.element_type()?);
                tensors.push(with_element!(dtype, T => {
                    element::owned::<T>(&tensor.name, dtype, archive.by_name(&member)?)
                }));
            }
            Ok(timer.finish(Mode::Owned, &tensors))
        }))
    }
}
