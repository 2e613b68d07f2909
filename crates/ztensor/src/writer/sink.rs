//! The fast path to a file: whole buffers, written directly from several threads.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::mem;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use super::WriteOptions;
use super::original::Original;
use super::pipeline::{Job, Pipeline};
use super::publish::{Draft, Storage};
use crate::platform::{self, Arena, BLOCK};
use crate::{IoMode, Progress};

const BUFFER_LEN: usize = 2 << 20;
/// A mount runs one write to a file at a time, but sends the parts of a long one side by side. Its two
/// buffers have the first of these sizes, and the second from that offset on.
const MOUNT_BUFFER_LENS: (usize, usize, u64) = (32 << 20, 64 << 20, 640 << 20);
/// The first buffer grows with the file up to here, so that a small file costs little. No less than
/// this bypasses the page cache.
const SMALL_LEN: usize = 256 << 10;
/// A disk wants several writes in its queue.
const WRITE_THREADS: usize = 4;
/// From this offset on there are twice as many, whose buffers a shorter file would not repay.
const LONG_FILE: u64 = 128 << 20;
/// Space is reserved in steps that grow between these sizes. Each step waits for the writes under way,
/// and cutting off a large excess takes time too.
const RESERVE_STEPS: (u64, u64) = (32 << 20, 1 << 30);

/// The destination of [`Writer::create`](crate::Writer::create) and [`Writer::append`](crate::Writer::append).
pub struct FileSink {
    // In this order, so that the threads stop and the file is closed before it is removed.
    writes: Pipeline<BufferWrite>,
    handles: Arc<Handles>,
    draft: Draft,
    most_threads: usize,
    /// The last bytes always wait here, so the file cannot be whole before it is completed.
    buffer: Arena,
    filled: usize,
    /// Where `buffer` belongs.
    offset: u64,
    /// Where the reserved space ends, or `None` if none can be reserved.
    reserved: Option<u64>,
    /// About how long the file will be, or 0.
    expected_len: u64,
    sync: bool,
    /// The file that this one is an edit of.
    original: Option<Original>,
}

struct Handles {
    buffered: File,
    /// Opened for the first write that is long enough.
    direct: OnceLock<Option<File>>,
    in_order: bool,
    progress: Progress,
}

struct BufferWrite {
    handles: Arc<Handles>,
    offset: u64,
    buffer: Arena,
}

impl Job for BufferWrite {
    type Scratch = ();

    fn run(&mut self, (): &mut ()) -> io::Result<()> {
        self.handles.write(self.offset, &self.buffer)
    }
}

impl Handles {
    fn direct(&self) -> Option<&File> {
        let open = || platform::reopen_direct(&self.buffered, true);
        self.direct.get_or_init(open).as_ref()
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let direct = self.write_either_way(offset, bytes)?;
        self.progress.count_request(bytes.len() as u64, direct);
        Ok(())
    }

    /// Returns whether the bytes bypassed the page cache.
    fn write_either_way(&self, offset: u64, bytes: &[u8]) -> io::Result<bool> {
        if self.in_order {
            return (&self.buffered).write_all(bytes).map(|()| false);
        }
        let direct = (bytes.len() >= SMALL_LEN).then(|| self.direct()).flatten();
        match direct.map(|direct| platform::write_all_at(direct, offset, bytes)) {
            // Some file systems take the flag and then refuse the write.
            Some(Err(error)) if error.kind() == io::ErrorKind::InvalidInput => {}
            Some(result) => return result.map(|()| true),
            None => {}
        }
        platform::write_all_at(&self.buffered, offset, bytes).map(|()| false)
    }
}

impl FileSink {
    pub(super) fn create(path: &Path, options: &WriteOptions) -> io::Result<Self> {
        Ok(Self::new(Draft::begin(path)?, options))
    }

    pub(super) fn new((draft, buffered): (Draft, File), options: &WriteOptions) -> Self {
        let in_order = draft.storage.is_written_in_order();
        let most_threads = options
            .threads
            .unwrap_or(usize::MAX)
            .min(match draft.storage {
                Storage::Local => 2 * WRITE_THREADS,
                Storage::Mounted => 2,
                _ => 1,
            });
        let direct = match in_order || options.io_mode == IoMode::Buffered {
            true => OnceLock::from(None),
            false => OnceLock::new(),
        };
        Self {
            writes: Pipeline::new(most_threads.min(WRITE_THREADS)),
            most_threads,
            handles: Arc::new(Handles {
                buffered,
                direct,
                in_order,
                progress: options.progress.clone(),
            }),
            buffer: Arena::default(),
            filled: 0,
            offset: 0,
            reserved: Some(0),
            expected_len: 0,
            // A store that takes a file as a stream reports a failed upload only to a sync.
            sync: options.sync || in_order,
            draft,
            original: None,
        }
    }

