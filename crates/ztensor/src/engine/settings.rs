//! What a caller may choose about reading.

use crate::Progress;

/// Whether reads and writes go through the operating system's page cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum IoMode {
    /// A whole model that fits easily in memory is read through the cache, so that the next load is
    /// warm. Other large uncached reads, and large writes, bypass it.
    #[default]
    Auto,
    /// Always use the cache, so that the next load of the file is warm.
    Buffered,
    /// Bypass the cache wherever the file system allows.
    Direct,
}

/// The part of `ReadOptions` that the engine follows.
#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) threads: Option<usize>,
    pub(crate) io_mode: IoMode,
    pub(crate) huge_pages: bool,
    pub(crate) simd: bool,
    pub(crate) verify: bool,
    /// Whether a stream is decoded to its checksum, even for a slice that ends sooner.
    pub(crate) verify_slices: bool,
    pub(crate) progress: Progress,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            threads: None,
            io_mode: IoMode::Auto,
            huge_pages: true,
            simd: true,
            verify: true,
            verify_slices: true,
            progress: Progress::new(),
        }
    }
}
