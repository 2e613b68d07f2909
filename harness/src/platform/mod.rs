//! System calls and `unsafe`, one topic a file. Linux paths have fallbacks for other Unix systems.

pub mod direct_io;
pub mod disk;
pub mod host;
pub mod memory;
pub mod page_cache;
pub mod page_reporting;
pub mod priming;
pub mod process_group;
pub mod process_tree;
pub mod processor_cache;
pub mod signals;
pub mod threads;

pub use ztbench_worker::usage;
