//! Brings mapped files into memory ahead of their views.

use super::{Engine, PartId};
use crate::Result;
use crate::source::Extent;

/// What one thread fetches at a time.
const SPAN_LEN: u64 = 8 << 20;
/// A disk reads through a gap this small faster than it serves another request.
const MAX_GAP: u64 = 64 << 10;

impl Engine<'_> {
    /// Brings the uncached parts of these extents into the page cache, and leaves nothing mapped.
    pub(crate) fn prefetch(self, mut extents: Vec<(PartId, Extent)>) -> Result<()> {
        extents.retain(|(_, extent)| extent.len > 0);
        extents.sort_unstable_by_key(|(_, extent)| (extent.file, extent.offset));
        extents.dedup_by(|(_, next), (_, last)| {
            let joins = next.file == last.file && next.offset <= last.end() + MAX_GAP;
            if joins {
                last.len = last.end().max(next.end()) - last.offset;
            }
            joins
        });
        let mut cold = Vec::new();
        for (part, extent) in extents {
            let Some(file) = self.files.local(extent.file) else {
                continue;
            };
            let mapping = file.mapping().map_err(|error| self.locate(part, error))?;
            for span in extent.offset / SPAN_LEN..extent.end().div_ceil(SPAN_LEN) {
                let start = extent.offset.max(span * SPAN_LEN);
                let end = extent.end().min((span + 1) * SPAN_LEN);
                if !mapping.is_cached(start.midpoint(end)) {
                    cold.push((mapping, start as usize..end as usize));
                }
            }
        }
        let total = cold.iter().map(|(_, span)| span.len() as u64).sum();
        self.options.progress.expect(total);
        let threads = self.waiting_threads();
        self.for_each(cold, threads, |engine, (), (mapping, span)| {
            mapping.fetch(span.clone());
            engine.options.progress.advance(span.len() as u64)
        })
    }

    /// Faults in the uncached spans that hold viewable data. A fault reads only a little ahead, so
    /// one thread that touches the views leaves the disk idle much of the time.
    pub(crate) fn prefetch_views(self) -> Result<()> {
        let mut spans = Vec::new();
        for object in 0..self.catalog.len() as u32 {
            let components = &self.catalog.object(object as usize).components.0;
            for (component, data) in (0..).zip(components) {
                let extent = data.extent;
                if data.is_viewable() && extent.len > 0 {
                    for span in extent.offset / SPAN_LEN..extent.end().div_ceil(SPAN_LEN) {
                        let place = (extent.file, span * SPAN_LEN);
                        if spans.last().is_none_or(|(last, _)| *last != place) {
                            spans.push((place, PartId { object, component }));
                        }
                    }
                }
            }
        }
        spans.sort_unstable();
        spans.dedup_by_key(|(place, _)| *place);

        let mut cold = Vec::new();
        for ((file, start), part) in spans {
            let Some(file) = self.files.local(file) else {
                continue;
            };
            let mapping = file.mapping().map_err(|error| self.locate(part, error))?;
            let end = file.len().min(start + SPAN_LEN);
            // The middle, because reading a header caches the pages next to it.
            if !mapping.is_cached(start.midpoint(end)) {
                cold.push((mapping, start as usize..end as usize));
            }
        }
        // Counting the cores takes as long as a tenth of a small model's views.
        if cold.is_empty() {
            return Ok(());
        }
        let total = cold.iter().map(|(_, span)| span.len() as u64).sum();
        self.options.progress.expect(total);
        self.for_each(
            cold,
            self.waiting_threads(),
            |engine, (), (mapping, span)| {
                mapping.populate(span.clone());
                engine.options.progress.advance(span.len() as u64)
            },
        )
    }
}
