//! A model's bytes, read ahead by a thread of their own, so that two models can be read in step.

use std::mem;
use std::sync::mpsc::{Receiver, Sender, channel, sync_channel};
use std::thread::Scope;

use anyhow::{Context, Result};
use ztensor::Reader;

const CHUNK_LEN: usize = 1 << 20;
const CHUNKS_AHEAD: usize = 4;

pub struct Stream {
    chunks: Receiver<Result<Vec<u8>>>,
    /// Chunks go back to be filled again, since fresh memory costs more than the copy.
    used: Sender<Vec<u8>>,
    chunk: Vec<u8>,
    position: usize,
    /// For bytes that span two chunks.
    joined: Vec<u8>,
}

impl Stream {
    /// Reads each of `parts`, a tensor's name and a role, in turn.
    pub fn start<'s, 'a: 's>(
        scope: &'s Scope<'s, '_>,
        reader: &'a Reader,
        mut parts: impl Iterator<Item = (&'a str, &'a str)> + Send + 's,
    ) -> Self {
        let (sender, chunks) = sync_channel(CHUNKS_AHEAD);
        let (used, spare) = channel::<Vec<u8>>();
        scope.spawn(move || {
            let mut chunk = Vec::with_capacity(CHUNK_LEN);
            let mut push = |mut bytes: &[u8]| {
                while !bytes.is_empty() {
                    let now;
                    (now, bytes) = bytes.split_at(bytes.len().min(CHUNK_LEN - chunk.len()));
                    chunk.extend_from_slice(now);
                    if chunk.len() == CHUNK_LEN {
                        let full = mem::replace(&mut chunk, spare.try_recv().unwrap_or_default());
                        chunk.clear();
                        chunk.reserve(CHUNK_LEN);
                        sender
                            .send(Ok(full))
                            .ok()
                            .context("the comparison has ended")?;
                    }
                }
                anyhow::Ok(())
            };
            let read =
                parts.try_for_each(|(name, role)| reader.for_each_piece(name, role, &mut push));
            let _ = sender.send(read.map(|()| chunk));
        });
        Self {
            chunks,
            used,
            chunk: Vec::new(),
            position: 0,
            joined: Vec::new(),
        }
    }

    /// The next `len` bytes.
    pub fn take(&mut self, len: usize) -> Result<&[u8]> {
        if len <= self.chunk.len() - self.position {
            self.position += len;
            return Ok(&self.chunk[self.position - len..self.position]);
        }
        self.joined.clear();
        self.joined.extend(&self.chunk[self.position..]);
        while self.joined.len() < len {
            let next = self.chunks.recv().context("a tensor ended early")??;
            let _ = self.used.send(mem::replace(&mut self.chunk, next));
            self.position = self.chunk.len().min(len - self.joined.len());
            self.joined.extend(&self.chunk[..self.position]);
        }
        Ok(&self.joined)
    }

    /// Waits for the end, since a checksum mismatch may only be found after the last byte.
    pub fn finish(self) -> Result<()> {
        self.chunks.iter().try_for_each(|chunk| chunk.map(drop))
    }
}
