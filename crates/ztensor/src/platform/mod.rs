//! Every `unsafe` block and system call of the library.
//!
//! `linux` and `portable` offer the same functions. The rest of the crate treats each fast path as
//! something that may be refused.

#![allow(unsafe_code)]

#[cfg(target_os = "linux")]
mod linux;
mod memory;
#[cfg(any(not(target_os = "linux"), test))]
#[cfg_attr(target_os = "linux", allow(dead_code))]
mod portable;
mod positioned;

#[cfg(target_os = "linux")]
use linux as os;
#[cfg(not(target_os = "linux"))]
use portable as os;

pub(crate) use memory::{Arena, Mapping, zeroed_vec};
pub(crate) use os::{
    create_unnamed, link_unnamed, preallocate, prefer_huge_pages, prefetch, read_vectored_at,
    reopen_direct,
};
pub(crate) use positioned::{read_at_least, read_exact_at, sync_folder, write_all_at};

/// The alignment of buffers, offsets and lengths in direct I/O. A disk that needs more refuses the
/// call, and the caller falls back.
pub(crate) const BLOCK: usize = 4096;

/// The cores that this process may use.
pub(crate) fn cores() -> usize {
    static CORES: std::sync::OnceLock<usize> = std::sync::OnceLock::new();
    *CORES.get_or_init(|| std::thread::available_parallelism().map_or(1, usize::from))
}

/// Runs `kernel`, compiled for the widest vectors that this CPU has if `allowed`.
/// The kernel must be `#[inline(always)]` to gain from that.
#[inline]
pub(crate) fn vectorized(allowed: bool, kernel: impl FnOnce()) {
    #[cfg(target_arch = "x86_64")]
    if allowed && std::arch::is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2(kernel: impl FnOnce()) {
            kernel();
        }
        // SAFETY: the CPU has AVX2, as checked just above.
        return unsafe { with_avx2(kernel) };
    }
    let _ = allowed;
    kernel();
}
