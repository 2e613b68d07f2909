//! Every scenario, for a library that hands out slices of a mapped file.

use std::collections::HashMap;

use anyhow::{Context, Result};

use crate::model::Mode;
use crate::protocol::Measurement;
use crate::worker::{Goal, Sink, Task, Tensor, Timer};

pub(super) type View<'a> = Tensor<'a, &'a [u8]>;

/// Ends a read, given views of the tensors that it needs in the order of the file.
pub(super) fn deliver(task: &Task, mut timer: Timer, views: Vec<View>) -> Result<Measurement> {
    match &task.goal {
        Goal::Views => Ok(timer.finish(Mode::View, &views)),
        Goal::Owned => {
            timer.note("copied with one to_vec per tensor");
            let copies: Vec<Vec<u8>> = views.iter().map(|view| view.data.to_vec()).collect();
            Ok(timer.finish_with(Mode::Owned, || {
                views.iter().zip(&copies).map(|(view, copy)| Tensor {
                    data: copy.as_slice(),
                    ..view.borrowed()
                })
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

pub(super) fn missing(name: &str) -> String {
    format!("the file has no tensor {name:?}")
}
