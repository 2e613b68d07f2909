//! Fetching whole files as a download tool does: equal ranges, on all connections at once.

use std::io::Read;
use std::path::PathBuf;

use anyhow::{Context, Result};
use ztensor::{Source, SourceFile};

use crate::platform::threads::share_out;

const MIN_REQUEST: u64 = 1 << 20;
const BUFFER_LEN: u64 = 256 << 10;

/// Opens the files of these names side by side.
pub fn open_files(source: &dyn Source, names: &[PathBuf]) -> Result<Vec<Box<dyn SourceFile>>> {
    let open = |(index, name): (usize, &PathBuf)| {
        let name = name.to_string_lossy();
        let file = source.open(&name).with_context(|| source.describe(&name))?;
        Ok((index, file))
    };
    let opened = share_out(source.concurrency(), names.iter().enumerate(), |names| {
        names.map(open).collect::<Result<Vec<_>>>()
    })?;
    let mut files = Vec::from_iter(opened.into_iter().flatten());
    files.sort_unstable_by_key(|(index, _)| *index);
    Ok(files.into_iter().map(|(_, file)| file).collect())
}

/// Hands `visit` all bytes of the files in any order, each piece with its file's index and its offset.
pub fn fetch(
    source: &dyn Source,
    names: &[PathBuf],
    visit: impl Fn(usize, u64, &[u8]) -> Result<()> + Sync,
) -> Result<()> {
    let files = open_files(source, names)?;
    let sizes = Vec::from_iter(files.iter().map(|file| file.as_ref().size()));
    let (total, connections) = (sizes.iter().sum::<u64>(), source.concurrency() as u64);
    let rounds = total.div_ceil(connections * source.request_size()).max(1);
    let len = total.div_ceil(connections * rounds).max(MIN_REQUEST);
    let ranges = sizes.iter().enumerate().flat_map(|(index, &size)| {
        let starts = (0..size).step_by(len as usize);
        starts.map(move |start| (index, start..size.min(start + len)))
    });
    share_out(
        source.concurrency(),
        Vec::from_iter(ranges).into_iter(),
        |ranges| {
            let mut buffer = vec![0; BUFFER_LEN as usize];
            for (index, range) in ranges {
                let name = || source.describe(&names[index].to_string_lossy());
                let stream = files[index]
                    .as_ref()
                    .stream(range.start, range.end - range.start);
                let mut stream = stream.with_context(name)?;
                for offset in range.clone().step_by(BUFFER_LEN as usize) {
                    let piece = &mut buffer[..BUFFER_LEN.min(range.end - offset) as usize];
                    stream.read_exact(piece).with_context(name)?;
                    visit(index, offset, piece)?;
                }
            }
            Ok(())
        },
    )?;
    Ok(())
}
