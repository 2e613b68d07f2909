//! The timed span of one sample.

use std::hint::black_box;
use std::time::Instant;

use rustix::param::page_size;
use smallvec::SmallVec;

use super::Tensor;
use crate::model::Mode;
use crate::platform::usage::{self, Usage};
use crate::protocol::Measurement;
use crate::remote::{self, Traffic};

/// A running timer. A read hands its tensors to it, so they and all that they borrow from are
/// still alive when it stops.
pub struct Timer<'a> {
    usage: Usage,
    traffic: Traffic,
    open_ns: Option<u64>,
    note: Option<String>,
    /// Called once the counters are taken. Nothing is hashed or freed until it returns.
    hold: &'a mut dyn FnMut(),
    start_ns: u64,
    start: Instant,
}

impl<'t> Timer<'t> {
    pub(super) fn start(hold: &'t mut dyn FnMut()) -> Self {
        Self {
            traffic: remote::traffic(),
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

    pub fn finish(self, mode: Mode, tensors: &[Tensor<impl AsRef<[u8]>>]) -> Measurement {
        self.finish_with(mode, || tensors.iter().map(Tensor::borrowed))
    }

    /// Ends the read stage, touches every page of `tensors`, stops, and only then hashes them.
    pub fn finish_with<'a, Tensors>(self, mode: Mode, tensors: impl Fn() -> Tensors) -> Measurement
    where
        Tensors: Iterator<Item = Tensor<'a, &'a [u8]>>,
    {
        let read_until = nanoseconds_since(self.start);
        in_batches(tensors().map(|tensor| tensor.data), touch);
        let stopped = self.stop();
        Measurement {
            read_ns: Some(read_until - stopped.open_ns.unwrap_or(0)),
            touch_ns: Some(stopped.total_ns - read_until),
            mode: Some(mode),
            tensors: tensors().map(|tensor| tensor.digest()).collect(),
            ..stopped
        }
    }

    pub(super) fn stop(self) -> Measurement {
        let total_ns = nanoseconds_since(self.start);
        let used = self.usage.growth();
        let memory = usage::peak_memory();
        let traffic = remote::traffic().since(self.traffic);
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
            requests: traffic.map(|it| it.requests),
            fetched_bytes: traffic.map(|it| it.bytes),
            peak_memory_bytes: memory.map(|peak| peak.total),
            private_memory_bytes: memory.map(|peak| peak.private),
            ..Measurement::default()
        }
    }
}

pub(super) fn nanoseconds_since(start: Instant) -> u64 {
    start.elapsed().as_nanos() as u64
}

/// Lets the cache misses of several tensors overlap. Otherwise the time to touch small ones would
/// depend on how much code their contender runs between two of them.
fn in_batches<T>(items: impl Iterator<Item = T>, mut visit: impl FnMut(T)) {
    let mut batch = SmallVec::<[T; 64]>::new();
    for item in items {
        batch.push(item);
        if batch.len() == batch.inline_size() {
            batch.drain(..).for_each(&mut visit);
        }
    }
    batch.into_iter().for_each(visit);
}

/// Reads one byte of each page, so that a lazy mapping pays for its faults.
pub(super) fn touch(bytes: &[u8]) {
    // A slice that starts within a page can end in one that the steps do not reach.
    let in_steps = |step| {
        let samples = bytes.iter().step_by(step).chain(bytes.last());
        samples.fold(0, |all, byte| all ^ byte)
    };
    // A known step makes a quicker loop, and this loop is most of the time of a warm view.
    black_box(match page_size() {
        4096 => in_steps(4096),
        other => in_steps(other),
    });
}

#[cfg(test)]
mod tests {
    use super::in_batches;

    #[test]
    fn batches_leave_out_no_tensor() {
        for count in [0, 1, 63, 64, 65, 128, 200] {
            let mut visited = Vec::new();
            in_batches(0..count, |item| visited.push(item));
            assert_eq!(visited, Vec::from_iter(0..count));
        }
    }
}
