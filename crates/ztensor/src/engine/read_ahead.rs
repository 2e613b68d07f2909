//! Keeps the storage busy for a caller who takes one tensor at a time.
//!
//! When a tensor has to be waited for, those that follow it are read with it. They are a guess, so
//! they are earned: a caller who wants a few tensors wastes little, and one who wants all of them,
//! in whatever order, soon gets them in long runs.

use std::collections::HashMap;

use super::placement::Wanted;
use super::{Engine, Settings};
use crate::platform::{self, Buffer};
use crate::source::Extent;
use crate::{Component, Error, Progress, Result};

/// A caller who takes no more tensors than this gets no guesses.
const FEW_TENSORS: usize = 2;
/// The bytes of guesses that each byte of a right guess earns. Any other tensor earns its own size.
const EARNED_BY_A_HIT: u64 = 8;
/// A smaller tensor waits for the storage as long as one of this size does.
const MIN_COUNTED: u64 = 256 << 10;
/// The most that is guessed at once. A tensor of an eighth of it keeps the storage busy by itself.
const MAX_GUESSED: u64 = 256 << 20;
const MAX_TENSOR: u64 = MAX_GUESSED / 8;

#[derive(Default)]
pub(super) struct ReadAhead {
    /// By position in the catalog: whether a tensor was taken or guessed. Each is guessed once at most.
    seen: Vec<bool>,
    /// Guesses that were not taken yet. Those for views are in the page cache, and have no buffer.
    guessed: HashMap<u32, Option<Buffer>>,
    guessed_len: u64,
    /// Whether their checksums were checked.
    verified: bool,
    taken: usize,
    taken_len: u64,
    credit: u64,
    /// The credit at which to look for guesses again. It grows while there are none to make.
    next_try: u64,
    /// Stops the fetching of guesses when the reader is dropped.
    fetching: Progress,
}

impl Drop for ReadAhead {
    fn drop(&mut self) {
        self.fetching.cancel();
    }
}

/// How much a caller lets the guesses that it does not take pile up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Backlog {
    /// As much as it has taken, within a quarter of the memory that is free.
    Growing,
    Fixed,
}

