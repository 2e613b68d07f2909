//! One version of one object in any store, read by ranges.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use bytes::{Buf, Bytes};
use futures_util::stream::{self, BoxStream, StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{GetOptions, GetResult, ObjectStore};
use tokio::time::sleep;
use ztensor::SourceFile;

use crate::failure::{Failure, Hints};
use crate::transport::{Transport, Version, block_on, lock, run_briefly};
use crate::untagged::Untagged;

/// What the reader asks for first. The request that finds a file's size brings it along.
const HEAD_LEN: u64 = 64 << 10;

type Chunks<'a> = BoxStream<'a, Result<Bytes, Failure>>;

/// Where an object lies.
#[derive(Clone)]
pub(crate) struct Address {
    pub(crate) store: Arc<dyn ObjectStore>,
    pub(crate) path: Path,
    pub(crate) hints: Hints,
    pub(crate) transport: Transport,
}

pub(crate) struct Object {
    address: Address,
    version: Version,
    /// Its first bytes, until they are first asked for, or for good if they are all of it.
    head: Mutex<Bytes>,
    can_change: bool,
}

impl Address {
    async fn get(self, range: Range<u64>, version: Option<Version>) -> Result<GetResult, Failure> {
        let mut options = GetOptions::new().with_range(Some(range));
        let is_open = version.is_some();
        version.map(|version| options.extensions.insert(version));
        let result = self.store.get_opts(&self.path, options).await;
        result.map_err(|error| match Failure::within(&error) {
            failure if is_open => gone_is_changed(failure),
            failure => failure,
        })
    }

    /// The version that the store has now, and its first bytes.
    async fn head(&self) -> Result<(Version, Bytes), Failure> {
        let result = match self.clone().get(0..HEAD_LEN, None).await {
            Err(failure) if failure.status() == Some(416) => {
                return Ok((Version::new(0, None), Bytes::new()));
            }
            result => result?,
        };
        let version = result.extensions.get::<Version>().cloned();
        let version = version.expect("the transport gives every range its version");
        let head = result.bytes().await;
        Ok((version, head.map_err(|error| Failure::within(&error))?))
    }

    /// As [`head`](Self::head), but with a tag only if any change from now on will show in it.
    async fn settled_head(&self) -> Result<(Version, Bytes), Failure> {
        let (first, head) = self.head().await?;
        let Some(pause) = first.settles_in.filter(|_| first.size > head.len() as u64) else {
            return Ok((first, head));
        };
        sleep(pause).await;
        let (mut version, head) = self.head().await?;
        if version.settles_in.is_some() && !first.matches(&version) {
            version.tag = None;
        }
        Ok((version, head))
    }

    fn wait<T>(&self, future: impl Future<Output = Result<T, Failure>>) -> io::Result<T> {
        let outcome = block_on(&self.transport.cancel, async { Ok(future.await) })?;
        outcome.map_err(|failure| failure.explain(self.hints))
    }

    /// The bytes of `chunk`, and then those of `rest` as they arrive.
    pub(crate) fn download<'a>(&'a self, chunk: Bytes, rest: Chunks<'a>) -> Box<dyn Read + 'a> {
        Box::new(Download {
            chunk,
            rest,
            address: self,
        })
    }
}

/// A file that was there and has been removed or shortened.
fn gone_is_changed(failure: Failure) -> Failure {
    match failure.status() {
        Some(404 | 410 | 416) => Failure::Changed,
        _ => failure,
    }
}

impl Object {
    /// Takes the version that the store has now, with one request.
    pub(crate) fn open(address: Address) -> io::Result<Box<dyn SourceFile>> {
        let (version, head) = address.wait(address.settled_head())?;
        let is_untagged = version.tag.is_none() && version.size > head.len() as u64;
        let object = Self {
            head: Mutex::new(head.clone()),
            ..Self::known(address, version)
        };
        Ok(match is_untagged {
            true => Box::new(Untagged::new(object, &head)),
            false => Box::new(object),
        })
    }

    /// For an address that names its content, as a commit does. Without a `size`, it asks for that.
    pub(crate) fn immutable(address: Address, size: Option<u64>) -> io::Result<Self> {
        let (size, head) = match size {
            Some(size) => (size, Bytes::new()),
            None => (address.wait(address.head())).map(|(it, head)| (it.size, head))?,
        };
        Ok(Self {
            head: Mutex::new(head),
            can_change: false,
            ..Self::known(address, Version::new(size, None))
        })
    }

    /// Takes the version that a listing gave, with no request.
    pub(crate) fn known(address: Address, version: Version) -> Self {
        Self {
            address,
            version,
            head: Mutex::default(),
            can_change: true,
        }
    }

    pub(crate) fn address(&self) -> &Address {
        &self.address
    }

    /// All of it, from one reply.
    pub(crate) async fn whole(&self) -> Result<Bytes, Failure> {
        let version = Some(self.version.clone());
        let result = self.address.clone().get(0..self.size(), version).await?;
        (result.bytes().await).map_err(|error| Failure::within(&error))
    }

    fn chunks(&self, range: Range<u64>) -> Chunks<'static> {
        if range.is_empty() {
            return stream::empty().boxed();
        }
        let result = self.address.clone().get(range, Some(self.version.clone()));
        let failure = |error| gone_is_changed(Failure::within(&error));
        let bodies = stream::once(result).map_ok(move |it| it.into_stream().map_err(failure));
        bodies.try_flatten().boxed()
    }
}

impl SourceFile for Object {
    fn size(&self) -> u64 {
        self.version.size
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.stream(offset, buffer.len() as u64)?.read_exact(buffer)
    }

    fn stream(&self, offset: u64, len: u64) -> io::Result<Box<dyn Read + '_>> {
        let mut chunk = match lock(&self.head) {
            head if head.len() as u64 == self.size() => {
                let part = head.slice(offset as usize..(offset + len) as usize);
                return Ok(Box::new(part.reader()));
            }
            mut head if offset == 0 => std::mem::take(&mut *head),
            _ => Bytes::new(),
        };
        chunk.truncate(len.min(HEAD_LEN) as usize);
        let rest = self.chunks(offset + chunk.len() as u64..offset + len);
        Ok(self.address.download(chunk, rest))
    }

    fn has_changed(&self) -> io::Result<bool> {
        if !self.can_change {
            return Ok(false);
        }
        // Such a file may come from a server that takes no ranges, or sends no tags.
        let head = lock(&self.head).clone();
        if head.len() as u64 == self.size() {
            let (version, found) = self.address.wait(self.address.head())?;
            return Ok(version.size != self.size() || found != head);
        }
        self.address.wait(async {
            match self.chunks(0..1).try_next().await {
                Err(Failure::Changed) => Ok(true),
                first_byte => first_byte.map(|_| false),
            }
        })
    }
}

struct Download<'a> {
    chunk: Bytes,
    rest: Chunks<'a>,
    address: &'a Address,
}

/// While it waits it gives `Interrupted`, so that a load can be cancelled.
impl Read for Download<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() && !buffer.is_empty() {
            let next = run_briefly(self.rest.try_next(), &self.address.transport.cancel)?;
            match next.map_err(|failure| failure.explain(self.address.hints))? {
                Some(chunk) => self.chunk = chunk,
                None => return Ok(0),
            }
        }
        let len = buffer.len().min(self.chunk.len());
        self.chunk.copy_to_slice(&mut buffer[..len]);
        Ok(len)
    }
}
