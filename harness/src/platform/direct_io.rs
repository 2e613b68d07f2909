//! File access that goes around the page cache.

use std::fs::{File, OpenOptions};
use std::io;
use std::path::Path;

/// Buffers, offsets and lengths that are multiples of this suit every common disk.
pub const BLOCK: usize = 4096;

/// Gives `None` where the system or the file system has no direct I/O.
#[cfg(target_os = "linux")]
pub fn open(options: &mut OpenOptions, path: &Path) -> io::Result<Option<File>> {
    use std::os::unix::fs::OpenOptionsExt;

    match options.custom_flags(libc::O_DIRECT).open(path) {
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// Gives `None` where the system or the file system has no direct I/O.
#[cfg(not(target_os = "linux"))]
pub fn open(_: &mut OpenOptions, _: &Path) -> io::Result<Option<File>> {
    Ok(None)
}

/// Gives the file its blocks ahead of time, where that is possible, so that writers need not
/// take turns to extend it. A full disk shows in the writes that follow.
pub fn reserve(file: &File, len: u64) {
    #[cfg(target_os = "linux")]
    if rustix::fs::fallocate(file, rustix::fs::FallocateFlags::empty(), 0, len).is_ok() {
        return;
    }
    file.set_len(len).ok();
}
