//! Files on a server that does not say which version a reply is of.
//!
//! Nothing shows that two such replies belong together. So headers are read by ranges, but the first
//! read of data copies the whole file in one reply, and compares it with the headers that were read.

use std::hash::{DefaultHasher, Hasher};
use std::io::{self, Read};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use bytes::Bytes;
use futures_util::stream::{self, StreamExt, TryStreamExt};
use ztensor::SourceFile;

use crate::failure::Failure;
use crate::object::Object;
use crate::transport::{ForkSafeLock, lock};

/// The untagged files of one model. They are copied side by side, so that they are of one moment.
pub(crate) struct Copies {
    files: Mutex<Vec<Weak<File>>>,
    /// How many calls are reading headers.
    openings: AtomicUsize,
    connections: usize,
}

pub(crate) struct Untagged(Arc<File>);

struct File {
    object: Object,
    /// The ranges that were read before the copy, with their hashes.
    seen: Mutex<Vec<(Range<u64>, u64)>>,
    copy: OnceLock<Bytes>,
    copying: ForkSafeLock,
}

impl Copies {
    pub(crate) fn new(connections: usize) -> Self {
        Self {
            files: Mutex::default(),
            openings: AtomicUsize::new(0),
            connections,
        }
    }

    /// Takes the reads of `open` for those of headers.
    pub(crate) fn while_opening<T>(&self, open: impl FnOnce() -> T) -> T {
        self.openings.fetch_add(1, SeqCst);
        let opened = open();
        self.openings.fetch_sub(1, SeqCst);
        opened
    }

    async fn make_all(&self) -> Result<(), Failure> {
        let files = Vec::from_iter(lock(&self.files).iter().filter_map(Weak::upgrade));
        let copy = |file: Arc<File>| async move { file.copy().await.map(drop) };
        let files = stream::iter(files).map(Ok);
        files
            .try_for_each_concurrent(self.connections, copy)
            .await?;
        lock(&self.files).retain(|it| it.upgrade().is_some_and(|it| it.copy.get().is_none()));
        Ok(())
    }
}

impl Untagged {
    /// `head` is what `object` has read already.
    pub(crate) fn new(object: Object, head: &[u8]) -> Self {
        let file = Arc::new(File {
            object,
            seen: Mutex::new(vec![(0..head.len() as u64, hash(head))]),
            copy: OnceLock::new(),
            copying: ForkSafeLock::default(),
        });
        lock(&file.copies().files).push(Arc::downgrade(&file));
        Self(file)
    }
}

impl File {
    fn copies(&self) -> &Copies {
        &self.object.address().transport.copies
    }

    async fn copy(&self) -> Result<&Bytes, Failure> {
        let _guard = self.copying.lock().await;
        if let Some(copy) = self.copy.get() {
            return Ok(copy);
        }
        let copy = self.object.whole().await?;
        let is_same = |(range, seen): &(Range<u64>, u64)| {
            hash(&copy[range.start as usize..range.end as usize]) == *seen
        };
        match lock(&self.seen).iter().all(is_same) {
            true => Ok(self.copy.get_or_init(|| copy)),
            false => Err(Failure::Changed),
        }
    }
}

impl SourceFile for Untagged {
    fn size(&self) -> u64 {
        self.0.object.size()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let (file, len) = (&self.0, buffer.len() as u64);
        if file.copy.get().is_some() || file.copies().openings.load(SeqCst) == 0 {
            return self.stream(offset, len)?.read_exact(buffer);
        }
        file.object.read_at(offset, buffer)?;
        lock(&file.seen).push((offset..offset + len, hash(buffer)));
        Ok(())
    }

    fn stream(&self, offset: u64, len: u64) -> io::Result<Box<dyn Read + '_>> {
        let part = async move {
            if self.0.copy.get().is_none() {
                self.0.copies().make_all().await?;
            }
            Ok((self.0.copy().await?).slice(offset as usize..(offset + len) as usize))
        };
        let address = self.0.object.address();
        Ok(address.download(Bytes::new(), stream::once(part).boxed()))
    }

    /// Only the size and the headers are compared. What was read is of one version either way.
    fn has_changed(&self) -> io::Result<bool> {
        let seen = lock(&self.0.seen).clone();
        for (range, seen) in seen {
            let mut bytes = vec![0; (range.end - range.start) as usize];
            match self.0.object.read_at(range.start, &mut bytes) {
                Ok(()) if hash(&bytes) == seen => {}
                Err(error) if error.kind() != io::ErrorKind::StaleNetworkFileHandle => {
                    return Err(error);
                }
                _ => return Ok(true),
            }
        }
        Ok(false)
    }
}

fn hash(bytes: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    hasher.finish()
}
