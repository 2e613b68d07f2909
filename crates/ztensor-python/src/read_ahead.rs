//! Keeps the disk busy for a program that takes views, or one tensor at a time.
//!
//! A thread brings bytes into the page cache: those of new views, and of tensors that have not been
//! asked for yet. The latter are a guess, so they are earned: each tensor that a program takes pays
//! for a few times its size. A program that wants a few tensors wastes little, and one that wants
//! all of them, in whatever order, soon has the whole file on its way.

use std::collections::HashSet;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError, Weak};
use std::{mem, thread};

use sysinfo::System;
use ztensor::{IoMode, Progress, Request};

use crate::open::Model;
use crate::process::ProcessLocal;

/// The bytes of guesses that each byte taken pays for.
const GUESSES_PER_BYTE: u64 = 3;
/// A program that takes no more tensors than this gets no guesses.
const FEW_TENSORS: usize = 3;
/// A smaller tensor waits for the disk as long as one of this size does.
const MIN_COUNTED: u64 = 256 << 10;
/// A page fault reads about this much by itself.
const MIN_FETCH: u64 = 4 << 20;
/// Guesses wait until they are worth a thread.
const MIN_GUESS: u64 = 32 << 20;

/// Fetching more than this would push out of the cache what was fetched before it is used.
static MAX_AHEAD: LazyLock<u64> = LazyLock::new(|| {
    let Ok(mut system) = System::new() else {
        return 0;
    };
    system.refresh_memory();
    let limit = system.cgroup_limits().map(|limits| limits.total_memory);
    system.total_memory().min(limit.unwrap_or(u64::MAX)) / 2
});

static LEASES: AtomicUsize = AtomicUsize::new(0);

/// Held by the views of one call, or by a reader. Nothing is fetched for a lease that has ended.
pub(crate) struct Lease(());

impl Lease {
    pub(crate) fn new() -> Arc<Self> {
        LEASES.fetch_add(1, Relaxed);
        Arc::new(Self(()))
    }

    /// How many the process holds.
    pub(crate) fn count() -> usize {
        LEASES.load(Relaxed)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        LEASES.fetch_sub(1, Relaxed);
    }
}

pub(crate) struct ReadAhead {
    model: Arc<Model>,
    lease: Arc<Lease>,
    guesser: ProcessLocal<Mutex<Guesser>>,
    queue: ProcessLocal<Arc<Mutex<Queue>>>,
}

#[derive(Default)]
struct Queue {
    jobs: Vec<(Vec<Request>, Weak<Lease>)>,
    has_thread: bool,
}

#[derive(Default)]
struct Guesser {
    /// The tensors that were taken, whole.
    taken: HashSet<String>,
    guessed: HashSet<String>,
    /// Bytes that are paid for, and not yet guessed.
    credit: u64,
    /// Bytes that were guessed, and not yet taken.
    ahead: u64,
    /// Where in the stored order the guesses go on.
    next: Option<usize>,
    /// How many tensors they have passed.
    passed: usize,
}

impl ReadAhead {
    pub(crate) fn new(model: Arc<Model>) -> Self {
        Self {
            model,
            lease: Lease::new(),
            guesser: ProcessLocal::new(Mutex::default()),
            queue: ProcessLocal::new(Arc::default()),
        }
    }

    /// Fetches what was just viewed, which is `bytes` in all, for as long as `lease` lasts.
    pub(crate) fn viewed(&self, requests: Vec<Request>, bytes: u64, lease: &Arc<Lease>) {
        if bytes >= MIN_FETCH && bytes <= *MAX_AHEAD {
            self.fetch(requests, lease);
        }
    }

    /// Notes that a call asks for this whole tensor alone.
    pub(crate) fn taking(&self, name: &str) {
        // A direct read takes nothing from the cache, so the disk would deliver each guess twice.
        if self.model.io_mode == IoMode::Direct {
            return;
        }
        let Some(guesser) = self.guesser.get() else {
            return;
        };
        let guesses = lock(guesser).take(&self.model, name);
        if !guesses.is_empty() {
            self.fetch(guesses, &self.lease);
        }
    }

    fn fetch(&self, requests: Vec<Request>, lease: &Arc<Lease>) {
        let Some(shared) = self.queue.get() else {
            return;
        };
        let mut queue = lock(shared);
        queue.jobs.push((requests, Arc::downgrade(lease)));
        if !queue.has_thread {
            let (model, shared) = (self.model.clone(), shared.clone());
            let thread = thread::Builder::new().name("ztensor-read-ahead".into());
            queue.has_thread = thread.spawn(move || drain(&model, &shared)).is_ok();
        }
    }
}

impl Guesser {
    /// The tensors to fetch now that `name` is taken.
    fn take(&mut self, model: &Model, name: &str) -> Vec<Request> {
        let catalog = model.reader.tensors();
        let Some(object) = catalog.get(name).filter(|_| self.passed < catalog.len()) else {
            return Vec::new();
        };
        if !self.taken.insert(name.to_owned()) {
            return Vec::new();
        }
        if self.guessed.remove(name) {
            self.ahead -= object.byte_len();
        }
        let earned = GUESSES_PER_BYTE.saturating_mul(object.byte_len().max(MIN_COUNTED));
        self.credit = self.credit.saturating_add(earned);
        if self.taken.len() <= FEW_TENSORS || self.credit < MIN_GUESS {
            return Vec::new();
        }

        // From here on, since a stage of a pipeline wants the layers that follow its first.
        let first = || catalog.keys().position(|it| it == name).unwrap_or(0);
        let next = self.next.get_or_insert_with(first);
        let mut guesses = Vec::new();
        let onward = catalog.iter().skip(*next).chain(catalog.iter());
        for (name, object) in onward.take(catalog.len() - self.passed) {
            let len = object.byte_len();
            if !self.taken.contains(name) && len <= *MAX_AHEAD {
                if len > self.credit || self.ahead + len > *MAX_AHEAD {
                    break;
                }
                (self.credit, self.ahead) = (self.credit - len, self.ahead + len);
                self.guessed.insert(name.to_owned());
                guesses.push(Request::new(name));
            }
            (*next, self.passed) = ((*next + 1) % catalog.len(), self.passed + 1);
        }
        guesses
    }
}

/// The thread ends with its work, so that an idle reader leaves none behind for a fork to lose.
fn drain(model: &Model, queue: &Mutex<Queue>) {
    loop {
        let jobs = {
            let mut queue = lock(queue);
            queue.jobs.retain(|(_, lease)| lease.strong_count() > 0);
            queue.has_thread = !queue.jobs.is_empty();
            mem::take(&mut queue.jobs)
        };
        if jobs.is_empty() {
            return;
        }
        let (requests, leases): (Vec<_>, Vec<_>) = jobs.into_iter().unzip();
        let progress = Progress::with_observer(move |progress| {
            if leases.iter().all(|lease| lease.strong_count() == 0) {
                progress.cancel();
            }
        });
        // Whoever reads these bytes meets the same failure, and can report it.
        let requests = model.reader.request(requests.into_iter().flatten());
        let _ = requests.and_then(|requests| requests.progress(progress).prefetch());
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
