//! State that a forked child must not inherit.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{mem, process};

use once_cell::race::OnceBox;

/// A lock around a value that each process starts afresh.
///
/// A fork copies an ordinary lock as it is, and leaves behind the thread that would release it.
#[derive(Default)]
pub(crate) struct ProcessMutex<T: Default>(OnceBox<Generation<T>>);

struct Generation<T: Default> {
    process: u32,
    value: Mutex<T>,
    descendant: ProcessMutex<T>,
}

impl<T: Default> ProcessMutex<T> {
    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        let process = process::id();
        let generation = self.0.get_or_init(|| {
            Box::new(Generation {
                process,
                value: Mutex::default(),
                descendant: Self::default(),
            })
        });
        if generation.process != process {
            return generation.descendant.lock();
        }
        (generation.value.lock()).unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T: Default> Drop for Generation<T> {
    fn drop(&mut self) {
        // An ancestor's value may be half changed.
        if self.process != process::id() {
            mem::forget(mem::take(&mut self.value));
        }
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_child_gets_a_free_lock_and_a_fresh_value() {
        let mutex = ProcessMutex::<u8>::default();
        let mut held = mutex.lock();
        *held = 7;
        let mut status = -1;
        // SAFETY: the child only allocates, which the C library keeps working, and then exits.
        unsafe {
            let child = libc::fork();
            if child == 0 {
                libc::alarm(20);
                libc::_exit((*mutex.lock()).into());
            }
            libc::waitpid(child, &mut status, 0);
        }
        drop(held);
        assert_eq!((status, *mutex.lock()), (0, 7));
    }
}
