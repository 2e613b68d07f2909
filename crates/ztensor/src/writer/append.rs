//! Continues an existing file.
//!
//! The format keeps its footer last, so a file that grows in place is unreadable from its first new
//! byte until its last. A copy that replaces it has no such moment.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use std::sync::Mutex;

use super::manifest::Manifest;
use super::{FileSink, WriteOptions};
use crate::catalog::Builder;
use crate::fault::{Fault, Outcome};
use crate::formats::zt::container::{self, Version};
use crate::{Limits, formats};

/// A sink that holds the old blobs, their length, and the old manifest.
pub(super) fn resume(path: &Path, options: &WriteOptions) -> Outcome<(FileSink, u64, Manifest)> {
    let original = lock(path)?;
    let mut builder = Builder::new(Limits::default());
    // Through the locked handle, since some systems let no other read a locked file.
    let stream = Mutex::new(&original);
    let input = builder
        .files
        .adopt_stream(&stream, original.metadata()?.len());
    let refuse = || {
        Fault::unsupported("only .zt 1.1 and 1.2 files can be appended to; convert this one first")
    };
    if input.read_array(0, "its magic number").ok() != Some(container::MAGIC) {
        return Err(refuse());
    }
    let old = container::read_manifest(&input, &builder.limits)?;
    if old.version != Version::V1_2 {
        return Err(refuse());
    }
    // Proves that every blob lies in the part that is kept.
    formats::zt::parse(&input, &mut builder)?;
    drop(input);

    let manifest = Manifest::resume(&old.bytes)?;
    let mut sink = FileSink::create(path, options)?;
    sink.inherit(original, old.data_end)?;
    Ok((sink, old.data_end, manifest))
}

/// Two appends at once would each replace the file, and one's tensors would be lost.
fn lock(path: &Path) -> io::Result<File> {
    let busy = || {
        io::Error::new(
            io::ErrorKind::ResourceBusy,
            "another writer is appending to this file",
        )
    };
    let file = File::options().read(true).write(true).open(path)?;
    // Any other error means that the file system has no locks.
    if let Err(TryLockError::WouldBlock) = file.try_lock() {
        return Err(busy());
    }
    // An append that ended between the open and the lock has left a longer file at the path.
    if file.metadata()?.len() != path.metadata()?.len() {
        return Err(busy());
    }
    Ok(file)
}
