//! Reads and writes by position, which threads can share a handle for.

use std::fs::File;
use std::io;
#[cfg(unix)]
use std::os::unix::fs::FileExt;
#[cfg(windows)]
use std::os::windows::fs::FileExt;
use std::path::Path;

#[cfg(unix)]
const READ_AT: fn(&File, &mut [u8], u64) -> io::Result<usize> = File::read_at;
#[cfg(unix)]
const WRITE_AT: fn(&File, &[u8], u64) -> io::Result<usize> = File::write_at;
#[cfg(windows)]
const READ_AT: fn(&File, &mut [u8], u64) -> io::Result<usize> = File::seek_read;
#[cfg(windows)]
const WRITE_AT: fn(&File, &[u8], u64) -> io::Result<usize> = File::seek_write;

/// Fills at least `needed` bytes of the buffer. A direct read asks for whole blocks, and the last
/// block of a file is short.
pub(crate) fn read_at_least(
    file: &File,
    offset: u64,
    buffer: &mut [u8],
    needed: usize,
) -> io::Result<()> {
    repeat_until(needed, io::ErrorKind::UnexpectedEof, |done| {
        READ_AT(file, &mut buffer[done..], offset + done as u64)
    })
}

pub(crate) fn read_exact_at(file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
    read_at_least(file, offset, buffer, buffer.len())
}

pub(crate) fn write_all_at(file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    repeat_until(bytes.len(), io::ErrorKind::WriteZero, |done| {
        WRITE_AT(file, &bytes[done..], offset + done as u64)
    })
}

fn repeat_until(
    total: usize,
    stalled: io::ErrorKind,
    mut transfer: impl FnMut(usize) -> io::Result<usize>,
) -> io::Result<()> {
    let mut done = 0;
    while done < total {
        match transfer(done) {
            Ok(0) => return Err(stalled.into()),
            Ok(count) => done += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Makes a rename in `folder` durable, where the system can sync a folder at all.
pub(crate) fn sync_folder(folder: &Path) -> io::Result<()> {
    let Ok(handle) = File::open(folder) else {
        return Ok(());
    };
    match handle.sync_all() {
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported
            ) =>
        {
            Ok(())
        }
        result => result,
    }
}
