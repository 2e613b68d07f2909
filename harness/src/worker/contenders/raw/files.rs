//! Moves bytes to and from the files of `raw`.

use std::fs::{File, OpenOptions};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use memmap2::Mmap;

use super::strategies::{Io, Pages, Split};
use crate::platform::direct_io::{self, BLOCK};
use crate::platform::memory::{Arena, map_file, prefer_huge_pages};
use crate::worker::share_out;

/// Less than this would not fill a huge page, and a direct read into small ones is far slower.
const MIN_STAGING: usize = 2 << 20;

fn open(options: &mut OpenOptions, path: &Path, io: Io) -> Result<File> {
    let direct = match io {
        Io::Direct => direct_io::open(&mut options.clone(), path).transpose(),
        _ => None,
    };
    let file = direct.unwrap_or_else(|| options.open(path));
    file.with_context(|| format!("cannot open {}", path.display()))
}

pub(super) fn write(blob: &[u8], path: &Path, io: Io, Split(threads, piece): Split) -> Result<()> {
    let file = open(File::options().write(true).create(true), path, io)?;
    direct_io::reserve(&file, blob.len() as u64);
    let threads = threads.count();
    // A small file still keeps every thread busy.
    let piece = piece.min((blob.len() / threads + 1).next_multiple_of(BLOCK));
    share_out(threads, blob.chunks(piece).enumerate(), |pieces| {
        for (index, bytes) in pieces {
            file.write_all_at(bytes, (index * piece) as u64)?;
        }
        Ok(())
    })?;
    Ok(())
}

/// What offsets, lengths and addresses must be multiples of.
pub(super) fn unit(io: Io) -> usize {
    if io == Io::Direct { BLOCK } else { 1 }
}

/// The files that a read needs, by number.
pub(super) struct Files<'a> {
    paths: &'a [PathBuf],
    io: Io,
    maps: Vec<Mmap>,
}

impl<'a> Files<'a> {
    pub fn open(paths: &'a [PathBuf], io: Io, pages: Pages) -> Result<Self> {
        let mut maps = Vec::new();
        for path in paths.iter().filter(|_| io == Io::Mapped) {
            let map = map_file(path).with_context(|| format!("cannot map {}", path.display()))?;
            if pages == Pages::Huge {
                prefer_huge_pages(&map);
            }
            maps.push(map);
        }
        Ok(Self { paths, io, maps })
    }

    pub fn mapped(&self, file: usize, range: Range<usize>) -> Result<&[u8]> {
        self.maps[file]
            .get(range)
            .with_context(|| self.too_short(file))
    }

    pub fn reader(&self) -> Reader<'_> {
        Reader {
            files: self,
            current: None,
            staging: None,
        }
    }

    fn too_short(&self, file: usize) -> String {
        format!("{} is too short", self.paths[file].display())
    }
}

/// Reads for one thread. It keeps one file open, since a model may have more than a process can.
pub(super) struct Reader<'a> {
    files: &'a Files<'a>,
    current: Option<(usize, File)>,
    staging: Option<Arena>,
}

impl Reader<'_> {
    /// Fills `out` from `offset` on. The file may end once the first `needed` bytes are there.
    pub fn read(
        &mut self,
        file: usize,
        offset: usize,
        out: &mut [u8],
        needed: usize,
    ) -> Result<()> {
        let files = self.files;
        if files.io == Io::Mapped {
            out.copy_from_slice(files.mapped(file, offset..offset + out.len())?);
            return Ok(());
        }
        let current = match self.current.take() {
            Some(current) if current.0 == file => current,
            _ => (
                file,
                open(File::options().read(true), &files.paths[file], files.io)?,
            ),
        };
        let (_, handle) = self.current.insert(current);
        let mut filled = 0;
        while filled < needed {
            let count = handle.read_at(&mut out[filled..], (offset + filled) as u64)?;
            ensure!(count > 0, files.too_short(file));
            filled += count;
        }
        Ok(())
    }

    /// Lends `range` of a file to `visit`, from the mapping or from a buffer that is reused.
    pub fn lend<T>(
        &mut self,
        file: usize,
        range: Range<usize>,
        visit: impl FnOnce(&[u8]) -> T,
    ) -> Result<T> {
        if self.files.io == Io::Mapped {
            return Ok(visit(self.files.mapped(file, range)?));
        }
        let unit = unit(self.files.io);
        let lead = range.start % unit;
        let (needed, len) = (
            lead + range.len(),
            (lead + range.len()).next_multiple_of(unit),
        );
        let mut staging = match self.staging.take() {
            Some(staging) if staging.len() >= len => staging,
            _ => Arena::new((len + 1).next_multiple_of(MIN_STAGING))?,
        };
        self.read(file, range.start - lead, &mut staging[..len], needed)?;
        let outcome = visit(&staging[lead..needed]);
        self.staging = Some(staging);
        Ok(outcome)
    }
}
