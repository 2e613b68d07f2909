//! Decodes long data that has no frames, a window at a time: deflate, and zstd without a seek table.

use std::io::{self, BufReader, Read};
use std::sync::Arc;

use super::staging::Staging;
use crate::Result;
use crate::catalog::{Extent, Recipe};
use crate::codec::{self, zstd_fault};
use crate::engine::Engine;
use crate::engine::plan::{Coding, Out, Piece};
use crate::fault::{Fault, Outcome};
use crate::platform::{Arena, ProcessMutex};

/// Still in the CPU's cache when it is copied on.
const WINDOW_LEN: u64 = 1 << 20;
const READ_LEN: u64 = 256 << 10;
/// The most that a reader keeps of a decoded storage between calls.
const MAX_KEPT: u64 = 1 << 30;

/// The storage that was last decoded for a small share of it. If another call comes for it, as
/// when its views are read one by one, it is decoded whole and kept.
pub(crate) type LastStorage = ProcessMutex<Option<Storage>>;

pub(crate) struct Storage {
    identity: (Extent, u64, String),
    decoded: Option<Arc<Arena>>,
}

/// Decoded bytes in order.
pub(crate) struct Stream<'a> {
    engine: Engine<'a>,
    decoded: Box<dyn Read + 'a>,
    left: u64,
}

impl Stream<'_> {
    /// Fills `out` with the next bytes. After the last, it checks that the data ends there.
    pub(crate) fn read(&mut self, out: &mut [u8]) -> Outcome<()> {
        self.decoded.read_exact(out).map_err(zstd_fault)?;
        self.engine.options.progress.count_decoded(out.len() as u64);
        self.left -= out.len() as u64;
        if self.left == 0 && self.decoded.read(&mut [0]).map_err(zstd_fault)? > 0 {
            return Err(Fault::malformed(
                "its compressed data decodes to more bytes than its shape holds",
            ));
        }
        Ok(())
    }

    /// Decodes the rest, and so reaches the checks at its end.
    pub(crate) fn finish(mut self, visit: impl FnMut(&[u8])) -> Outcome<()> {
        self.pass(self.left, visit)
    }

    pub(crate) fn pass(&mut self, mut len: u64, mut visit: impl FnMut(&[u8])) -> Outcome<()> {
        let mut window = vec![0; len.min(WINDOW_LEN) as usize];
        while len > 0 {
            let step = len.min(WINDOW_LEN);
            self.engine.options.progress.check()?;
            self.read(&mut window[..step as usize])?;
            visit(&window[..step as usize]);
            len -= step;
        }
        Ok(())
    }
}

