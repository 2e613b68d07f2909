//! The ceiling for a URL: plain ranged reads on all connections. It shares the HTTP client with our
//! library, and none of its planning.

use std::ops::Range;
use std::path::PathBuf;

use anyhow::{Context, Result};
use ztensor::SourceFile;

use super::super::mapped::missing;
use super::super::{Read, strategy};
use super::Index;
use super::plan::{Extent, merge};
use crate::model::Scenario::{Blocks, Fastest, FullLoad, Selective, TensorParallel};
use crate::model::{Cache, Mode};
use crate::platform::memory::Arena;
use crate::protocol::Strategy;
use crate::remote;
use crate::worker::{Goal, Sink, Task, share_out};

/// Each with the length of its requests. Without one, every connection gets an equal share.
const STRATEGIES: [(&str, Option<usize>); 2] = [
    ("a range for each connection", None),
    ("ranges of 2 MiB", Some(2 << 20)),
];
const ROWS: &str = "a range for each read";
const MIN_REQUEST: usize = 256 << 10;

pub(super) fn strategies() -> Vec<Strategy> {
    let scenarios = [FullLoad, Fastest, Selective, TensorParallel];
    let each = STRATEGIES.map(|(name, _)| strategy(name, &scenarios, &[Cache::Remote]));
    [each.concat(), strategy(ROWS, &[Blocks], &[Cache::Remote])].concat()
}

pub(super) fn chosen(task: &Task) -> (&'static str, Option<usize>) {
    if let Goal::Blocks(_) = task.goal {
        return (ROWS, None);
    }
    let asked = |it: &(&str, _)| task.strategy.as_deref() == Some(it.0);
    STRATEGIES.into_iter().find(asked).unwrap_or(STRATEGIES[0])
}

/// The files are opened before the timer starts, since their sizes are part of where the bytes lie.
pub(super) fn prepare_read(task: &Task) -> Result<Read<'_>> {
    let (index, location) = (Index::new(task)?, remote::locate(&task.path)?);
    let name = |path: &PathBuf| match *path == task.path {
        true => location.name().into(),
        false => path.clone(),
    };
    let source = location.source();
    let files = remote::open_files(&*source, &Vec::from_iter(index.paths.iter().map(name)))?;
    for file in files.iter().filter(|file| file.as_ref().size() > 0) {
        // Opening brings the first bytes along, which the first read would get for nothing.
        file.as_ref().read_at(0, &mut [0])?;
    }
    let (strategy, request_len) = chosen(task);
    let (transfers, places) = merge(&index.extents);
    Ok(Box::new(move |mut timer| {
        timer.note(format!("by {strategy}"));
        timer.opened();
        let Goal::Blocks(loader) = &task.goal else {
            let arena = load(&files, &transfers, source.concurrency(), request_len)?;
            let bytes = || places.iter().map(|place| &arena[place.clone()]);
            return Ok(timer.finish_with(Mode::Owned, || index.views(bytes())));
        };
        let (index, files) = (&index, &files);
        loader.run(timer, || {
            let mut buffer = Vec::new();
            Ok(move |name: &str, rows: Range<u64>, sink: &mut Sink| {
                let mut entries = index.tensors.iter().zip(&index.extents);
                let found = entries.find(|(tensor, _)| tensor.name == name);
                let (tensor, Extent { file, runs }) = found.with_context(|| missing(name))?;
                let row = runs.bytes() as u64 / tensor.shape[0].max(1);
                buffer.resize(((rows.end - rows.start) * row) as usize, 0);
                (files[*file].as_ref())
                    .read_at(runs.start as u64 + rows.start * row, &mut buffer)?;
                sink.put(tensor.dtype, &buffer)
            })
        })
    }))
}

fn load(
    files: &[Box<dyn SourceFile>],
    transfers: &[Extent],
    connections: usize,
    request_len: Option<usize>,
) -> Result<Arena> {
    let total: usize = transfers.iter().map(|it| it.runs.bytes()).sum();
    // Each transfer may end in a short request, which takes a connection too.
    let shares = connections - transfers.len().saturating_sub(1).min(connections / 2);
    let len = request_len.unwrap_or(total.div_ceil(shares).max(MIN_REQUEST));
    let mut arena = Arena::new(total)?;
    let (mut rest, mut requests) = (&mut arena[..], Vec::new());
    for transfer in transfers {
        let room = rest
            .split_off_mut(..transfer.runs.bytes())
            .unwrap_or_default();
        let parts = room.chunks_mut(len).zip((0..).step_by(len));
        requests.extend(parts.map(|(out, skip)| (transfer, skip, out)));
    }
    requests.sort_by_key(|(.., out)| std::cmp::Reverse(out.len()));
    share_out(connections, requests.into_iter(), |requests| {
        for (&Extent { file, runs }, skip, out) in requests {
            let (file, stretch) = (files[file].as_ref(), runs.stretch(skip..skip + out.len()));
            if runs.is_contiguous() {
                file.read_at(stretch.start as u64, out)?;
                continue;
            }
            let mut rows = vec![0; stretch.len()];
            file.read_at(stretch.start as u64, &mut rows)?;
            runs.gather(&rows, skip, out);
        }
        Ok(())
    })?;
    Ok(arena)
}
