//! System calls and `unsafe`, one topic a file. Linux paths have portable fallbacks.

pub mod host;
pub mod page_cache;
pub mod process_group;
