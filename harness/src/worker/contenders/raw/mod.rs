//! The ceiling: no format, and no code shared with the library. Where each tensor lies is known
//! before the timer starts, so only the moving of bytes is timed.

mod files;
mod plan;
mod remote;
mod strategies;

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::Read as _;
use std::ops::Range;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use super::mapped::{View, missing};
use super::{Library, Read, Write};
use crate::model::{Cache, Mode, SpooledTensor};
use crate::platform::direct_io::BLOCK;
use crate::platform::memory::Arena;
use crate::platform::page_reporting::time_to_rest;
use crate::protocol::{Measurement, Strategy};
use crate::worker::{Call, Goal, Loader, Runs, Sink, Task, Tensor, Timer, Work, sliced_shape};
use files::Files;
use plan::{Extent, Plan};
use strategies::{Io, Method, ON_A_DISK, ON_SLOW_STORAGE, Pages, Way};

pub(super) struct Raw;

impl Library for Raw {
    fn strategies(&self) -> Vec<Strategy> {
        let describe =
            |(name, scenarios, caches, _): &Way| super::strategy(name, scenarios, caches);
        // On a machine that hands no memory back, `idle` is `cold`, and takes its strategies.
        let applies = |it: &Strategy| it.cache != Some(Cache::Idle) || !time_to_rest().is_zero();
        let slow = ON_SLOW_STORAGE
            .iter()
            .flat_map(describe)
            .map(|it| Strategy {
                slow_storage: true,
                ..it
            });
        let on_a_disk = ON_A_DISK.iter().flat_map(describe).filter(applies);
        on_a_disk.chain(slow).chain(remote::strategies()).collect()
    }

    fn takes_urls(&self) -> bool {
        true
    }

    fn call(&self, _: Work, task: &Task) -> Call {
        let name = match ztensor::is_url(&task.path) {
            true => remote::chosen(task).0,
            false => choose(task).map_or("", |(name, _)| name),
        };
        Call::comment(&format!(
            "no library: `{name}` on path, in harness/src/worker/contenders/raw"
        ))
    }

    fn prepare_write<'a>(&'a self, task: &'a Task) -> Result<Write<'a>> {
        let (name, Method::Write(io, split)) = choose(task)? else {
            bail!("this strategy does not write");
        };
        let mut spool = File::open(task.manifest()?.spool)?;
        let len = spool.metadata()?.len() as usize;
        let mut bytes = Arena::new(len.next_multiple_of(BLOCK))?;
        spool.read_exact(&mut bytes[..len])?;
        Ok(Box::new(move || {
            files::write(&bytes, &task.path, io, split).map(|()| Some(format!("by {name}")))
        }))
    }

    fn prepare_read<'a>(&'a self, task: &'a Task) -> Result<Read<'a>> {
        if ztensor::is_url(&task.path) {
            return remote::prepare_read(task);
        }
        let (name, method) = choose(task)?;
        let index = Index::new(task)?;
        let (io, pages, split) = match method {
            Method::Load(io, pages, split) => (io, pages, Some(split)),
            Method::View(pages, split) => (Io::Mapped, pages, Some(split)),
            Method::Rows(io) | Method::Write(io, _) => (io, Pages::Huge, None),
        };
        let plan = split.map(|split| Plan::new(&index.extents, io, split));
        Ok(Box::new(move |mut timer| {
            timer.note(format!("by {name}"));
            let files = Files::open(&index.paths, io, pages)?;
            timer.opened();
            match (method, &plan, &task.goal) {
                (Method::Load(..), Some(plan), _) => {
                    let arena = plan.load(&files, pages)?;
                    let bytes = || plan.places.iter().map(|place| &arena[place.clone()]);
                    Ok(timer.finish_with(Mode::Owned, || index.views(bytes())))
                }
                (Method::View(..), Some(plan), _) => {
                    plan.prefault(&files)?;
                    let view = |&Extent { file, runs }| {
                        files.mapped(file, runs.start..runs.start + runs.bytes())
                    };
                    let bytes: Vec<_> = index.extents.iter().map(view).collect::<Result<_>>()?;
                    Ok(timer.finish_with(Mode::View, || index.views(bytes.iter().copied())))
                }
                (Method::Rows(_), _, Goal::Blocks(loader)) => {
                    index.read_rows(&files, loader, timer)
                }
                _ => bail!("this strategy does not read"),
            }
        }))
    }
}

