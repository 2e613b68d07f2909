//! What a caller may choose about reading.

use crate::Progress;

/// Whether reads and writes go through the operating system's page cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum IoMode {
    /// Reads fill the cache only where that costs them little, as on slow storage, and bypass it
    /// on a fast disk or when memory is short. Large writes bypass it.
    #[default]
    Auto,
    /// Always use the cache, so that the next load of the file is warm.
    Buffered,
    /// Bypass the cache wherever the file system allows. This suits a model that is loaded once.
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
    pub(crate) read_ahead: bool,
    pub(crate) refuse_overflow: bool,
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
            read_ahead: true,
            refuse_overflow: false,
            progress: Progress::new(),
        }
    }
}
