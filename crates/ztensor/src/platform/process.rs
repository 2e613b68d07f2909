//! State that a forked child must not inherit, the end of a process, and what is known of others.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{io, mem, process};

use memmap2::MmapMut;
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
    pub(crate) const fn new() -> Self {
        Self(OnceBox::new())
    }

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

/// Runs `handler` when the process exits or `main` returns, while the other threads still run.
pub(crate) fn at_exit(handler: extern "C" fn()) {
    // SAFETY: this is the signature that the C standard gives, and it only stores the pointer.
    unsafe extern "C" {
        safe fn atexit(handler: extern "C" fn()) -> std::ffi::c_int;
    }
    atexit(handler);
}

/// Memory that is filled again and again. A forked child gets none of it: shared pages would have to
/// be copied one by one at the next fill.
pub(crate) fn reusable_memory(len: u64) -> io::Result<MmapMut> {
    let mapped = usize::try_from(len).ok();
    #[allow(unused_mut, reason = "only Linux takes advice")]
    let mut memory = mapped
        .and_then(|len| MmapMut::map_anon(len).ok())
        .ok_or_else(|| {
            let problem = format!("there is not enough memory for a copy of {len} bytes");
            io::Error::new(io::ErrorKind::OutOfMemory, problem)
        })?;
    #[cfg(target_os = "linux")]
    {
        let _ = memory.advise(memmap2::Advice::HugePage);
        // SAFETY: the range is the whole mapping, and a child finds it zeroed, which suits bytes.
        unsafe {
            libc::madvise(
                memory.as_mut_ptr().cast(),
                memory.len(),
                libc::MADV_WIPEONFORK,
            )
        };
    }
    Ok(memory)
}

/// Equal for all processes that see each other under the same ids: those of one boot of one machine,
/// and of one container. `None` where the system does not say.
pub(crate) fn process_space() -> Option<u32> {
    static SPACE: ProcessMutex<Option<Option<u32>>> = ProcessMutex::new();
    *SPACE.lock().get_or_insert_with(|| {
        let mut names = std::fs::read("/proc/sys/kernel/random/boot_id").ok()?;
        let container = std::fs::read_link("/proc/self/ns/pid").ok()?;
        names.extend(container.as_os_str().as_encoded_bytes());
        Some(xxhash_rust::xxh3::xxh3_64(&names) as u32)
    })
}

/// Whether the process of this id, in our [`process_space`], is known to be gone.
pub(crate) fn has_ended(process: i32) -> bool {
    #[cfg(target_os = "linux")]
    return rustix::process::Pid::from_raw(process.max(0))
        .is_some_and(|id| rustix::process::test_kill_process(id) == Err(rustix::io::Errno::SRCH));
    #[cfg(not(target_os = "linux"))]
    return process < 0;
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
