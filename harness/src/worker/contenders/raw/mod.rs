//! The ceiling: no format, and no code shared with the library. Where each tensor lies is known
//! before the timer starts, so only the moving of bytes is timed.

mod blob;
mod strategies;

use std::collections::HashMap;
use std::fs::File;
use std::io::Read as _;
use std::ops::Range;

use anyhow::{Context, Result, bail};

use super::slices::{View, missing};
use super::{Library, Read, Write};
use crate::model::{Dtype, Mode, Scenario, SpooledTensor};
use crate::platform::direct_io::BLOCK;
use crate::platform::memory::{self, Arena, Hint, map_file};
use crate::protocol::{Contender, Measurement, Strategy};
use crate::worker::{Goal, Loader, Sink, Task, Timer, share_out};
use blob::{Blob, LoadPlan, range_of};
use strategies::{Io, STRATEGIES, Split, Way};

pub(super) struct Raw;

impl Library for Raw {
    fn describe(&self, contender: &mut Contender) {
        let describe = |&(name, cache, way): &(&str, _, Way)| Strategy {
            name: name.to_owned(),
            tasks: tasks(way).into_iter().map(str::to_owned).collect(),
            cache,
        };
        contender.strategies = STRATEGIES.iter().map(describe).collect();
    }

    fn prepare_write<'a>(&'a self, task: &'a Task) -> Result<Write<'a>> {
        let (note, Way::Write(io, split)) = choose(task, "write")? else {
            bail!("this strategy does not write");
        };
        let mut spool = File::open(task.manifest()?.spool)?;
        let len = spool.metadata()?.len() as usize;
        let mut bytes = Arena::new(len.next_multiple_of(BLOCK))?;
        spool.read_exact(&mut bytes[..len])?;
        Ok(Box::new(move || {
            blob::write(&bytes, &task.path, io, split).map(|()| Some(note.clone()))
        }))
    }

    fn prepare_read<'a>(&'a self, task: &'a Task) -> Result<Read<'a>> {
        let scenario = match task.goal {
            Goal::Owned => Scenario::FullLoad,
            Goal::Views => Scenario::ZeroCopy,
            Goal::Blocks(_) => Scenario::Blocks,
        };
        let (note, way) = choose(task, scenario.name())?;
        let tensors = Tensors::new(task.wanted()?)?;
        let plan = match way {
            Way::Load(io, _) => LoadPlan::new(&tensors.entries, io),
            _ => LoadPlan::default(),
        };
        Ok(Box::new(move |mut timer| {
            timer.note(note);
            match (way, &task.goal) {
                (Way::Load(io, split), Goal::Owned | Goal::Views) => {
                    let blob = Blob::open(&task.path, io)?;
                    timer.opened();
                    let arena = plan.load(&blob, split)?;
                    let bytes = |index: usize| &arena[plan.places[index].clone()];
                    Ok(timer.finish_with(Mode::Owned, || tensors.views(bytes)))
                }
                (Way::View(hints, populate), Goal::Views) => {
                    view(task, &tensors, hints, populate, timer)
                }
                (Way::MappedRows(whole, each), Goal::Blocks(loader)) => {
                    map_rows(task, &tensors, (whole, each), loader, timer)
                }
                (Way::ReadRows(io), Goal::Blocks(loader)) => {
                    read_rows(task, &tensors, io, loader, timer)
                }
                _ => bail!("this strategy does not do {scenario}"),
            }
        }))
    }
}

fn tasks(way: Way) -> Vec<&'static str> {
    use Scenario::{Blocks, Fastest, FullLoad, Selective, ZeroCopy};
    let scenarios: &[Scenario] = match way {
        Way::Write(..) => return vec!["write"],
        Way::Load(..) => &[FullLoad, Selective, Fastest],
        Way::View(..) => &[ZeroCopy, Fastest],
        Way::MappedRows(..) | Way::ReadRows(_) => &[Blocks],
    };
    scenarios.iter().map(|scenario| scenario.name()).collect()
}

