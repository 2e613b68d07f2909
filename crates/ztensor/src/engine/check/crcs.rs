//! Checks the CRCs of stored bytes as a load passes over them.
//!
//! A CRC covers a range of a file: a tensor's, or an archive member's that many tensors may share.
//! Each thread takes the CRCs of what it has just read, and they are joined at the end. Only what
//! the load did not pass over is read for the check alone, once for each reader.

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

use crate::catalog::{Catalog, CrcOwner, Extent, StoredCrc};
use crate::codec::{Crc, Digest};
use crate::engine::{Engine, PartId};
use crate::fault::{Fault, Outcome};
use crate::{Component, Error, Result};

/// A checksummed file may lie in an archive, and that in another. Each level hashes a byte again.
const MAX_LAYERS: usize = 8;

/// All of a model's ranges with a CRC, in layers that are sorted and free of overlaps.
#[derive(Default)]
pub(crate) struct StoredCrcs(Vec<Vec<StoredCrc>>);

/// The CRCs that one call has taken of parts of ranges.
#[derive(Default)]
pub(crate) struct PartialCrcs(Mutex<Vec<Partial>>);

#[derive(Clone, Copy)]
struct Partial {
    /// The layer of its range, and the place in that.
    range: (usize, usize),
    offset: u64,
    len: u64,
    crc: u32,
}

/// The CRC of a component's stored bytes, if that is its checksum and a load would pass over them.
pub(crate) fn stored_crc(component: &Component) -> Option<u32> {
    let is_read = component.size > 0 && component.extent.len > 0;
    match component.digest {
        Some(Digest::Crc32c(crc)) if is_read && !component.digest_of_decoded() => Some(crc),
        _ => None,
    }
}

impl StoredCrcs {
    pub(crate) fn new(catalog: &Catalog, mut ranges: Vec<StoredCrc>) -> Outcome<Self> {
        for (object, (_, it)) in (0..).zip(catalog.iter()) {
            ranges.extend((0..).zip(&it.components.0).filter_map(|(component, it)| {
                let owner = CrcOwner::Tensor { object, component };
                Some(StoredCrc::new(
                    owner,
                    it.extent,
                    Crc::Castagnoli,
                    stored_crc(it)?,
                ))
            }));
        }
        let key = |it: &StoredCrc| (it.extent.file, it.extent.offset, it.extent.len, it.expected);
        ranges.sort_by_key(key);
        ranges.dedup_by(|a, b| key(a) == key(b) && (a.kind, a.before) == (b.kind, b.before));
        let mut layers = Vec::new();
        while !ranges.is_empty() {
            if layers.len() == MAX_LAYERS {
                return Err(Fault::malformed("the ranges of its checksums overlap"));
            }
            let mut end = (0, 0);
            let overlapping = ranges.extract_if(.., |StoredCrc { extent, .. }| {
                let overlaps = (extent.file, extent.offset) < end;
                end = if overlaps {
                    end
                } else {
                    (extent.file, extent.end())
                };
                overlaps
            });
            let overlapping = overlapping.collect();
            layers.push(std::mem::replace(&mut ranges, overlapping));
        }
        Ok(Self(layers))
    }

    /// The ranges that `extent` reaches into.
    fn reached(&self, extent: Extent) -> impl Iterator<Item = ((usize, usize), &StoredCrc)> {
        let (start, end) = (extent.offset, extent.end());
        self.0.iter().enumerate().flat_map(move |(layer, ranges)| {
            let first = ranges
                .partition_point(|it| (it.extent.file, it.extent.end()) <= (extent.file, start));
            (ranges[first..].iter().zip(first..))
                .take_while(move |(it, _)| it.extent.file == extent.file && it.extent.offset < end)
                .map(move |(range, index)| ((layer, index), range))
        })
    }
}

