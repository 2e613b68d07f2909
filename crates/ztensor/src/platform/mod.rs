//! Every `unsafe` block and Linux-only call of the library, its vector kernels, and its threads.
//!
//! `linux` and `portable` offer the same functions. The rest of the crate treats each fast path as
//! something that may be refused.

#![allow(unsafe_code)]

mod buffer;
mod cpu;
mod free_memory;
#[cfg(target_os = "linux")]
mod linux;
mod memory;
mod pages;
#[cfg(any(not(target_os = "linux"), test))]
#[cfg_attr(target_os = "linux", allow(dead_code))]
mod portable;
mod positioned;
pub(crate) mod process;
mod threads;
pub(crate) mod tier;

#[cfg(target_os = "linux")]
use linux as os;
#[cfg(not(target_os = "linux"))]
use portable as os;

pub(crate) use buffer::{Buffer, PrivateMappings};
pub(crate) use cpu::{Simd, cores, crc32c_lanes};
pub(crate) use free_memory::free_memory;
pub(crate) use memory::{Arena, Mapping, zeroed_vec};
pub(crate) use os::{
    create_unnamed, is_cached, link_unnamed, open_for_runs, preallocate, prefer_huge_pages,
    prefetch, read_vectored_at, reopen_direct,
};
pub(crate) use pages::{Pages, huge_pages_are_quick};
pub(crate) use positioned::{read_at_least, read_exact_at, sync_folder, write_all_at};
pub(crate) use process::ProcessMutex;
pub(crate) use threads::{DISK_THREADS, Usage, share};

/// The alignment of buffers, offsets and lengths in direct I/O. A disk that needs more refuses the
/// call, and the caller falls back.
pub(crate) const BLOCK: usize = 4096;