/// The strategy that `task` names, or else the first for `work`, and the note that names it.
fn choose(task: &Task, work: &str) -> Result<(String, Way)> {
    let found = STRATEGIES
        .iter()
        .find(|(name, _, way)| match &task.strategy {
            Some(asked) => asked == name,
            None => tasks(*way).contains(&work),
        });
    let (name, _, way) = found.context("there is no such strategy")?;
    Ok((format!("by {name}"), *way))
}

/// What a format would say about the tensors that a read needs.
struct Tensors {
    entries: Vec<SpooledTensor>,
    dtypes: Vec<Dtype>,
}

impl Tensors {
    fn new(entries: Vec<SpooledTensor>) -> Result<Self> {
        let dtypes = entries.iter().map(SpooledTensor::element_type);
        let dtypes = dtypes.collect::<Result<_>>()?;
        Ok(Self { entries, dtypes })
    }

    fn views<'a>(&'a self, bytes: impl Fn(usize) -> &'a [u8]) -> impl Iterator<Item = View<'a>> {
        self.entries.iter().enumerate().map(move |(index, entry)| {
            let shape = entry.shape.iter().copied();
            View::new(&entry.name, self.dtypes[index], shape, bytes(index))
        })
    }

    /// A way to find the type of a tensor, and where some of its rows lie.
    fn row_finder(&self) -> impl Fn(&str, Range<u64>) -> Result<(Dtype, Range<usize>)> {
        let names = self.entries.iter().map(|entry| entry.name.as_str());
        let indices: HashMap<&str, usize> = names.zip(0..).collect();
        move |name, rows| {
            let index = *indices.get(name).with_context(|| missing(name))?;
            let entry = &self.entries[index];
            let position = |row: u64| (entry.offset + row * entry.row_bytes()) as usize;
            Ok((self.dtypes[index], position(rows.start)..position(rows.end)))
        }
    }
}

fn view(
    task: &Task,
    tensors: &Tensors,
    hints: &[Hint],
    populate: Option<Split>,
    mut timer: Timer,
) -> Result<Measurement> {
    let map = map_file(&task.path)?;
    for &hint in hints {
        memory::advise(&map, hint, 0..map.len());
    }
    timer.opened();
    if let Some(Split(threads, piece)) = populate {
        share_out(threads.count(), (0..map.len()).step_by(piece), |starts| {
            for start in starts {
                memory::advise(&map, Hint::Populate, start..map.len().min(start + piece));
            }
            Ok(())
        })?;
    }
    let bytes = |index: usize| &map[range_of(&tensors.entries[index])];
    Ok(timer.finish_with(Mode::View, || tensors.views(bytes)))
}

fn map_rows(
    task: &Task,
    tensors: &Tensors,
    (whole, each): (&[Hint], &[Hint]),
    loader: &Loader,
    mut timer: Timer,
) -> Result<Measurement> {
    let (map, find) = (map_file(&task.path)?, tensors.row_finder());
    for &hint in whole {
        memory::advise(&map, hint, 0..map.len());
    }
    timer.opened();
    loader.run(timer, || {
        Ok(|name: &str, rows, sink: &mut Sink| {
            let (dtype, range) = find(name, rows)?;
            for &hint in each {
                memory::advise(&map, hint, range.clone());
            }
            sink.put(dtype, &map[range])
        })
    })
}

fn read_rows(
    task: &Task,
    tensors: &Tensors,
    io: Io,
    loader: &Loader,
    mut timer: Timer,
) -> Result<Measurement> {
    let (blob, find) = (&Blob::open(&task.path, io)?, &tensors.row_finder());
    timer.opened();
    loader.run(timer, || {
        let mut buffer = Arena::new(0)?;
        Ok(move |name: &str, rows, sink: &mut Sink| {
            let (dtype, exact) = find(name, rows)?;
            let wide = blob::widen(&exact, io);
            if buffer.len() < wide.len() {
                buffer = Arena::new(wide.len() + BLOCK)?;
            }
            blob.read(wide.start, &mut buffer[..wide.len()])?;
            sink.put(dtype, &buffer[exact.start - wide.start..][..exact.len()])
        })
    })
}