impl Engine<'_> {
    /// Runs `read`, and checks the ranges that it reaches. Nested calls share one check.
    pub(crate) fn checking_crcs<T, E: From<Error>>(
        self,
        read: impl FnOnce(Engine) -> Result<T, E>,
    ) -> Result<T, E> {
        if self.partial_crcs.is_some() || !self.options.verify || self.memo.crcs.0.is_empty() {
            return read(self);
        }
        let partial = PartialCrcs::default();
        let engine = Engine {
            partial_crcs: Some(&partial),
            ..self
        };
        let outcome = read(engine)?;
        engine.join_crcs(&partial)?;
        Ok(outcome)
    }

    /// Checks the archive members that no earlier call has checked.
    pub(crate) fn check_members(self) -> Result<()> {
        let is_due =
            |it: &&StoredCrc| matches!(it.owner, CrcOwner::Member(_)) && !it.checked.load(Relaxed);
        let due = self.memo.crcs.0.iter().flatten().filter(is_due);
        let (empty, due): (Vec<_>, Vec<_>) = due.partition(|it| it.extent.len == 0);
        empty
            .into_iter()
            .try_for_each(|it| self.compare_crc(it, it.before))?;
        self.checking_crcs(|engine| engine.read_through(due.iter().map(|it| it.extent)))
    }

    /// Whether this call has a use for the CRC of all of `extent`, or else of a slice's share of it.
    pub(crate) fn wants_crc(self, extent: Extent, is_slice: bool) -> bool {
        let is_due = |range: &StoredCrc| self.options.verify_slices && !range.checked.load(Relaxed);
        self.partial_crcs.is_some()
            && (self.memo.crcs.reached(extent)).any(|(_, range)| !is_slice || is_due(range))
    }

    /// Takes note of stored bytes that are at hand. A range that lies within them is checked now.
    pub(crate) fn note_crcs(self, file: u32, offset: u64, bytes: &[u8]) -> Result<()> {
        let Some(partial) = self.partial_crcs.filter(|_| !bytes.is_empty()) else {
            return Ok(());
        };
        let len = bytes.len() as u64;
        for (id, range) in self.memo.crcs.reached(Extent { file, offset, len }) {
            let start = offset.max(range.extent.offset);
            let end = (offset + len).min(range.extent.end());
            let bytes = &bytes[(start - offset) as usize..(end - offset) as usize];
            if end - start == range.extent.len {
                self.compare_crc(range, range.kind.extend(range.before, bytes))?;
                continue;
            }
            let part = Partial {
                range: id,
                offset: start,
                len: end - start,
                crc: range.kind.extend(0, bytes),
            };
            partial.0.lock().expect("pushing does not panic").push(part);
        }
        Ok(())
    }

    fn join_crcs(self, partial: &PartialCrcs) -> Result<()> {
        let taken = || std::mem::take(&mut *partial.0.lock().expect("pushing does not panic"));
        let range_of = |it: &Partial| &self.memo.crcs.0[it.range.0][it.range.1];
        let mut parts = disjoint(taken());
        let mut unread = Vec::new();
        for parts in parts.chunk_by(|a, b| a.range == b.range) {
            let range = range_of(&parts[0]);
            if self.options.verify_slices && !range.checked.load(Relaxed) {
                unread.extend(gaps(range.extent, parts));
            }
        }
        if !unread.is_empty() {
            self.read_through(unread)?;
            parts.append(&mut taken());
            parts = disjoint(parts);
        }
        for parts in parts.chunk_by(|a, b| a.range == b.range) {
            let range = range_of(&parts[0]);
            if gaps(range.extent, parts).next().is_none() {
                let join = |crc, part: &Partial| range.kind.join(crc, part.crc, part.len);
                self.compare_crc(range, parts.iter().fold(range.before, join))?;
            }
        }
        Ok(())
    }

    fn compare_crc(self, range: &StoredCrc, found: u32) -> Result<()> {
        range.checked.store(found == range.expected, Relaxed);
        if found == range.expected {
            return Ok(());
        }
        let name = match range.owner {
            CrcOwner::Member(ref name) => name,
            CrcOwner::Tensor { object, component } => self.name(PartId { object, component }),
        };
        Err(Error::ChecksumMismatch {
            file: self.files.name(range.extent.file),
            name: name.to_owned(),
            expected: range.kind.digest(range.expected).to_string(),
            found: range.kind.digest(found).to_string(),
        })
    }
}

/// Sorts them, and drops those that start within another, as when a tensor is asked for twice.
fn disjoint(mut parts: Vec<Partial>) -> Vec<Partial> {
    parts.sort_unstable_by_key(|it| (it.range, it.offset, std::cmp::Reverse(it.len)));
    parts.dedup_by(|next, last| next.range == last.range && next.offset < last.offset + last.len);
    parts
}

/// What sorted, disjoint `parts` leave out of `whole`.
fn gaps(whole: Extent, parts: &[Partial]) -> impl Iterator<Item = Extent> {
    let starts = [whole.offset]
        .into_iter()
        .chain(parts.iter().map(|it| it.offset + it.len));
    let ends = parts.iter().map(|it| it.offset).chain([whole.end()]);
    let gaps = starts.zip(ends).filter(|(start, end)| start < end);
    gaps.map(move |(offset, end)| Extent {
        offset,
        len: end - offset,
        ..whole
    })
}