/// The strategy that `task` names, or else the first that can do it.
fn choose(task: &Task) -> Result<(&'static str, Method)> {
    let found = ON_A_DISK
        .iter()
        .chain(ON_SLOW_STORAGE)
        .find(|(name, scenarios, caches, _)| {
            let can = task
                .scenario
                .map_or(scenarios.is_empty(), |it| scenarios.contains(&it));
            let asked = task.strategy.as_ref();
            can && asked.map_or(*caches != [Cache::Saved], |asked| asked == name)
        });
    let (name, .., method) = found.context("there is no such strategy for this task")?;
    Ok((name, *method))
}

/// What a format would say about the tensors that a read needs, in the order of their files.
struct Index {
    paths: Vec<PathBuf>,
    tensors: Vec<Tensor<'static, [u8; 0]>>,
    extents: Vec<Extent>,
}

impl Index {
    fn new(task: &Task) -> Result<Self> {
        let mut entries = task.wanted()?;
        entries.sort_by(|a, b| (&a.file, a.offset).cmp(&(&b.file, b.offset)));
        let path_of = |entry: &SpooledTensor| entry.file.as_ref().unwrap_or(&task.path).clone();
        let paths = Vec::from_iter(BTreeSet::from_iter(entries.iter().map(path_of)));
        let (mut tensors, mut extents) = (Vec::new(), Vec::new());
        for entry in &entries {
            let len = entry.length as usize;
            let (shape, mut runs) = match &task.goal {
                Goal::Slices(slices) => {
                    let slice = &slices[&entry.name];
                    (
                        sliced_shape(&entry.shape, slice)?,
                        Runs::of(slice, &entry.shape, len)?,
                    )
                }
                _ => (entry.shape[..].into(), Runs::contiguous(0..len)),
            };
            runs.start += entry.offset as usize;
            let own = path_of(entry);
            let file = paths.partition_point(|path| *path < own);
            extents.push(Extent { file, runs });
            tensors.push(Tensor::new(
                entry.name.clone(),
                entry.element_type()?,
                shape,
                [],
            ));
        }
        Ok(Self {
            paths,
            tensors,
            extents,
        })
    }

    fn views<'a>(
        &'a self,
        bytes: impl Iterator<Item = &'a [u8]>,
    ) -> impl Iterator<Item = View<'a>> {
        let tensors = self.tensors.iter().zip(bytes);
        tensors.map(|(tensor, data)| Tensor {
            data,
            ..tensor.borrowed()
        })
    }

    fn read_rows(&self, files: &Files, loader: &Loader, timer: Timer) -> Result<Measurement> {
        let entries = self.tensors.iter().zip(&self.extents);
        let by_name: &HashMap<_, _> = &entries.map(|entry| (&*entry.0.name, entry)).collect();
        loader.run(timer, || {
            let mut reader = files.reader();
            Ok(move |name: &str, rows: Range<u64>, sink: &mut Sink| {
                let (tensor, Extent { file, runs }) =
                    by_name.get(name).with_context(|| missing(name))?;
                let row_bytes = runs
                    .bytes()
                    .checked_div(tensor.shape[0] as usize)
                    .unwrap_or(0);
                let position = |row: u64| runs.start + row as usize * row_bytes;
                let range = position(rows.start)..position(rows.end);
                reader.lend(*file, range, |bytes| sink.put(tensor.dtype, bytes))?
            })
        })
    }
}
