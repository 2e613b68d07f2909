//! Serves a parser's many small reads from a few requests, where each request has to wait.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

use super::{Link, ReadAt};
use crate::{Progress, platform};

/// What is fetched at the start of a file. It holds the header of a usual model, and a load has to
/// wait for it on a single connection.
pub(super) const AT_THE_START: u64 = 64 << 10;
/// The same for the end. It is more, since the start has already taken one request.
const AT_THE_END: u64 = 128 << 10;
/// What is fetched after a jump, which is usually over tensor data to a short header.
const AFTER_JUMP: u64 = 32 << 10;
/// Parsers seldom go back, so past this the cache starts afresh.
const MAX_KEPT: u64 = 64 << 20;

#[derive(Default)]
pub(super) struct HeaderCache {
    /// Ranges that do not overlap, by where they start.
    kept: BTreeMap<u64, Vec<u8>>,
    kept_len: u64,
    /// What the parser will read soon. All of it is fetched side by side at the next miss.
    announced: Vec<Range<u64>>,
    last_fetch: Range<u64>,
}

/// The file that a cache stands before.
#[derive(Clone, Copy)]
pub(super) struct Origin<'a> {
    pub(super) file: &'a (dyn ReadAt + Sync),
    pub(super) len: u64,
    pub(super) link: Link,
    pub(super) progress: &'a Progress,
}

impl HeaderCache {
    pub(super) fn announce(&mut self, range: Range<u64>) {
        self.announced.push(range);
    }

    pub(super) fn read(
        &mut self,
        origin: Origin,
        mut offset: u64,
        mut buffer: &mut [u8],
    ) -> io::Result<()> {
        while !buffer.is_empty() {
            let Some(kept) = self.kept_from(offset) else {
                self.fetch(origin, offset..offset + buffer.len() as u64)?;
                continue;
            };
            let (filled, rest) = buffer.split_at_mut(kept.len().min(buffer.len()));
            filled.copy_from_slice(&kept[..filled.len()]);
            offset += filled.len() as u64;
            buffer = rest;
        }
        Ok(())
    }

    fn kept_from(&self, offset: u64) -> Option<&[u8]> {
        let (start, bytes) = self.kept.range(..=offset).next_back()?;
        let rest = bytes.get(usize::try_from(offset - start).ok()?..)?;
        (!rest.is_empty()).then_some(rest)
    }

    fn fetch(&mut self, origin: Origin, needed: Range<u64>) -> io::Result<()> {
        if self.kept_len > MAX_KEPT {
            self.kept.clear();
            self.kept_len = 0;
        }
        self.last_fetch = self.widen(origin, needed);
        let mut wanted = std::mem::take(&mut self.announced);
        wanted.push(self.last_fetch.clone());

        let mut fetched = Vec::new();
        for range in merge(wanted, origin.link.cheap_gap()) {
            for missing in self.missing(range) {
                let bytes = platform::zeroed_vec::<u8>(missing.end - missing.start)?;
                fetched.push((missing.start, bytes));
            }
        }
        let size = origin.link.request_size as usize;
        let requests = fetched
            .iter_mut()
            .flat_map(|(start, bytes)| (*start..).step_by(size).zip(bytes.chunks_mut(size)));
        platform::share(
            requests.collect(),
            origin.link.concurrency,
            |(), (offset, bytes)| {
                origin.progress.check().map_err(crate::fault::Fault::from)?;
                origin.progress.count_request(bytes.len() as u64, false);
                origin.file.read_exact_at(offset, bytes)
            },
        )?;
        for (start, bytes) in fetched {
            self.kept_len += bytes.len() as u64;
            self.kept.insert(start, bytes);
        }
        Ok(())
    }

    /// Adds what is likely to be read next: more each time that reading goes on where it ended.
    fn widen(&self, origin: Origin, needed: Range<u64>) -> Range<u64> {
        let last = &self.last_fetch;
        let len = if needed.start == 0 {
            AT_THE_START
        } else if (last.end..=last.end + AFTER_JUMP).contains(&needed.start) {
            ((last.end - last.start) * 4).min(origin.link.request_size)
        } else {
            AFTER_JUMP
        };
        let end = needed.end.max(needed.start + len).min(origin.len);
        // A footer points back to an index just before it.
        if end == origin.len {
            return needed.start.min(end.saturating_sub(AT_THE_END))..end;
        }
        needed.start..end
    }

    fn missing(&self, range: Range<u64>) -> Vec<Range<u64>> {
        let mut at = range.start + self.kept_from(range.start).map_or(0, <[u8]>::len) as u64;
        let mut missing = Vec::new();
        for (&start, bytes) in self.kept.range(range.clone()) {
            missing.push(at..start);
            at = at.max(start + bytes.len() as u64);
        }
        missing.push(at..range.end);
        missing.retain(|range| !range.is_empty());
        missing
    }
}

fn merge(mut ranges: Vec<Range<u64>>, max_gap: u64) -> Vec<Range<u64>> {
    ranges.retain(|range| !range.is_empty());
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let joins = next.start <= last.end + max_gap;
        if joins {
            last.end = last.end.max(next.end);
        }
        joins
    });
    ranges
}