impl<'a> Engine<'a> {
    /// Opens an extent that decodes to `len` bytes: by the recipe's filter, or else as zstd.
    pub(crate) fn open_stream(
        self,
        extent: Extent,
        recipe: Option<&'a Recipe>,
        len: u64,
    ) -> Outcome<Stream<'a>> {
        let read_len = self.files.link().map_or(READ_LEN, |link| link.request_size);
        let stored = StoredBytes {
            engine: self,
            extent,
        };
        let stored = BufReader::with_capacity(read_len.min(extent.len).max(1) as usize, stored);
        let decoded = match recipe.and_then(Recipe::stream_filter) {
            Some(filter) => filter.stream(Box::new(stored)),
            None => Box::new(codec::zstd_stream(stored)?),
        };
        Ok(Stream {
            engine: self,
            decoded,
            left: len,
        })
    }

    /// Fills pieces that share one stream.
    pub(crate) fn stream(
        self,
        pieces: &mut [Piece],
        staging: &mut Staging,
        report: &dyn Fn(u64) -> Result<()>,
    ) -> Result<()> {
        let (file, part) = (pieces[0].file, pieces[0].part);
        let mut decode = || match self.kept_storage(pieces)? {
            Some(decoded) => {
                let taken = pieces.iter_mut().map(|piece| piece.out.take(0, &decoded));
                Ok(report(taken.sum::<Outcome<_>>()?)?)
            }
            None => self.stream_windows(pieces, staging, report),
        };
        decode().map_err(|fault| self.explain(file, part, fault))
    }

    fn stream_windows(
        self,
        pieces: &mut [Piece],
        staging: &mut Staging,
        report: &dyn Fn(u64) -> Result<()>,
    ) -> Outcome<()> {
        let len = pieces[0].decoded_len();
        let mut stream = self.open_stream(pieces[0].extent(), recipe_of(&pieces[0]), len)?;
        let last_needed = |piece: &Piece| match piece.coding {
            Coding::Stream { to_the_end, .. } if to_the_end => len,
            _ => piece.out.span().end,
        };
        let end = pieces.iter().map(last_needed).fold(0, u64::max);
        let mut waiting = Vec::from_iter(pieces.iter().map(|piece| piece.out.span()).zip(0..));
        waiting.sort_unstable_by_key(|(span, _)| std::cmp::Reverse(span.start));
        let mut active = Vec::new();
        for start in (0..end).step_by(WINDOW_LEN as usize) {
            let stop = end.min(start + WINDOW_LEN);
            active.extend(std::iter::from_fn(|| {
                waiting.pop_if(|(span, _)| span.start < stop)
            }));
            active.retain(|(span, _)| span.end > start);
            let done = if let [(span, index)] = &active[..]
                && (span.start <= start && stop <= span.end)
                && let Piece {
                    out: Out::Run(first, output),
                    ..
                } = &mut pieces[*index]
                && !output.uncast().is_empty()
            {
                let bytes = output.memory();
                stream.read(&mut bytes[(start - *first) as usize..(stop - *first) as usize])?;
                stop - start
            } else {
                let window = staging.get(stop - start)?;
                stream.read(window)?;
                let take = |&(_, index): &(_, usize)| pieces[index].out.take(start, window);
                active.iter().map(take).sum::<Outcome<_>>()?
            };
            report(done)?;
        }
        Ok(())
    }

    /// The whole decoded storage of these pieces, if it is kept or now worth keeping.
    fn kept_storage(self, pieces: &[Piece]) -> Outcome<Option<Arc<Arena>>> {
        let (first, len) = (&pieces[0], pieces[0].decoded_len());
        let wanted: u64 = pieces.iter().map(|piece| piece.out.byte_len()).sum();
        let (Some(recipe), true) = (recipe_of(first), wanted <= len / 2 && len <= MAX_KEPT) else {
            return Ok(None);
        };
        let identity = (first.extent(), len, format!("{:?}", recipe.filters));
        let mut last = self.memo.last_storage.lock();
        let Some(storage) = last.as_mut().filter(|last| last.identity == identity) else {
            *last = Some(Storage {
                identity,
                decoded: None,
            });
            return Ok(None);
        };
        if storage.decoded.is_none() {
            let mut decoded = Arena::new(len, self.options.huge_pages)?;
            let mut stream = self.open_stream(first.extent(), Some(recipe), len)?;
            for window in decoded.chunks_mut(WINDOW_LEN as usize) {
                self.options.progress.advance(0)?;
                stream.read(window)?;
            }
            storage.decoded = Some(Arc::new(decoded));
        }
        Ok(storage.decoded.clone())
    }
}

fn recipe_of<'a>(piece: &Piece<'a>) -> Option<&'a Recipe> {
    match piece.coding {
        Coding::Stream { recipe, .. } => recipe,
        _ => None,
    }
}

/// What is left of an extent.
struct StoredBytes<'a> {
    engine: Engine<'a>,
    extent: Extent,
}

impl Read for StoredBytes<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Extent { file, offset, len } = &mut self.extent;
        let count = buffer.len().min((*len).try_into().unwrap_or(usize::MAX));
        let bytes = &mut buffer[..count];
        // As a fault, so that the decoder above does not take it for damage.
        self.engine
            .read(*file, *offset, bytes)
            .map_err(Fault::from)?;
        (self.engine.note_crcs(*file, *offset, bytes)).map_err(Fault::from)?;
        (*offset, *len) = (*offset + count as u64, *len - count as u64);
        Ok(count)
    }
}
