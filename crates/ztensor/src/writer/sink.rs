//! The fast path to a file: whole buffers, written directly from several threads.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::mem;
use std::path::Path;
use std::sync::Arc;

use super::WriteOptions;
use super::original::Original;
use super::pipeline::{Job, Pipeline};
use super::publish::Draft;
use crate::platform::{self, Arena, BLOCK};
use crate::{IoMode, Progress};

const BUFFER_LEN: usize = 2 << 20;
/// The first buffer is small, so that a small file costs little.
const FIRST_BUFFER_LEN: usize = 256 << 10;
/// A disk wants several writes in its queue.
const WRITE_THREADS: usize = 4;
/// From this offset on there are twice as many, whose buffers a shorter file would not repay.
const LONG_FILE: u64 = 128 << 20;
/// Space is reserved in steps that double between these sizes. Cutting off a larger excess takes time.
const RESERVE_STEPS: (u64, u64) = (32 << 20, 1 << 30);

/// The destination of [`Writer::create`](crate::Writer::create) and [`Writer::append`](crate::Writer::append).
pub struct FileSink {
    /// Before `draft`, so that the threads stop before an unfinished file is removed.
    writes: Pipeline<BufferWrite>,
    most_threads: usize,
    draft: Draft,
    handles: Arc<Handles>,
    buffer: Arena,
    filled: usize,
    /// Where `buffer` belongs.
    offset: u64,
    /// Where the reserved space ends, or `None` if none can be reserved.
    reserved: Option<u64>,
    sync: bool,
    /// The file that this one is an edit of.
    original: Option<Original>,
}

struct Handles {
    buffered: File,
    direct: Option<File>,
    /// A pipe or a device, which is written in order.
    sequential: bool,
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
    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let direct = self.write_either_way(offset, bytes)?;
        self.progress.count_request(bytes.len() as u64, direct);
        Ok(())
    }

    /// Returns whether the bytes bypassed the page cache.
    fn write_either_way(&self, offset: u64, bytes: &[u8]) -> io::Result<bool> {
        if self.sequential {
            return (&self.buffered).write_all(bytes).map(|()| false);
        }
        let direct = self.direct.as_ref().filter(|_| bytes.len() >= BUFFER_LEN);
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
        let (draft, buffered) = Draft::begin(path)?;
        let sequential = draft.is_special();
        let bypass = !sequential && options.io_mode != IoMode::Buffered;
        let direct = bypass
            .then(|| platform::reopen_direct(&buffered, true))
            .flatten();
        // Space may only be reserved where the excess can be cut off again.
        let reserved = (direct.is_some() && buffered.set_len(0).is_ok()).then_some(0);
        let most_threads = match sequential {
            true => 1,
            false => options.threads.unwrap_or(usize::MAX).min(2 * WRITE_THREADS),
        };
        Ok(Self {
            writes: Pipeline::new(most_threads.min(WRITE_THREADS)),
            most_threads,
            draft,
            handles: Arc::new(Handles {
                buffered,
                direct,
                sequential,
                progress: options.progress.clone(),
            }),
            buffer: Arena::new(FIRST_BUFFER_LEN as u64, false)?,
            filled: 0,
            offset: 0,
            reserved,
            sync: options.sync,
            original: None,
        })
    }

    /// Starts the file with the first `len` bytes of `original`, which the kernel copies or shares.
    pub(super) fn inherit(&mut self, mut original: &File, len: u64) -> io::Result<()> {
        let whole_blocks = len - len % BLOCK as u64;
        original.seek(SeekFrom::Start(0))?;
        if io::copy(
            &mut original.take(whole_blocks),
            &mut &self.handles.buffered,
        )? != whole_blocks
        {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        (self.offset, self.filled) = (whole_blocks, (len - whole_blocks) as usize);
        platform::read_exact_at(original, whole_blocks, &mut self.buffer[..self.filled])?;
        Ok(())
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

    /// Writes what is left and syncs it. The file is then whole, but still out of sight.
    pub(super) fn complete(mut self) -> io::Result<Draft> {
        self.flush()?;
        if self.reserved != Some(0) && self.handles.direct.is_some() {
            let len = self.offset + self.filled as u64;
            if self.handles.buffered.metadata()?.len() > len {
                self.handles.buffered.set_len(len)?;
            }
        }
        if self.sync && !self.draft.is_special() {
            self.handles.buffered.sync_all()?;
        }
        Ok(self.draft)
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
        let reused = if self.writes.is_full() {
            self.writes.next()?
        } else {
            None
        };
        self.buffer = match reused {
            Some(done) => done.buffer,
            None => Arena::new(BUFFER_LEN as u64, true)?,
        };
        Ok(())
    }

    /// Direct writes that extend a file run one at a time, so it is extended ahead of them.
    fn reserve_past(&mut self, start: u64) {
        if self.reserved.is_some_and(|reserved| reserved < self.offset) {
            let step = start.clamp(RESERVE_STEPS.0, RESERVE_STEPS.1);
            // Running out of space here is no error: the data itself may still fit.
            self.reserved = platform::preallocate(&self.handles.buffered, start, step)
                .ok()
                .map(|()| start + step);
        }
    }
}

impl Write for FileSink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.filled == self.buffer.len() {
            if self.filled == FIRST_BUFFER_LEN {
                let first = mem::replace(&mut self.buffer, Arena::new(BUFFER_LEN as u64, true)?);
                self.buffer[..first.len()].copy_from_slice(&first);
            } else {
                self.send_buffer()?;
            }
        }
        let len = bytes.len().min(self.buffer.len() - self.filled);
        // Stores that bypass the processor's cache make a save up to a tenth slower on EPYC.
        self.buffer[self.filled..][..len].copy_from_slice(&bytes[..len]);
        self.filled += len;
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        // A buffered write would hold up the direct ones, so it comes last.
        while self.writes.next()?.is_some() {}
        self.handles.write(self.offset, &self.buffer[..self.filled])
    }
}