    /// Starts the file with the first `len` bytes of `original`, which the kernel copies or shares.
    pub(super) fn inherit(&mut self, mut original: &File, len: u64) -> io::Result<()> {
        self.offset = len - len % BLOCK as u64;
        original.seek(SeekFrom::Start(0))?;
        let copied = io::copy(&mut original.take(self.offset), &mut &self.handles.buffered)?;
        if copied + io::copy(&mut original.take(len - self.offset), self)? != len {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(())
    }

    /// Lets the space for about `len` bytes be reserved at once.
    pub(super) fn expect(&mut self, len: u64) {
        self.expected_len = len;
    }

    /// Whether others can read the file before it is published.
    pub(super) fn is_in_sight(&self) -> bool {
        matches!(self.draft.storage, Storage::Objects | Storage::Special)
    }

    /// Holds `original` until this file is published, which fails if it has changed by then.
    pub(super) fn keep_locked(&mut self, original: Original) {
        self.original = Some(original);
    }

    /// Writes what is left, and puts the file in its place.
    pub(super) fn publish(mut self) -> io::Result<()> {
        let (original, sync) = (self.original.take(), self.sync);
        let draft = self.complete()?;
        if let Some(original) = &original {
            original.check_unchanged()?;
        }
        draft.publish(sync)
    }

    /// Writes what is left and syncs it. The file is then whole, and only has to be published.
    pub(super) fn complete(mut self) -> io::Result<Draft> {
        let blocks = match self.filled {
            ..SMALL_LEN => 0,
            len => len - len % BLOCK,
        };
        self.write_here(0..blocks)?;
        // A buffered write would hold up the direct ones, so it comes last.
        self.flush()?;
        self.write_here(blocks..self.filled)?;
        let (file, len) = (&self.handles.buffered, self.offset + self.filled as u64);
        if self.reserved != Some(0) && !self.handles.in_order && file.metadata()?.len() > len {
            file.set_len(len)?;
        }
        if self.sync && self.draft.storage != Storage::Special {
            file.sync_all()?;
        }
        Ok(self.draft)
    }

    fn write_here(&self, range: Range<usize>) -> io::Result<()> {
        match range.is_empty() {
            true => Ok(()),
            false => (self.handles).write(self.offset + range.start as u64, &self.buffer[range]),
        }
    }

    /// Replaces the full buffer, for `coming` more bytes.
    fn make_room(&mut self, coming: usize) -> io::Result<()> {
        if self.filled >= BUFFER_LEN {
            return self.send_buffer();
        }
        let len = match self.filled + coming {
            needed @ ..=SMALL_LEN => (2 * needed).max(BLOCK),
            _ => BUFFER_LEN,
        };
        let old = mem::replace(&mut self.buffer, Arena::new(len as u64, true)?);
        self.buffer[..old.len()].copy_from_slice(&old);
        Ok(())
    }

    fn send_buffer(&mut self) -> io::Result<()> {
        let (offset, buffer) = (self.offset, mem::take(&mut self.buffer));
        (self.offset, self.filled) = (offset + buffer.len() as u64, 0);
        self.reserve_past(offset);
        if offset >= LONG_FILE {
            self.writes.allow(self.most_threads);
        }
        self.writes.submit(BufferWrite {
            handles: self.handles.clone(),
            offset,
            buffer,
        });
        let (len, is_full) = match self.draft.storage {
            Storage::Mounted if self.handles.direct().is_some() => {
                let (first, later, from) = MOUNT_BUFFER_LENS;
                let len = if offset < from { first } else { later };
                (len, self.writes.len() >= self.most_threads)
            }
            _ => (BUFFER_LEN, self.writes.is_full()),
        };
        let done = if is_full { self.writes.next()? } else { None };
        self.buffer = match done.filter(|done| done.buffer.len() == len) {
            Some(done) => done.buffer,
            None => Arena::new(len as u64, true)?,
        };
        Ok(())
    }

    /// Direct writes that extend a file run one at a time, so it is extended ahead of them.
    fn reserve_past(&mut self, start: u64) {
        if self.reserved.is_some_and(|reserved| reserved < self.offset) {
            let step = match self.expected_len >= self.offset {
                true => self.expected_len - start,
                false => start.saturating_mul(3).max(RESERVE_STEPS.0),
            };
            let (file, step) = (&self.handles.buffered, step.min(RESERVE_STEPS.1));
            // Running out of space here is no error: the data itself may still fit.
            let is_reserved =
                self.handles.direct().is_some() && platform::preallocate(file, start, step).is_ok();
            self.reserved = is_reserved.then_some(start + step);
        }
    }
}

impl Write for FileSink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.filled == self.buffer.len() && !bytes.is_empty() {
            self.make_room(bytes.len())?;
        }
        let len = bytes.len().min(self.buffer.len() - self.filled);
        // Stores that bypass the processor's cache make a save up to a tenth slower on EPYC.
        self.buffer[self.filled..][..len].copy_from_slice(&bytes[..len]);
        self.filled += len;
        Ok(len)
    }

    /// Waits for the buffers that are on their way. The last one is written when the file ends.
    fn flush(&mut self) -> io::Result<()> {
        while self.writes.next()?.is_some() {}
        Ok(())
    }
}
