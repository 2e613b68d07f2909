//! Putting files into a bucket, and removing them.

use std::io::{self, Read};

use futures_util::{StreamExt, TryStreamExt};
use object_store::buffered::BufWriter;
use tokio::io::AsyncWriteExt;
use ztensor::Result;

use super::{Bucket, path_of};
use crate::failure::{invalid, named};
use crate::files::Files;
use crate::transport::block_on;

const MIN_PART_LEN: u64 = 16 << 20;
/// The limit of S3.
const MAX_PARTS: u64 = 10_000;

impl Bucket {
    /// Stores the `len` bytes of `content` under `key`. After an error, no part of them is left.
    pub fn upload(&self, key: &str, mut content: impl Read, len: u64) -> Result<()> {
        let part_len = len.div_ceil(MAX_PARTS).max(MIN_PART_LEN);
        let upload = async {
            let (store, path) = (self.store.clone(), path_of(key)?);
            let mut writer = BufWriter::with_capacity(store, path, part_len as usize);
            let parts = async {
                for start in (0..len).step_by(part_len as usize) {
                    let mut part = vec![0; part_len.min(len - start) as usize];
                    content.read_exact(&mut part)?;
                    let put = writer.put(part.into()).await;
                    put.map_err(|error| self.hints.explain(error))?;
                }
                io::Result::Ok(())
            };
            if let Err(error) = parts.await {
                let _ = writer.abort().await;
                return Err(error);
            }
            let finished = writer.shutdown().await;
            finished.map_err(|error| {
                error
                    .downcast()
                    .map_or_else(|it| it, |it| self.hints.explain(it))
            })
        };
        block_on(&self.transport.cancel, upload).map_err(|error| named(&self.url(key), error))
    }

    /// Removes every object whose key starts with `folder` and a slash. The whole bucket is refused.
    pub fn remove_folder(&self, folder: &str) -> Result<()> {
        let remove = async {
            let prefix = path_of(folder)?;
            if prefix.is_root() {
                return Err(invalid("only a folder within the bucket can be removed"));
            }
            let paths = self.store.list(Some(&prefix)).map_ok(|it| it.location);
            let removed = self.store.delete_stream(paths.boxed());
            let outcome = removed.try_for_each(async |_| Ok(())).await;
            outcome.map_err(|error| self.hints.explain(error))
        };
        block_on(&self.transport.cancel, remove).map_err(|error| named(&self.url(folder), error))
    }
}
