//! Lays blobs out in the file: aligned, in the order added, compressed and checksummed.

use std::io::{self, BufWriter, Write};
use std::mem;

use super::compress::{Batch, FRAME_LEN, Segment};
use crate::codec::seek_table::{self, Frame};
use crate::codec::{Digest, Hasher};
use crate::fault::Outcome;
use crate::writer::WriteOptions;
use crate::writer::pipeline::Pipeline;
use crate::{Checksum, Compression, DType, platform};

const ALIGNMENT: u64 = 64;

#[derive(Clone, Copy)]
pub(super) struct BlobPlan {
    pub(super) compression: Compression,
    pub(super) checksum: Checksum,
    pub(super) dtype: DType,
    /// Before compression.
    pub(super) len: u64,
}

pub(super) struct BlobRecord {
    pub(super) offset: u64,
    pub(super) len: u64,
    pub(super) digest: Option<Digest>,
}

/// Takes the next bytes of a blob.
pub(super) type Feed<'a> = &'a mut dyn FnMut(&[u8]) -> io::Result<()>;

pub(super) struct Blobs<W: Write> {
    output: Output<W>,
    /// Blobs begun. The last ones may still be with the compression threads.
    count: usize,
    compressors: Pipeline<Batch>,
    filling: Batch,
    /// The bytes of the blob being compressed that are still to come.
    left: u64,
    /// The start of a frame that comes in several pieces.
    partial: Vec<u8>,
    simd: bool,
    /// After a failed write, the position is unknown and the file cannot be completed.
    broken: bool,
}

impl<W: Write> Blobs<W> {
    pub(super) fn new(out: BufWriter<W>, position: u64, options: &WriteOptions) -> Self {
        Self {
            output: Output {
                out,
                position,
                open: None,
                frames: Vec::new(),
                records: Vec::new(),
            },
            count: 0,
            compressors: Pipeline::new(options.threads.unwrap_or_else(platform::cores)),
            filling: Batch::default(),
            left: 0,
            partial: Vec::new(),
            simd: options.simd,
            broken: false,
        }
    }

    /// Writes the bytes that `produce` feeds as one blob, and returns its number.
    /// If `produce` itself fails, the bytes so far stay in the file as dead space.
    pub(super) fn write(
        &mut self,
        plan: BlobPlan,
        produce: impl FnOnce(Feed) -> Outcome<()>,
    ) -> Outcome<usize> {
        let produced = if plan.compression == Compression::Raw {
            self.guarded(|blobs| {
                blobs
                    .drain()
                    .and_then(|()| blobs.output.begin(plan.checksum))
            })?;
            let produced = produce(&mut |bytes| self.guarded(|blobs| blobs.output.extend(bytes)));
            self.output.end();
            produced
        } else {
            self.left = plan.len;
            let produced = produce(&mut |bytes| self.guarded(|blobs| blobs.compress(plan, bytes)));
            if self.left > 0 {
                self.partial.clear();
                self.filling.add(plan, self.simd, &[], true);
            }
            produced
        };
        self.count += 1;
        produced.map(|()| self.count - 1)
    }

    /// Writes bytes that belong to no blob.
    pub(super) fn write_between(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.guarded(|blobs| blobs.output.extend(bytes))
    }

    /// Finishes every blob, and says where each lies.
    pub(super) fn records(&mut self) -> io::Result<&[BlobRecord]> {
        self.guarded(Self::drain)?;
        Ok(&self.output.records)
    }

    pub(super) fn destination(&mut self) -> &mut W {
        self.output.out.get_mut()
    }

    /// The destination, and the bytes written to it.
    pub(super) fn into_inner(self) -> io::Result<(W, u64)> {
        Ok((self.output.out.into_inner()?, self.output.position))
    }

    fn guarded(&mut self, step: impl FnOnce(&mut Self) -> io::Result<()>) -> io::Result<()> {
        if mem::replace(&mut self.broken, true) {
            return Err(io::Error::other(
                "an earlier write failed, so the file cannot be completed",
            ));
        }
        step(self)?;
        self.broken = false;
        Ok(())
    }

