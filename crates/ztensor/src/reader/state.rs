//! The tree of a model's state.

use std::io::{Read, Seek};

use super::Reader;
use crate::{Skipped, State};

impl<R: Read + Seek> Reader<R> {
    /// All that was saved: the containers and plain values of a training checkpoint, with every
    /// tensor as a leaf. A model that has only tensors gives one dict of them.
    pub fn state(&self) -> State {
        self.tensors().state()
    }

    /// Whether the tensors' names say all of [`state`](Self::state), as those of a state dict do.
    pub fn is_flat(&self) -> bool {
        self.tensors().is_flat()
    }

    /// What [`state`](Self::state) lacks beyond the [`skipped`](Self::skipped) entries, such as the
    /// objects that only their own code can rebuild.
    pub fn skipped_state(&self) -> Vec<Skipped> {
        let known = self.skipped().iter().map(|entry| entry.name.as_str());
        let known = hashbrown::HashSet::<_>::from_iter(known);
        let mut found = self.tensors().skipped_state();
        found.retain(|entry| !known.contains(entry.name.as_str()));
        found
    }
}