impl Engine<'_> {
    /// A whole dense tensor, if it was guessed or is now worth loading with its followers.
    pub(crate) fn take_ahead(self, object: u32, backlog: Backlog) -> Result<Option<Buffer>> {
        let mut buffer = None;
        match self.take(object, backlog) {
            Taken::Guessed(guessed) => buffer = guessed,
            Taken::WithGuesses(mut objects) => {
                objects.push(object);
                objects.sort_unstable();
                let loaded = self.load_guesses(&objects)?;
                let mut state = self.memo.read_ahead.lock();
                for (other, loaded) in objects.into_iter().zip(loaded) {
                    match state.guessed.get_mut(&other) {
                        _ if other == object => buffer = Some(loaded),
                        Some(place) => *place = Some(loaded),
                        None => {}
                    }
                }
            }
        }
        if let Some(buffer) = &buffer {
            self.options.progress.expect(buffer.len() as u64);
            self.options.progress.advance(buffer.len() as u64)?;
        }
        Ok(buffer)
    }

    /// Notes that a whole tensor is viewed, and fetches the likely next ones in the background.
    pub(crate) fn view_ahead(self, object: u32) {
        if let Taken::WithGuesses(objects) = self.take(object, Backlog::Growing) {
            let fetching = self.memo.read_ahead.lock().fetching.clone();
            self.prefetch_in_background(self.extents(&objects), &fetching);
        }
    }

    /// Gives none if they are damaged, since that may be the fault of a tensor that nobody wants.
    fn load_guesses(self, objects: &[u32]) -> Result<Vec<Buffer>> {
        let options = &Settings {
            progress: self.options.progress.without_totals(),
            ..self.options.clone()
        };
        let wanted = objects.iter().map(|&object| Wanted {
            object,
            region: None,
        });
        match (Engine { options, ..self }).load_apart(&Vec::from_iter(wanted)) {
            Err(error @ (Error::Changed { .. } | Error::Cancelled)) => Err(error),
            Err(Error::Io(error)) if self.files.link().is_some() => Err(Error::Io(error)),
            loaded => Ok(loaded.unwrap_or_default()),
        }
    }

    fn take(self, object: u32, backlog: Backlog) -> Taken {
        let has_latency = self.files.link().is_some();
        if !self.options.read_ahead || !(has_latency || self.files.local(0).is_some()) {
            return Taken::Guessed(None);
        }
        let len = self.catalog.object(object as usize).byte_len();
        let state = &mut *self.memo.read_ahead.lock();
        state.seen.resize(self.catalog.len(), false);
        state.taken += 1;
        state.taken_len = state.taken_len.saturating_add(len);
        let counted = len.max(MIN_COUNTED);
        if let Some(buffer) = state.guessed.remove(&object) {
            state.guessed_len -= len;
            state.credit = state.credit.saturating_add(counted * EARNED_BY_A_HIT);
            return Taken::Guessed(buffer.filter(|_| state.verified || !self.options.verify));
        }
        if std::mem::replace(&mut state.seen[object as usize], true) {
            return Taken::Guessed(None);
        }
        state.credit = state.credit.saturating_add(counted);
        if state.taken <= FEW_TENSORS || len > MAX_TENSOR || state.credit < state.next_try {
            return Taken::Guessed(None);
        }
        let objects = self.guess(state, object, backlog);
        // The system reads ahead too, so the first bytes after a cold tensor may well be cached.
        let is_cold = |&last: &u32| has_latency || self.is_cold(&self.extents(&[last]));
        if !objects.last().is_some_and(is_cold) {
            state.next_try = (2 * state.next_try).clamp(MIN_COUNTED, MAX_TENSOR);
            if !objects.is_empty() || state.credit > MAX_TENSOR {
                state.credit = 0;
            }
            return Taken::Guessed(None);
        }
        state.next_try = 0;
        state.verified = self.options.verify && (state.verified || state.guessed.is_empty());
        for &object in &objects {
            let len = self.catalog.object(object as usize).byte_len();
            state.seen[object as usize] = true;
            state.guessed.insert(object, None);
            state.guessed_len += len;
            state.credit -= len;
        }
        Taken::WithGuesses(objects)
    }

    /// The tensors after `object`, in stored order, as far as they are earned.
    fn guess(self, state: &ReadAhead, object: u32, backlog: Backlog) -> Vec<u32> {
        /// Bounds the search, and the work of a guess, among very many tiny tensors.
        const MAX_LOOKED_AT: usize = 16 << 10;
        let mut allowed = MAX_GUESSED;
        if backlog == Backlog::Growing && state.guessed_len > MAX_GUESSED / 2 {
            let free = platform::free_memory().map_or(0, |it| it.available);
            allowed += state.taken_len.min(free / 4);
        }
        let room = allowed.saturating_sub(state.guessed_len);
        let mut room = room.min(state.credit).min(MAX_GUESSED);
        let onward = (object + 1..self.catalog.len() as u32).chain(0..object);
        let unseen = onward
            .take(MAX_LOOKED_AT)
            .filter(|&it| !state.seen[it as usize]);
        let objects = unseen.map(|it| (it, self.catalog.object(it as usize)));
        let suitable = objects.filter(|(_, it)| it.is_dense() && it.byte_len() <= MAX_TENSOR);
        let earned = suitable.map_while(|(position, object)| {
            room = room.checked_sub(object.byte_len())?;
            Some(position)
        });
        earned.collect()
    }

    fn extents(self, objects: &[u32]) -> Vec<Extent> {
        let data = objects
            .iter()
            .map(|&it| self.catalog.object(it as usize).main());
        data.flat_map(Component::extents).collect()
    }
}

enum Taken {
    /// With its bytes, if those are at hand.
    Guessed(Option<Buffer>),
    WithGuesses(Vec<u32>),
}
