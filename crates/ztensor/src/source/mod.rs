//! Bytes by position: from files, from the caller's [`Source`], or from any `Read + Seek`.

mod file;
mod files;
mod headers;
mod input;
mod local;
mod lookahead;
mod supplied;
mod unpacked;
mod url;
mod window;

use std::io::{self, Read, Seek, SeekFrom};
use std::sync::{Mutex, PoisonError};

use crate::fault::Fault;
pub(crate) use files::{Files, STREAM_NAME, missing_file, path_below};
pub(crate) use input::Input;
pub(crate) use local::{LocalFile, Presence};
pub(crate) use supplied::{Link, SuppliedFile};
pub use supplied::{Source, SourceEntry, SourceFile};
pub use url::{display_name, is_url, without_secrets};
pub(crate) use window::Window;

/// A disk reads through a gap this small faster than it serves another request.
pub(crate) const MAX_SKIPPED: u64 = 64 << 10;

/// A run of bytes in one of the model's files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Extent {
    pub(crate) file: u32,
    pub(crate) offset: u64,
    pub(crate) len: u64,
}

impl Extent {
    /// Whether it lies in what a compressed container held, and so in no file.
    pub(crate) fn is_unpacked(self) -> bool {
        self.file == unpacked::Unpacked::NUMBER
    }

    /// Cannot overflow once the extent is in the catalog.
    pub(crate) fn end(self) -> u64 {
        self.offset + self.len
    }
}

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
            .read_exact_at(self.range.start, &mut buffer[..len])
            // As a fault, so that a decoder above does not take it for damage.
            .map_err(Fault::from)?;
        self.range.start += len as u64;
        Ok(len)
    }
}
