//! The file of `raw`: the spool's bytes, padded to a whole block.

use std::fs::{File, OpenOptions};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result};
use memmap2::Mmap;

use super::strategies::{Io, Split};
use crate::model::SpooledTensor;
use crate::platform::direct_io::{self, BLOCK};
use crate::platform::memory::{Arena, map_file};
use crate::worker::share_out;

fn open(options: &mut OpenOptions, path: &Path, io: Io) -> Result<File> {
    let direct = match io {
        Io::Direct => direct_io::open(&mut options.clone(), path)?,
        _ => None,
    };
    Ok(direct.map_or_else(|| options.open(path), Ok)?)
}

pub(super) fn write(blob: &[u8], path: &Path, io: Io, Split(threads, piece): Split) -> Result<()> {
    let file = open(File::options().write(true).create(true), path, io)?;
    direct_io::reserve(&file, blob.len() as u64);
    share_out(threads.count(), blob.chunks(piece).enumerate(), |pieces| {
        for (index, bytes) in pieces {
            file.write_all_at(bytes, (index * piece) as u64)?;
        }
        Ok(())
    })?;
    Ok(())
}

pub(super) fn range_of(tensor: &SpooledTensor) -> Range<usize> {
    tensor.offset as usize..(tensor.offset + tensor.length) as usize
}

/// The smallest range around `range` that can be read with `io`.
pub(super) fn widen(range: &Range<usize>, io: Io) -> Range<usize> {
    let unit = if io == Io::Direct { BLOCK } else { 1 };
    range.start - range.start % unit..range.end.next_multiple_of(unit)
}

pub(super) enum Blob {
    File(File),
    Map(Mmap),
}

impl Blob {
    pub fn open(path: &Path, io: Io) -> Result<Self> {
        Ok(match io {
            Io::Mapped => Self::Map(map_file(path)?),
            _ => Self::File(open(File::options().read(true), path, io)?),
        })
    }

    pub fn read(&self, offset: usize, out: &mut [u8]) -> Result<()> {
        match self {
            Self::File(file) => file.read_exact_at(out, offset as u64)?,
            Self::Map(map) => {
                let bytes = map.get(offset..offset + out.len());
                out.copy_from_slice(bytes.context("the file is too short")?);
            }
        }
        Ok(())
    }
}

/// The runs of the file that hold some tensors, laid end to end in an arena.
#[derive(Default)]
pub(super) struct LoadPlan {
    /// Each run's offset in the file and its place in the arena.
    runs: Vec<(usize, Range<usize>)>,
    /// Each tensor's place in the arena.
    pub places: Vec<Range<usize>>,
}

impl LoadPlan {
    /// `tensors` are in the order of the file. Neighbours share a run, padding included.
    pub fn new(tensors: &[SpooledTensor], io: Io) -> Self {
        const MAX_PADDING: usize = 64;
        let mut plan = Self::default();
        for exact in tensors.iter().map(range_of) {
            let wide = widen(&exact, io);
            let last = plan.runs.last();
            if last.is_none_or(|(offset, run)| wide.start > offset + run.len() + MAX_PADDING) {
                plan.runs.push((wide.start, plan.len()..plan.len()));
            }
            if let Some((offset, run)) = plan.runs.last_mut() {
                let place = |position: usize| run.start + position - *offset;
                plan.places.push(place(exact.start)..place(exact.end));
                run.end = place(wide.end);
            }
        }
        plan
    }

    fn len(&self) -> usize {
        self.runs.last().map_or(0, |(_, run)| run.end)
    }

    /// Threads take pieces of the arena, not of the file, so that few share a huge page.
    pub fn load(&self, blob: &Blob, Split(threads, piece): Split) -> Result<Arena> {
        let mut arena = Arena::new(self.len())?;
        share_out(
            threads.count(),
            arena.chunks_mut(piece).enumerate(),
            |pieces| {
                for (index, out) in pieces {
                    let (start, end) = (index * piece, index * piece + out.len());
                    let first = self.runs.partition_point(|(_, run)| run.end <= start);
                    for (offset, run) in self.runs[first..]
                        .iter()
                        .take_while(|run| run.1.start < end)
                    {
                        let (from, to) = (run.start.max(start), run.end.min(end));
                        blob.read(
                            offset + from - run.start,
                            &mut out[from - start..to - start],
                        )?;
                    }
                }
                Ok(())
            },
        )?;
        Ok(arena)
    }
}
