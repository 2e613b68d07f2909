//! Loads HDF5 datasets on all cores. The example and the contender `hdf5_tuned` share this file.

use std::path::Path;

use rust_hdf5::{H5Dataset, H5File, Hdf5Error, MappedView, Result};

use super::tuning::{self, Buffers};

/// Evaluates `$body` with `$T` as an element of the dataset's width, which is all that the
/// library's typed calls mind.
macro_rules! with_width {
    ($dataset:expr, $T:ident => $body:expr) => {
        match $dataset.element_size() {
            8 => {
                type $T = u64;
                $body
            }
            4 => {
                type $T = u32;
                $body
            }
            2 => {
                type $T = u16;
                $body
            }
            _ => {
                type $T = u8;
                $body
            }
        }
    };
}

trait Bytes {
    fn bytes(&self) -> &[u8];
}

impl<T: rust_hdf5::H5Type + bytemuck::Pod> Bytes for MappedView<T> {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }
}

pub struct Loaded {
    pub datasets: Vec<H5Dataset>,
    pub buffers: Buffers,
}

/// Loads the datasets `names` of `file`, which lies at `path`. Contiguous ones are copied from the
/// library's mapping, which splits a large one between the cores. The library itself reads the
/// others, such as compressed ones, into their place.
pub fn load(path: &Path, file: &H5File, names: &[String]) -> Result<Loaded> {
    let datasets = names.iter().map(|name| file.dataset(name));
    let datasets: Vec<_> = datasets.collect::<Result<_>>()?;
    let length =
        |it: &H5Dataset| Ok(it.shape()?.iter().product::<u64>() as usize * it.element_size());
    let lengths: Vec<_> = datasets.iter().map(length).collect::<Result<_>>()?;
    let mut buffers = Buffers::new(lengths.into_iter())?;

    let mapped: Vec<_> = datasets.iter().map(view).collect::<Result<_>>()?;
    let views = mapped
        .iter()
        .map(|view| view.as_ref().map_or(&[][..], |view| view.bytes()));
    let views = Vec::from_iter(views);
    tuning::advise(&views);
    buffers.fill(|index, skip, out| {
        if !views[index].is_empty() {
            out.copy_from_slice(&views[index][skip..][..out.len()]);
        }
    });

    let all = names.iter().zip(buffers.iter_mut()).zip(views);
    let others = all.filter(|((_, out), view)| out.len() != view.len());
    let others = Vec::from_iter(others.map(|(other, _)| other));
    if !others.is_empty() {
        let outcomes = tuning::on_all_cores(others.into_iter(), |others| {
            // The library's handles belong to one thread.
            let file = H5File::open(path)?;
            for (name, out) in others {
                let dataset = file.dataset(name)?;
                with_width!(dataset, T => dataset.read_raw_into::<T>(bytemuck::cast_slice_mut(out))?);
            }
            // Unmapping is no part of a load, and the end of the process does it.
            std::mem::forget(file);
            Ok(())
        });
        outcomes.into_iter().collect::<Result<()>>()?;
    }
    Ok(Loaded { datasets, buffers })
}

fn view(dataset: &H5Dataset) -> Result<Option<Box<dyn Bytes>>> {
    let boxed = with_width!(dataset, T => {
        dataset.read_mapped::<T>().map(|view| Box::new(view) as Box<dyn Bytes>)
    });
    match boxed {
        Err(Hdf5Error::NotViewable(_)) => Ok(None),
        outcome => outcome.map(Some),
    }
}
