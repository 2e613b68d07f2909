//! Bytes by position, from files or from any `Read + Seek`.

mod file;
mod files;
mod input;
mod lookahead;
mod window;

use std::io::{self, Read, Seek, SeekFrom};
use std::sync::{Mutex, PoisonError};

pub(crate) use file::DataFile;
pub(crate) use files::Files;
pub(crate) use input::Input;
pub(crate) use window::Window;

pub(crate) trait ReadAt {
    fn read_exact_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;
}

impl<R: Read + Seek> ReadAt for Mutex<R> {
    fn read_exact_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        // Every read seeks first, so a panic in an earlier one leaves nothing to repair.
        let mut stream = self.lock().unwrap_or_else(PoisonError::into_inner);
        stream.seek(SeekFrom::Start(offset))?;
        stream.read_exact(buffer)
    }
}

/// A range of a source, as a stream.
pub(crate) struct Section<'a> {
    pub(crate) source: &'a dyn ReadAt,
    pub(crate) range: std::ops::Range<u64>,
}

impl Read for Section<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = (self.range.end - self.range.start).min(buffer.len() as u64) as usize;
        self.source
            .read_exact_at(self.range.start, &mut buffer[..len])?;
        self.range.start += len as u64;
        Ok(len)
    }
}
