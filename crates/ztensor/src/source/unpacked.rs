//! What compressed containers hold, decoded once while the model is opened.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use tempfile::SpooledTempFile;

use super::ReadAt;
use crate::fault::{Cause, Fault, Outcome};

/// More than this goes to a temporary file without a name.
const MAX_IN_MEMORY: usize = 64 << 20;

/// The contents of all of a model's containers, end to end.
pub(super) struct Unpacked {
    /// That of the first container.
    pub(super) name: String,
    bytes: Mutex<SpooledTempFile>,
}

impl Unpacked {
    /// The file number of its extents.
    pub(super) const NUMBER: u32 = u32::MAX;

    pub(super) fn new(name: String) -> Self {
        Self {
            name,
            bytes: Mutex::new(SpooledTempFile::new(MAX_IN_MEMORY)),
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
            let mut bytes = self.bytes.lock().unwrap_or_else(PoisonError::into_inner);
            let written =
                (bytes.seek(SeekFrom::Start(start + len))).and_then(|_| bytes.write_all(piece));
            written.map_err(|error| {
                let message = format!("it cannot be unpacked into the temporary folder: {error}");
                Cause::Io(io::Error::new(error.kind(), message))
            })?;
            len += piece.len() as u64;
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
        self.bytes.read_exact_at(offset, buffer)
    }
}
