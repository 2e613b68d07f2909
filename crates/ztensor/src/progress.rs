//! Watching and cancelling a load or a save.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::{Error, Result};

type Observer = Box<dyn Fn(&Progress) + Send + Sync>;

/// Watches and cancels a load or a save, and counts what it did.
///
/// Clones share one state, so one thread can watch while another works. The figures add up over
/// all the calls that were given the same `Progress`.
#[derive(Clone, Default)]
pub struct Progress(Arc<State>);

#[derive(Default)]
struct State {
    cancelled: AtomicBool,
    done: AtomicU64,
    total: AtomicU64,
    requests: AtomicU64,
    bytes: AtomicU64,
    direct_bytes: AtomicU64,
    decoded_bytes: AtomicU64,
    observer: Option<Observer>,
}

/// What a load or a save did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Reads or writes that went to a file or a [`Source`](crate::Source).
    pub requests: u64,
    /// The bytes that those moved, with any gaps that were read to save requests.
    pub bytes: u64,
    /// Those of the bytes that bypassed the page cache.
    pub direct_bytes: u64,
    /// Bytes that came out of a decompressor or a filter, whether they were kept or not.
    pub decoded_bytes: u64,
}

impl Progress {
    /// One with nothing done yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// One that calls `observer` after every few megabytes. The call comes from whichever thread
    /// did the work, and may [`cancel`](Self::cancel).
    pub fn with_observer(observer: impl Fn(&Self) + Send + Sync + 'static) -> Self {
        Self(Arc::new(State {
            observer: Some(Box::new(observer)),
            ..State::default()
        }))
    }

    /// Makes the running calls, and all later ones, stop with [`Error::Cancelled`].
    pub fn cancel(&self) {
        self.0.cancelled.store(true, Relaxed);
    }

    /// Whether [`cancel`](Self::cancel) was called.
    pub fn is_cancelled(&self) -> bool {
        self.0.cancelled.load(Relaxed)
    }

    /// The bytes of tensors that are loaded or saved so far.
    pub fn done(&self) -> u64 {
        self.0.done.load(Relaxed)
    }

    /// The bytes of tensors that were asked for so far.
    pub fn total(&self) -> u64 {
        self.0.total.load(Relaxed)
    }

    /// What was done so far.
    pub fn counters(&self) -> Counters {
        Counters {
            requests: self.0.requests.load(Relaxed),
            bytes: self.0.bytes.load(Relaxed),
            direct_bytes: self.0.direct_bytes.load(Relaxed),
            decoded_bytes: self.0.decoded_bytes.load(Relaxed),
        }
    }

    pub(crate) fn expect(&self, bytes: u64) {
        self.0.total.fetch_add(bytes, Relaxed);
    }

    /// Notes finished bytes and tells the observer. Fails once the work is cancelled.
    pub(crate) fn advance(&self, bytes: u64) -> Result<()> {
        self.0.done.fetch_add(bytes, Relaxed);
        if let Some(observer) = &self.0.observer {
            observer(self);
        }
        self.check()
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.is_cancelled() {
            return Err(Error::Cancelled);
        }
        Ok(())
    }

    pub(crate) fn count_request(&self, bytes: u64, direct: bool) {
        self.0.requests.fetch_add(1, Relaxed);
        self.0.bytes.fetch_add(bytes, Relaxed);
        if direct {
            self.0.direct_bytes.fetch_add(bytes, Relaxed);
        }
    }

    pub(crate) fn count_decoded(&self, bytes: u64) {
        self.0.decoded_bytes.fetch_add(bytes, Relaxed);
    }
}

// Released types that hold one, such as `ReadOptions`, may cross `catch_unwind`. The state is only
// counters, which no panic leaves half written.
impl std::panic::UnwindSafe for Progress {}
impl std::panic::RefUnwindSafe for Progress {}

impl fmt::Debug for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Progress")
            .field("done", &self.done())
            .field("total", &self.total())
            .field("cancelled", &self.is_cancelled())
            .field("counters", &self.counters())
            .finish()
    }
}
