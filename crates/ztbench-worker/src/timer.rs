//! The timed span of one sample.

use std::time::Instant;

use crate::protocol::{Digest, Measurement, Mode};
use crate::touch;
use crate::usage::{self, Usage};

/// A tensor that a read has delivered, whose bytes live for `'a`.
pub trait Delivered<'a> {
    fn data(&self) -> &'a [u8];

    /// Called only after the timer has stopped.
    fn digest(&self) -> Digest;
}

/// A running timer. A read hands its tensors to it, so they and all that they borrow from are
/// still alive when it stops.
pub struct Timer<'a> {
    usage: Usage,
    open_ns: Option<u64>,
    note: Option<String>,
    /// Called once the counters are taken. Nothing is hashed or freed until it returns.
    hold: &'a mut dyn FnMut(),
    start_ns: u64,
    start: Instant,
}

impl<'t> Timer<'t> {
    pub(crate) fn start(hold: &'t mut dyn FnMut()) -> Self {
        Self {
            usage: Usage::now(),
            open_ns: None,
            note: None,
            hold,
            start_ns: usage::monotonic_ns(),
            start: Instant::now(),
        }
    }

    /// Ends the open stage: the library knows what the file holds.
    pub fn opened(&mut self) {
        self.open_ns = Some(nanoseconds_since(self.start));
    }

    /// Tells the reader of the row something about how the library was called.
    pub fn note(&mut self, note: impl Into<String>) {
        self.note = Some(note.into());
    }

    pub fn finish<'a, T>(self, mode: Mode, tensors: &'a [T]) -> Measurement
    where
        &'a T: Delivered<'a>,
    {
        self.finish_with(mode, || tensors.iter())
    }

    /// Ends the read stage, touches every page of `tensors`, stops, and only then hashes them.
    /// One iterator serves both, so that no contender can deliver bytes that were not touched.
    pub fn finish_with<'a, Tensors>(self, mode: Mode, tensors: impl Fn() -> Tensors) -> Measurement
    where
        Tensors: Iterator<Item: Delivered<'a>>,
    {
        let read_until = nanoseconds_since(self.start);
        touch(tensors().map(|tensor| tensor.data()));
        let stopped = self.stop();
        Measurement {
            read_ns: Some(read_until - stopped.open_ns.unwrap_or(0)),
            touch_ns: Some(stopped.total_ns - read_until),
            mode: Some(mode),
            tensors: tensors().map(|tensor| tensor.digest()).collect(),
            ..stopped
        }
    }

    /// Ends a write, or a read whose pages have been touched.
    pub fn stop(self) -> Measurement {
        let total_ns = nanoseconds_since(self.start);
        let used = self.usage.growth();
        let memory = usage::peak_memory();
        (self.hold)();
        Measurement {
            total_ns,
            start_ns: Some(self.start_ns),
            open_ns: self.open_ns,
            note: self.note,
            cpu_ns: used.cpu_ns,
            minor_faults: used.minor_faults,
            major_faults: used.major_faults,
            disk_read_bytes: used.disk_read_bytes,
            peak_memory_bytes: memory.map(|peak| peak.total),
            private_memory_bytes: memory.map(|peak| peak.private),
            ..Measurement::default()
        }
    }
}

fn nanoseconds_since(start: Instant) -> u64 {
    start.elapsed().as_nanos() as u64
}
