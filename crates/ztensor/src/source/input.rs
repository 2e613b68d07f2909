//! One file, as a format parser sees it.

use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use super::file::DataFile;
use super::files::STREAM_NAME;
use super::unpacked::Unpacked;
use super::{Extent, Link, LocalFile, ReadAt, Section, headers};
use crate::fault::{Cause, Fault, Outcome};
use crate::platform::Arena;
use crate::{Error, Progress};

/// Parsers read by position and never map, so a file that shrinks gives an error, not SIGBUS.
#[derive(Clone)]
pub(crate) struct Input<'a> {
    number: u32,
    /// Where it starts in its origin, if it is only a range of that.
    base: Option<u64>,
    len: u64,
    origin: Origin<'a>,
    opening: Arc<Opening>,
}

#[derive(Clone)]
enum Origin<'a> {
    File(Arc<DataFile>),
    Stream(&'a dyn ReadAt),
    /// With the file that the container lies in.
    Unpacked(Arc<Unpacked>, Option<Arc<DataFile>>),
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
            base: None,
            len: file.len(),
            origin: Origin::File(file),
            opening,
        }
    }

    pub(super) fn of_stream(stream: &'a dyn ReadAt, len: u64, opening: Arc<Opening>) -> Self {
        Self {
            number: 0,
            base: None,
            len,
            origin: Origin::Stream(stream),
            opening,
        }
    }

    /// What this container held.
    pub(super) fn of_unpacked(&self, unpacked: Arc<Unpacked>, range: Range<u64>) -> Input<'static> {
        Input {
            number: Unpacked::NUMBER,
            base: Some(range.start),
            len: range.end - range.start,
            origin: Origin::Unpacked(unpacked, self.file().cloned()),
            opening: self.opening.clone(),
        }
    }

    /// A range as a file of its own. It keeps the name and the path of the whole.
    pub(crate) fn slice(&self, offset: u64, len: u64, what: &str) -> Outcome<Self> {
        self.require(offset, len, what)?;
        Ok(Self {
            base: Some(self.base() + offset),
            len,
            ..self.clone()
        })
    }

    fn base(&self) -> u64 {
        self.base.unwrap_or(0)
    }

    fn file(&self) -> Option<&Arc<DataFile>> {
        match &self.origin {
            Origin::File(file) => Some(file),
            Origin::Stream(_) => None,
            Origin::Unpacked(_, file) => file.as_ref(),
        }
    }

    pub(crate) fn len(&self) -> u64 {
        self.len
    }

    /// On disk or within a source, so only [`Files`](super::Files) can follow it.
    pub(crate) fn path(&self) -> Option<&Path> {
        self.file().map(|file| &*file.path)
    }

    /// What errors call this file.
    pub(crate) fn name(&self) -> String {
        self.file()
            .map_or(STREAM_NAME, |file| &file.name)
            .to_owned()
    }

    /// A range of this file. The catalog checks that it is within bounds.
    ///
    /// In a slice, the extent's offset counts in the whole file. [`offset_of`](Self::offset_of)
    /// leads back.
    #[inline]
    pub(crate) fn extent(&self, offset: u64, len: u64) -> Extent {
        let offset = match self.base {
            None => offset,
            Some(base) if offset.saturating_add(len) <= self.len => base + offset,
            // The catalog only knows where the whole file ends.
            Some(_) => u64::MAX,
        };
        Extent {
            file: self.number,
            offset,
            len,
        }
    }

    /// Where one of its extents starts in this file.
    pub(crate) fn offset_of(&self, extent: Extent) -> u64 {
        extent.offset - self.base()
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

    /// Whether each jump in it costs a request that has to wait.
    pub(crate) fn is_remote(&self) -> bool {
        matches!(self.origin, Origin::File(_)) && self.opening.link.is_some()
    }

    /// As [`is_remote`](Self::is_remote), or on slow storage and not cached.
    pub(crate) fn is_slow(&self) -> bool {
        let is_cold = |file: &Arc<DataFile>| file.local().is_some_and(LocalFile::was_cold);
        self.is_remote() || matches!(&self.origin, Origin::File(file) if is_cold(file))
    }

    /// Starts to fetch `len` bytes at each offset. Near ones join, in ranges of up to `max_len`.
    pub(crate) fn prefetch_scattered(
        &self,
        offsets: impl Iterator<Item = u64>,
        len: u64,
        max_len: u64,
    ) {
        /// Headers this close are fetched as one range, since a disk skips so little no faster.
        const MAX_GAP: u64 = 32 << 10;
        let (mut offsets, mut is_first, mut ranges) = (offsets.peekable(), true, Vec::new());
        while let Some(start) = offsets.next() {
            let span = |last: u64| (last - start).saturating_add(len);
            let mut last = start;
            while let Some(next) = offsets
                .next_if(|&next| next >= last && next - last <= MAX_GAP && span(next) <= max_len)
            {
                last = next;
            }
            // Headers that all share a page or two come with the first read.
            if !is_first || offsets.peek().is_some() || last - start > 4096 {
                ranges.push((start, span(last)));
            }
            is_first = false;
        }
        self.announce(&ranges);
    }

    /// Starts to fetch a range that will be read soon, so that scattered headers load together.
    pub(crate) fn prefetch(&self, offset: u64, len: u64) {
        self.announce(&[(offset, len)]);
    }

    fn announce(&self, ranges: &[(u64, u64)]) {
        let (Origin::File(file), false) = (&self.origin, ranges.is_empty()) else {
            return;
        };
        let ranges = ranges.iter().map(|&(offset, len)| {
            let start = offset.saturating_add(self.base());
            start..start + len.min(self.len.saturating_sub(offset))
        });
        if let Some(file) = file.local() {
            file.announce(ranges);
        } else if self.opening.link.is_some() {
            ranges.for_each(|range| file.headers().announce(range));
        }
    }
}

impl ReadAt for Input<'_> {
    fn read_exact_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let offset = offset + self.base();
        let read = match &self.origin {
            Origin::Unpacked(unpacked, _) => unpacked.read_exact_at(offset, buffer),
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
