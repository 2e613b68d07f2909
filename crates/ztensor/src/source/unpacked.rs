//! What compressed containers hold, decoded once while the model is opened.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::{PoisonError, RwLock};

use super::{ReadAt, SourceFile};
use crate::fault::{Cause, Fault, Outcome};
use crate::platform;

/// More than this goes to a temporary file without a name.
const MAX_IN_MEMORY: u64 = 64 << 20;

/// The contents of all of a model's containers, end to end.
pub(super) struct Unpacked {
    /// That of the first container.
    pub(super) name: String,
    /// Only opening writes, so a fork during a read leaves nothing locked against the child's reads.
    bytes: RwLock<Bytes>,
}

enum Bytes {
    InMemory(Vec<u8>),
    /// Always used by position, since forked processes share its offset.
    Spilled(File),
}

impl Unpacked {
    /// The file number of its extents.
    pub(super) const NUMBER: u32 = u32::MAX;

    pub(super) fn new(name: String) -> Self {
        Self {
            name,
            bytes: RwLock::new(Bytes::InMemory(Vec::new())),
        }
    }

    /// Writes all that `decoder` gives from `start` on. `check` sees each length before it is kept.
    pub(super) fn append(
        &self,
        start: u64,
        mut decoder: impl Read,
        check: impl Fn(u64) -> Outcome<()>,
    ) -> Outcome<Range<u64>> {
        let (mut buffer, mut len) = (vec![0; 64 << 10], 0);
        loop {
            // Not under the lock, since the decoder may be reading an outer container from here.
            let piece = match decoder.read(&mut buffer).map_err(undecodable)? {
                0 => return Ok(start..start + len),
                filled => &buffer[..filled],
            };
            check(len + piece.len() as u64)?;
            let mut bytes = self.bytes.write().unwrap_or_else(PoisonError::into_inner);
            bytes.write_at(start + len, piece).map_err(|error| {
                let message = format!("it cannot be unpacked into the temporary folder: {error}");
                Cause::Io(io::Error::new(error.kind(), message))
            })?;
            len += piece.len() as u64;
        }
    }
}

impl Bytes {
    fn write_at(&mut self, offset: u64, piece: &[u8]) -> io::Result<()> {
        match self {
            Self::Spilled(file) => platform::write_all_at(file, offset, piece),
            Self::InMemory(bytes) if offset + piece.len() as u64 <= MAX_IN_MEMORY => {
                bytes.truncate(offset as usize);
                bytes.extend_from_slice(piece);
                Ok(())
            }
            Self::InMemory(bytes) => {
                let file = tempfile::tempfile()?;
                platform::write_all_at(&file, 0, bytes)?;
                *self = Self::Spilled(file);
                self.write_at(offset, piece)
            }
        }
    }
}

fn undecodable(error: io::Error) -> Fault {
    Fault::carried_by(error).unwrap_or_else(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof => Fault::truncated("the end of its compressed data"),
        _ => Fault::malformed(format_args!("its compressed data is damaged: {error}")),
    })
}

impl ReadAt for Unpacked {
    fn read_exact_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        match &*self.bytes.read().unwrap_or_else(PoisonError::into_inner) {
            Bytes::InMemory(bytes) => SourceFile::read_at(bytes, offset, buffer),
            Bytes::Spilled(file) => platform::read_exact_at(file, offset, buffer),
        }
    }
}
