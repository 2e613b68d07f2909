//! What a thread reuses from batch to batch.

use std::fs::File;
use std::io;

use super::batch::IN_CPU_CACHE;
use crate::codec::Decoder;
use crate::platform::Arena;
use crate::source::LocalFile;

/// A disk moves this much into small pages as quickly as into a huge one.
const SMALL_DIRECT_READ: u64 = 64 << 10;

#[derive(Default)]
pub(crate) struct Scratch {
    pub(super) staging: Staging,
    pub(super) decoding: Decoding,
    pub(super) handle: OwnHandle,
}

/// A buffer for bytes that cannot be read straight into place.
#[derive(Default)]
pub(crate) struct Staging {
    bytes: Arena,
    is_contiguous: bool,
}

impl Staging {
    pub(super) fn get(&mut self, len: u64) -> io::Result<&mut [u8]> {
        if (self.bytes.len() as u64) < len {
            *self = Self::default();
            // Batches differ in size, and growing for each would fault in new memory each time.
            self.bytes = Arena::new(
                len.next_power_of_two().min(len.max(16 << 20)),
                len > IN_CPU_CACHE,
            )?;
        }
        Ok(&mut self.bytes[..len as usize])
    }

    /// In huge pages, whatever those cost: a direct read into many small ones is far slower.
    pub(super) fn for_direct_read(&mut self, len: u64) -> io::Result<&mut [u8]> {
        if len > SMALL_DIRECT_READ && !(self.is_contiguous && len <= self.bytes.len() as u64) {
            *self = Self::default();
            (self.bytes, self.is_contiguous) = (Arena::contiguous(len)?, true);
        }
        self.get(len)
    }
}

/// A decoder, and its buffer for frames that do not go to one place whole.
#[derive(Default)]
pub(crate) struct Decoding {
    pub(super) decoder: Decoder,
    pub(super) frame: Vec<u8>,
}

/// A handle that no other thread uses, so that the system sees one reader going on in order.
#[derive(Default)]
pub(super) struct OwnHandle {
    /// The file's number, and whether the handle bypasses the page cache.
    opened_for: Option<(u32, bool)>,
    handle: Option<File>,
}

impl OwnHandle {
    /// `None` where the system refuses one.
    pub(super) fn get(&mut self, file: &LocalFile, number: u32, direct: bool) -> Option<&File> {
        if self.opened_for.replace((number, direct)) != Some((number, direct)) {
            self.handle = file.reopen(direct);
        }
        self.handle.as_ref()
    }
}
