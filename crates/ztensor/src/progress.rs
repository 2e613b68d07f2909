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
pub struct Progress {
    state: Arc<State>,
    /// Set for work that nobody has asked for yet.
    skips_totals: bool,
}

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
        let state = State {
            observer: Some(Box::new(observer)),
            ..State::default()
        };
        Self {
            state: Arc::new(state),
            skips_totals: false,
        }
    }

    /// Makes the running calls, and all later ones, stop with [`Error::Cancelled`].
    pub fn cancel(&self) {
        self.state.cancelled.store(true, Relaxed);
    }

    /// Whether [`cancel`](Self::cancel) was called.
    pub fn is_cancelled(&self) -> bool {
        self.state.cancelled.load(Relaxed)
    }

    /// The bytes of tensors that are loaded or saved so far.
    pub fn done(&self) -> u64 {
        self.state.done.load(Relaxed)
    }

    /// The bytes of tensors that were asked for so far.
    pub fn total(&self) -> u64 {
        self.state.total.load(Relaxed)
    }

    /// What was done so far.
    pub fn counters(&self) -> Counters {
        Counters {
            requests: self.state.requests.load(Relaxed),
            bytes: self.state.bytes.load(Relaxed),
            direct_bytes: self.state.direct_bytes.load(Relaxed),
            decoded_bytes: self.state.decoded_bytes.load(Relaxed),
        }
    }

    /// One that counts requests and can be cancelled, but adds nothing to `done` and `total`.
    pub(crate) fn without_totals(&self) -> Self {
        Self {
            state: self.state.clone(),
            skips_totals: true,
        }
    }

    pub(crate) fn expect(&self, bytes: u64) {
        let bytes = if self.skips_totals { 0 } else { bytes };
        self.state.total.fetch_add(bytes, Relaxed);
    }

    /// Notes finished bytes and tells the observer. Fails once the work is cancelled.
    pub(crate) fn advance(&self, bytes: u64) -> Result<()> {
        let bytes = if self.skips_totals { 0 } else { bytes };
        self.state.done.fetch_add(bytes, Relaxed);
        if let Some(observer) = &self.state.observer {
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
        self.state.requests.fetch_add(1, Relaxed);
        self.state.bytes.fetch_add(bytes, Relaxed);
        if direct {
            self.state.direct_bytes.fetch_add(bytes, Relaxed);
        }
    }

    pub(crate) fn count_decoded(&self, bytes: u64) {
        self.state.decoded_bytes.fetch_add(bytes, Relaxed);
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
