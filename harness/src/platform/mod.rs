//! System calls and `unsafe`, one topic a file. Linux paths have portable fallbacks.

pub mod direct_io;
pub mod host;
pub mod memory;
pub mod page_cache;
pub mod process_group;
pub mod usage;
