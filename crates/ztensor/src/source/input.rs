//! One file, as a format parser sees it.

use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use super::file::DataFile;
use super::files::STREAM_NAME;
use super::{Extent, Link, ReadAt, Section, headers};
use crate::fault::{Cause, Fault, Outcome};
use crate::platform::{self, Arena};
use crate::{Error, Progress};

/// Parsers read by position and never map, so a file that shrinks gives an error, not SIGBUS.
#[derive(Clone)]
pub(crate) struct Input<'a> {
    number: u32,
    len: u64,
    origin: Origin<'a>,
    opening: Arc<Opening>,
}

#[derive(Clone)]
enum Origin<'a> {
    File(Arc<DataFile>),
    Stream(&'a dyn ReadAt),
}

/// What all the inputs of a model share.
#[derive(Default)]
pub(super) struct Opening {
    pub(super) link: Option<Link>,
    pub(super) progress: Progress,
    /// Detection and parsers try one reading after another, and could take a failed read for a
    /// file of another kind. So the first failure is kept here, and fails the opening.
    failure: Mutex<Option<Error>>,
}

impl Opening {
    pub(super) fn new(link: Option<Link>, progress: Progress) -> Self {
        Self {
            link,
            progress,
            failure: Mutex::default(),
        }
    }

    pub(super) fn read_header(
        &self,
        file: &DataFile,
        offset: u64,
        buffer: &mut [u8],
    ) -> io::Result<()> {
        let Some(link) = self.link else {
            return self.read(file, offset, buffer);
        };
        let origin = headers::Origin {
            file,
            len: file.len(),
            link,
            progress: &self.progress,
        };
        file.headers().read(origin, offset, buffer)
    }

    fn read(&self, from: &dyn ReadAt, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.progress.check().map_err(Fault::from)?;
        self.progress.count_request(buffer.len() as u64, false);
        from.read_exact_at(offset, buffer)
    }

    pub(super) fn take_failure(&self) -> Option<Error> {
        self.failure().take()
    }

    fn failure(&self) -> std::sync::MutexGuard<'_, Option<Error>> {
        self.failure.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<'a> Input<'a> {
    pub(super) fn of_file(number: u32, file: Arc<DataFile>, opening: Arc<Opening>) -> Self {
        Self {
            number,
            len: file.len(),
            origin: Origin::File(file),
            opening,
        }
    }

    pub(super) fn of_stream(stream: &'a dyn ReadAt, len: u64, opening: Arc<Opening>) -> Self {
        Self {
            number: 0,
            len,
            origin: Origin::Stream(stream),
            opening,
        }
    }

    pub(crate) fn len(&self) -> u64 {
        self.len
    }

    /// On disk or within a source, so only [`Files`](super::Files) can follow it.
    pub(crate) fn path(&self) -> Option<&Path> {
        match &self.origin {
            Origin::File(file) => Some(&file.path),
            Origin::Stream(_) => None,
        }
    }

    /// What errors call this file.
    pub(crate) fn name(&self) -> String {
        match &self.origin {
            Origin::File(file) => file.name.clone(),
            Origin::Stream(_) => STREAM_NAME.to_owned(),
        }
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
        Ok(self.read_exact_at(offset, buffer)?)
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
            source: self,
            range: offset..offset + len,
        })
    }

    /// Starts to fetch a range that will be read soon, so that scattered headers load together.
    pub(crate) fn prefetch(&self, offset: u64, len: u64) {
        let Origin::File(file) = &self.origin else {
            return;
        };
        let len = len.min(self.len.saturating_sub(offset));
        if let Some(file) = file.local() {
            // Only a hint: the read that follows reports any failure.
            let _ = file.with_handle(|handle| platform::prefetch(handle, offset, len));
        } else if self.opening.link.is_some() {
            file.headers().announce(offset..offset + len);
        }
    }
}

impl ReadAt for Input<'_> {
    fn read_exact_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let read = match &self.origin {
            Origin::File(file) => self.opening.read_header(file, offset, buffer),
            Origin::Stream(stream) => self.opening.read(*stream, offset, buffer),
        };
        read.map_err(|error| {
            let fault = Fault::from(error);
            if let Cause::Truncated(_) = fault.cause() {
                return fault.into();
            }
            let stand_in = io::Error::other(fault.to_string());
            let mut failure = self.opening.failure();
            failure.get_or_insert_with(|| fault.in_file(&self.name()));
            stand_in
        })
    }
}
