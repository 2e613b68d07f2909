//! Carries one load to a device through a few host buffers.
//!
//! The library's threads pack the bytes that they read into the buffers. The caller's thread, which
//! alone touches the device, starts the copies out of each full one.

use std::fs::File;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Condvar, Mutex, MutexGuard};
use std::{panic, thread};

use pyo3::prelude::*;
use ztensor::{Error, Progress, Requests};

use crate::error::exception;
use crate::interrupt;

/// The number of a result, an offset in it, and a length. A buffer holds its pieces end to end.
type Piece = (usize, u64, usize);

struct Buffer<'a> {
    number: usize,
    bytes: &'a mut [u8],
    used: usize,
    pieces: Vec<Piece>,
}

struct Ring<'a> {
    /// Those with room, the fullest last. `None` once the caller has given up.
    free: Mutex<Option<Vec<Buffer<'a>>>>,
    is_free: Condvar,
}

/// Runs the load. `upload` takes a buffer's number and its pieces, and gives the number of an
/// earlier one whose copies are done, if any. It must not keep all of them.
pub(crate) fn stream(
    upload: &Bound<PyAny>,
    file: &str,
    requests: Requests<File>,
    buffers: Vec<&mut [u8]>,
) -> PyResult<()> {
    let (py, progress, count) = (upload.py(), Progress::new(), buffers.len());
    let requests = requests.progress(progress.clone());
    let total: u64 = requests.byte_lens().sum();
    let fits_in_one = total <= buffers.first().map_or(0, |it| it.len() as u64);
    let buffers = buffers
        .into_iter()
        .enumerate()
        .map(|(number, bytes)| Buffer {
            number,
            bytes,
            used: 0,
            pieces: Vec::new(),
        });
    let ring = &Ring {
        free: Mutex::new(Some(buffers.collect())),
        is_free: Condvar::new(),
    };
    let (sender, mut full) = mpsc::channel();
    let load = move || {
        requests.stream(|result, offset, bytes| ring.pack(result, offset, bytes, &sender))?;
        let rest = ring.lock().take().into_iter().flatten();
        rest.filter(|it| it.used > 0)
            .for_each(|it| drop(sender.send(it)));
        Ok(())
    };
    if fits_in_one {
        interrupt::run(py, file, total, &progress, load)?;
        return ring.upload_all(upload, &mut full, count);
    }
    thread::scope(|scope| {
        let loader = thread::Builder::new().spawn_scoped(scope, load)?;
        let uploaded = ring.upload_all(upload, &mut full, count);
        progress.cancel();
        *ring.lock() = None;
        ring.is_free.notify_all();
        let loaded = py.detach(|| loader.join());
        let loaded = loaded.unwrap_or_else(|it| panic::resume_unwind(it));
        uploaded.and_then(|()| loaded.map_err(|error| exception(py, error, file)))
    })
}

impl<'a> Ring<'a> {
    fn pack(
        &self,
        result: usize,
        mut offset: u64,
        mut bytes: &[u8],
        full: &Sender<Buffer<'a>>,
    ) -> ztensor::Result<()> {
        while !bytes.is_empty() {
            let is_taken = |free: &mut Option<Vec<_>>| free.as_ref().is_some_and(Vec::is_empty);
            let free = self.is_free.wait_while(self.lock(), is_taken);
            let buffer = free.ok().and_then(|mut it| it.as_mut()?.pop());
            let mut buffer = buffer.ok_or(Error::Cancelled)?;
            let len = bytes.len().min(buffer.bytes.len() - buffer.used);
            buffer.bytes[buffer.used..][..len].copy_from_slice(&bytes[..len]);
            match buffer.pieces.last_mut() {
                Some(last) if (last.0, last.1 + last.2 as u64) == (result, offset) => last.2 += len,
                _ => buffer.pieces.push((result, offset, len)),
            }
            (buffer.used, offset, bytes) = (buffer.used + len, offset + len as u64, &bytes[len..]);
            match buffer.used < buffer.bytes.len() {
                true => self.put_back(buffer),
                false => full.send(buffer).map_err(|_| Error::Cancelled)?,
            }
        }
        Ok(())
    }

    /// Until the load has ended.
    fn upload_all(
        &self,
        upload: &Bound<PyAny>,
        full: &mut Receiver<Buffer<'a>>,
        count: usize,
    ) -> PyResult<()> {
        let mut copying = Vec::from_iter((0..count).map(|_| None));
        loop {
            let waiting = &mut *full;
            match (upload.py()).detach(move || waiting.recv_timeout(interrupt::SIGNAL_INTERVAL)) {
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
                Err(RecvTimeoutError::Timeout) => upload.py().check_signals()?,
                Ok(mut buffer) => {
                    let (number, pieces) = (buffer.number, std::mem::take(&mut buffer.pieces));
                    copying[number] = Some(Buffer { used: 0, ..buffer });
                    let done: Option<usize> = upload.call1((number, pieces))?.extract()?;
                    if let Some(buffer) = done.and_then(|it| copying.get_mut(it)?.take()) {
                        self.put_back(buffer);
                    }
                }
            }
        }
    }

    fn put_back(&self, buffer: Buffer<'a>) {
        if let Some(free) = &mut *self.lock() {
            free.insert(free.partition_point(|it| it.used <= buffer.used), buffer);
        }
        self.is_free.notify_one();
    }

    fn lock(&self) -> MutexGuard<'_, Option<Vec<Buffer<'a>>>> {
        self.free.lock().expect("nothing panics under the lock")
    }
}
