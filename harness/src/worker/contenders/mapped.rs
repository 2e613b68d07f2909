//! Every scenario, for a library that hands out views of a mapped file.

use std::collections::HashMap;

use anyhow::{Context, Result, bail};
use memmap2::Mmap;

use super::Unsupported;
use super::tuning::{self, Buffers};
use crate::model::{Mode, Slice};
use crate::platform::memory::map_file;
use crate::protocol::Measurement;
use crate::worker::{Goal, Runs, Sink, Task, Tensor, Timer, ValueType, sliced_shape};

pub(super) type View<'a> = Tensor<'a, &'a [u8]>;

/// Maps the file, or each of its shards.
pub(super) fn map_files(task: &Task) -> Result<Vec<Mmap>> {
    Ok(task.files().map(map_file).collect::<Result<_, _>>()?)
}

/// Ends a read, given views of the tensors that it needs in the order of the file.
pub(super) fn deliver(task: &Task, mut timer: Timer, mut views: Vec<View>) -> Result<Measurement> {
    let mut bytes = Vec::new();
    if task.is_tuned {
        bytes.extend(views.iter().map(|view| view.data));
        tuning::advise(&bytes);
    }
    match &task.goal {
        Goal::Views => {
            if task.is_tuned {
                tuning::prefault(&bytes);
            }
            Ok(timer.finish(Mode::View, &views))
        }
        Goal::Owned if task.is_tuned => {
            let copies = Buffers::copy_of(&bytes)?;
            Ok(finish_copies(timer, &views, || copies.iter()))
        }
        Goal::Owned if let Some(to) = task.cast => {
            timer.note("each view is cast with the crate half, on one thread");
            let cast = |view: &mut View| match view.dtype {
                ValueType::Plain(from) if from.is_float() => {
                    view.dtype = to.into();
                    from.cast(view.data, to)
                }
                _ => view.data.to_vec(),
            };
            let copies = Vec::from_iter(views.iter_mut().map(cast));
            Ok(finish_copies(timer, &views, || {
                copies.iter().map(Vec::as_slice)
            }))
        }
        Goal::Owned => {
            timer.note("copied with one to_vec per tensor");
            let copies: Vec<Vec<u8>> = views.iter().map(|view| view.data.to_vec()).collect();
            Ok(finish_copies(timer, &views, || {
                copies.iter().map(Vec::as_slice)
            }))
        }
        Goal::Slices(slices) => {
            let cut = |view: &mut View| {
                let slice = &slices[&*view.name];
                check_sliceable(view.dtype, view.shape.len(), slice)?;
                view.flatten_blocks();
                let runs = Runs::of(slice, &view.shape, view.data.len())?;
                view.shape = sliced_shape(&view.shape, slice)?;
                Ok(runs)
            };
            let runs: Vec<Runs> = views.iter_mut().map(cut).collect::<Result<_>>()?;
            if task.is_tuned {
                let mut copies = Buffers::new(runs.iter().map(|runs| runs.bytes()))?;
                copies.fill(|index, skip, out| {
                    let stretch = runs[index].stretch(skip..skip + out.len());
                    runs[index].gather(&bytes[index][stretch], skip, out);
                });
                return Ok(finish_copies(timer, &views, || copies.iter()));
            }
            timer.note("each slice is copied from a view");
            let copies = views
                .iter()
                .zip(runs)
                .map(|(view, runs)| runs.to_vec(view.data));
            let copies = Vec::from_iter(copies);
            Ok(finish_copies(timer, &views, || {
                copies.iter().map(Vec::as_slice)
            }))
        }
        Goal::Blocks(loader) => {
            let by_name: HashMap<_, _> = views.iter().map(|view| (&*view.name, view)).collect();
            loader.run(timer, || {
                Ok(|name: &str, rows, sink: &mut Sink| {
                    let view = by_name.get(name).with_context(|| missing(name))?;
                    sink.put(view.dtype, view.rows(rows)?)
                })
            })
        }
    }
}

fn finish_copies<'a, Copies: Iterator<Item = &'a [u8]>>(
    timer: Timer,
    views: &'a [View],
    copies: impl Fn() -> Copies,
) -> Measurement {
    timer.finish_with(Mode::Owned, || {
        let pairs = views.iter().zip(copies());
        pairs.map(|(view, data)| Tensor {
            data,
            ..view.borrowed()
        })
    })
}

/// Refuses a slice that counts in the arrays that store a tensor, and not in its values.
pub(super) fn check_sliceable(dtype: ValueType, rank: usize, slice: &Slice) -> Result<()> {
    if dtype == ValueType::Other && slice.axis.is_some_and(|axis| axis + 1 >= rank) {
        bail!(Unsupported(format!(
            "tensor {:?} has no columns of a plain type",
            slice.name
        )));
    }
    Ok(())
}

pub(super) fn missing(name: &str) -> String {
    format!("the file has no tensor {name:?}")
}
