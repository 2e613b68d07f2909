//! State that a forked child inherits but must not touch.

use std::{mem, process};

/// A value with threads or locks, which stay behind in a fork. A child can neither use nor drop it.
pub(crate) struct ProcessLocal<T> {
    process: u32,
    value: Option<T>,
}

impl<T> ProcessLocal<T> {
    pub(crate) fn new(value: T) -> Self {
        Self {
            process: process::id(),
            value: Some(value),
        }
    }

    /// `None` in any process but the one that made it.
    pub(crate) fn get(&self) -> Option<&T> {
        (self.value.as_ref()).filter(|_| self.process == process::id())
    }
}

impl<T> Drop for ProcessLocal<T> {
    fn drop(&mut self) {
        if self.get().is_none() {
            mem::forget(self.value.take());
        }
    }
}
