//! One file, as a format parser sees it.

use std::path::Path;
use std::sync::Arc;

use super::{DataFile, ReadAt, Section};
use crate::catalog::Extent;
use crate::fault::{Fault, Outcome};
use crate::platform::{self, Arena};

/// Parsers read by position and never map, so a file that shrinks gives an error, not SIGBUS.
#[derive(Clone)]
pub(crate) struct Input<'a> {
    number: u32,
    len: u64,
    origin: Origin<'a>,
}

#[derive(Clone)]
enum Origin<'a> {
    File(Arc<DataFile>),
    Stream(&'a dyn ReadAt),
}

impl<'a> Input<'a> {
    pub(super) fn of_file(number: u32, file: Arc<DataFile>) -> Self {
        Self {
            number,
            len: file.len(),
            origin: Origin::File(file),
        }
    }

    pub(super) fn of_stream(stream: &'a dyn ReadAt, len: u64) -> Self {
        Self {
            number: 0,
            len,
            origin: Origin::Stream(stream),
        }
    }

    pub(crate) fn len(&self) -> u64 {
        self.len
    }

    pub(crate) fn path(&self) -> Option<&Path> {
        match &self.origin {
            Origin::File(file) => Some(&file.path),
            Origin::Stream(_) => None,
        }
    }

    /// What errors call this file.
    pub(crate) fn name(&self) -> String {
        super::files::name_of(self.path())
    }

    /// A range of this file. The catalog checks that it is within bounds.
    pub(crate) fn extent(&self, offset: u64, len: u64) -> Extent {
        Extent {
            file: self.number,
            offset,
            len,
        }
    }

    /// Fails, saying that the file ends before `what`, unless the range is in the file.
    #[inline]
    pub(crate) fn require(&self, offset: u64, len: u64, what: &str) -> Outcome<()> {
        match offset.checked_add(len) {
            Some(end) if end <= self.len => Ok(()),
            _ => Err(Fault::truncated(what)),
        }
    }

    pub(crate) fn read_into(&self, offset: u64, buffer: &mut [u8], what: &str) -> Outcome<()> {
        self.require(offset, buffer.len() as u64, what)?;
        Ok(self.source().read_exact_at(offset, buffer)?)
    }

    pub(crate) fn read_array<const N: usize>(&self, offset: u64, what: &str) -> Outcome<[u8; N]> {
        let mut bytes = [0; N];
        self.read_into(offset, &mut bytes, what)?;
        Ok(bytes)
    }

    /// Reads a whole header. The range is checked before anything is allocated.
    pub(crate) fn read(&self, offset: u64, len: u64, what: &str) -> Outcome<Arena> {
        self.require(offset, len, what)?;
        let mut bytes = Arena::new(len, true)?;
        self.read_into(offset, &mut bytes, what)?;
        Ok(bytes)
    }

    pub(crate) fn section(&self, offset: u64, len: u64, what: &str) -> Outcome<Section<'_>> {
        self.require(offset, len, what)?;
        Ok(Section {
            source: self.source(),
            range: offset..offset + len,
        })
    }

    /// Starts to fetch a range that will be read soon, so that scattered headers load together.
    pub(crate) fn prefetch(&self, offset: u64, len: u64) {
        if let Origin::File(file) = &self.origin {
            let len = len.min(self.len.saturating_sub(offset));
            // Only a hint: the read that follows reports any failure.
            let _ = file.with_handle(|handle| platform::prefetch(handle, offset, len));
        }
    }

    fn source(&self) -> &dyn ReadAt {
        match &self.origin {
            Origin::File(file) => &**file,
            Origin::Stream(stream) => *stream,
        }
    }
}
