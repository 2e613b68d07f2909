//! One version of one object in any store, read by ranges.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use bytes::{Buf, Bytes};
use futures_util::stream::{self, BoxStream, StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{GetOptions, GetResult, ObjectStore};
use ztensor::{Progress, SourceFile};

use crate::failure::{Failure, Hints};
use crate::transport::{Version, block_on, run_briefly};

/// What the reader asks for first. The request that finds a file's size brings it along.
const HEAD_LEN: u64 = 64 << 10;

/// Where an object lies.
#[derive(Clone)]
pub(crate) struct Address {
    pub(crate) store: Arc<dyn ObjectStore>,
    pub(crate) path: Path,
    pub(crate) hints: Hints,
    pub(crate) cancel: Progress,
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
    pub(crate) fn open(address: Address) -> io::Result<Self> {
        let (hints, cancel) = (address.hints, address.cancel.clone());
        block_on(&cancel, async {
            let result = match address.clone().get(0..HEAD_LEN, None).await {
                Err(failure) if failure.status() == Some(416) => {
                    return Ok(Self::known(address, Version::new(0, None)));
                }
                result => result.map_err(|failure| failure.explain(hints))?,
            };
            let version = result.extensions.get::<Version>().cloned();
            let version = version.expect("the transport gives every range its version");
            let head = result.bytes().await.map_err(|error| hints.explain(error))?;
            Ok(Self {
                head: Mutex::new(head),
                ..Self::known(address, version)
            })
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

    /// For an address that names its content, as a commit does.
    pub(crate) fn immutable(self) -> Self {
        Self {
            can_change: false,
            ..self
        }
    }

    fn chunks(&self, range: Range<u64>) -> BoxStream<'static, Result<Bytes, Failure>> {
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
        let mut chunk = match self.head.lock() {
            Ok(head) if head.len() as u64 == self.size() => {
                return Ok(Box::new(
                    head.slice(offset as usize..(offset + len) as usize)
                        .reader(),
                ));
            }
            Ok(mut head) if offset == 0 => std::mem::take(&mut *head),
            _ => Bytes::new(),
        };
        chunk.truncate(len.min(HEAD_LEN) as usize);
        Ok(Box::new(Download {
            rest: self.chunks(offset + chunk.len() as u64..offset + len),
            chunk,
            address: &self.address,
        }))
    }

    fn has_changed(&self) -> io::Result<bool> {
        if !self.can_change {
            return Ok(false);
        }
        // Such a file may come from a server that takes no ranges.
        if self.size() == 0
            || self
                .head
                .lock()
                .is_ok_and(|it| it.len() as u64 == self.size())
        {
            return Ok(!self
                .version
                .matches(&Self::open(self.address.clone())?.version));
        }
        let mut first_byte = self.chunks(0..1);
        match block_on(&self.address.cancel, async {
            Ok(first_byte.try_next().await)
        })? {
            Err(Failure::Changed) => Ok(true),
            Err(failure) => Err(failure.explain(self.address.hints)),
            Ok(_) => Ok(false),
        }
    }
}

struct Download<'a> {
    chunk: Bytes,
    rest: BoxStream<'static, Result<Bytes, Failure>>,
    address: &'a Address,
}

/// While it waits it gives `Interrupted`, so that a load can be cancelled.
impl Read for Download<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() && !buffer.is_empty() {
            let next = run_briefly(self.rest.try_next(), &self.address.cancel)?;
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