    /// Cuts the bytes into frames.
    fn compress(&mut self, plan: BlobPlan, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let now;
            (now, bytes) = bytes.split_at(bytes.len().min(FRAME_LEN - self.partial.len()));
            self.left -= now.len() as u64;
            let ends_frame = self.partial.len() + now.len() == FRAME_LEN || self.left == 0;
            if !ends_frame || !self.partial.is_empty() {
                self.partial.extend_from_slice(now);
            }
            if ends_frame {
                if self.filling.len() >= FRAME_LEN / 2 {
                    self.submit()?;
                }
                let frame = if self.partial.is_empty() {
                    now
                } else {
                    &self.partial
                };
                self.filling.add(plan, self.simd, frame, self.left == 0);
                self.partial.clear();
            }
        }
        Ok(())
    }

    fn submit(&mut self) -> io::Result<()> {
        self.compressors.submit(mem::take(&mut self.filling));
        if self.compressors.is_full()
            && let Some(done) = self.compressors.next()?
        {
            self.filling = self.output.write_batch(done)?;
        }
        Ok(())
    }

    fn drain(&mut self) -> io::Result<()> {
        if self.filling.is_empty() {
            return Ok(());
        }
        let last = mem::take(&mut self.filling);
        if self.compressors.is_idle() {
            self.filling = self.output.write_batch(self.compressors.run_here(last)?)?;
        } else {
            self.compressors.submit(last);
        }
        while let Some(done) = self.compressors.next()? {
            self.filling = self.output.write_batch(done)?;
        }
        Ok(())
    }
}

/// The stored bytes, in file order.
struct Output<W: Write> {
    out: BufWriter<W>,
    position: u64,
    /// The offset and hasher of the blob being written.
    open: Option<(u64, Option<Hasher>)>,
    frames: Vec<Frame>,
    records: Vec<BlobRecord>,
}

impl<W: Write> Output<W> {
    fn begin(&mut self, checksum: Checksum) -> io::Result<()> {
        let padding = self.position.next_multiple_of(ALIGNMENT) - self.position;
        self.extend(&[0; ALIGNMENT as usize][..padding as usize])?;
        self.open = Some((self.position, Hasher::new(checksum)));
        Ok(())
    }

    fn extend(&mut self, bytes: &[u8]) -> io::Result<()> {
        /// Small enough to be copied from the cache that hashing it filled.
        const HASH_STEP: usize = 128 << 10;
        match &mut self.open {
            Some((_, Some(hasher))) => bytes.chunks(HASH_STEP).try_for_each(|step| {
                hasher.update(step);
                self.out.write_all(step)
            })?,
            _ => self.out.write_all(bytes)?,
        }
        self.position += bytes.len() as u64;
        Ok(())
    }

    fn end(&mut self) {
        if let Some((offset, hasher)) = self.open.take() {
            self.records.push(BlobRecord {
                offset,
                len: self.position - offset,
                digest: hasher.map(Hasher::finish),
            });
        }
    }

    /// Writes compressed frames, and returns the batch emptied for reuse.
    fn write_batch(&mut self, mut batch: Batch) -> io::Result<Batch> {
        for (
            Segment {
                plan,
                decoded_len,
                ends_blob,
                ..
            },
            parts,
        ) in batch.drain()
        {
            if self.open.is_none() {
                self.begin(plan.checksum)?;
                self.frames.clear();
            }
            parts.iter().try_for_each(|part| self.extend(part))?;
            self.frames.push(Frame {
                stored_len: parts.iter().map(|part| part.len() as u32).sum(),
                decoded_len: decoded_len as u32,
            });
            if ends_blob {
                // One zstd frame needs no table, and small tensors would pay for it in size.
                if self.frames.len() > 1 || plan.compression == Compression::Planes {
                    self.extend(&seek_table::encode(&self.frames))?;
                }
                self.end();
            }
        }
        Ok(batch)
    }
}
