//! Finds the frames of compressed components.

use std::collections::HashMap;
use std::sync::Mutex;

use crate::codec::seek_table::{self, Frame};
use crate::codec::{Decoder, Encoding};
use crate::engine::{Engine, PartId, Target};
use crate::fault::Outcome;
use crate::{Result, platform};

/// A compressed blob of up to this size is decoded whole, which saves a read of its seek table.
const SMALL_BLOB: u64 = 3 << 20;
/// Holds the whole table of a tensor of up to 250 MiB or so.
const FIRST_LOOK: u64 = 2048;

/// Where a frame starts in its blob.
#[derive(Clone, Copy, Default)]
pub(crate) struct Position {
    pub(crate) stored: u64,
    pub(crate) decoded: u64,
}

/// zstd without a seek table has no entry.
pub(crate) type SeekTables = HashMap<PartId, Vec<(Position, Frame)>>;

impl Engine<'_> {
    /// Reads the tables that the targets need, side by side where each read has to wait.
    pub(crate) fn seek_tables(self, targets: &[Target]) -> Result<SeekTables> {
        let framed = targets.iter().filter(|target| {
            self.component(target.part).encoding != Encoding::Raw
                && !target.out.is_empty()
                && !self.is_small_blob(target)
        });
        let mut parts = Vec::from_iter(framed.map(|target| target.part));
        parts.sort_unstable();
        parts.dedup();
        self.announce_tables(&parts);
        let tables = Mutex::new(SeekTables::new());
        let threads = self.files.link().map_or(1, |_| self.waiting_threads());
        self.for_each(parts, threads, |engine, (), part| {
            let file = engine.component(part).extent.file;
            let frames = engine
                .frames(part)
                .map_err(|fault| engine.explain(file, part, fault))?;
            let mut tables = tables.lock().expect("inserting does not panic");
            tables.extend(frames.map(|frames| (part, with_positions(frames))));
            Ok(())
        })?;
        Ok(tables.into_inner().expect("inserting does not panic"))
    }

    /// Lets the disk work on many tables at once.
    fn announce_tables(self, parts: &[PartId]) {
        let extents = Vec::from_iter(parts.iter().skip(1).map(|&it| self.component(it).extent));
        for extents in extents.chunk_by(|a, b| a.file == b.file) {
            if let Some(file) = self.files.local(extents[0].file) {
                file.announce(
                    extents
                        .iter()
                        .map(|it| it.end() - FIRST_LOOK.min(it.len)..it.end()),
                );
            }
        }
    }

    pub(crate) fn is_small_blob(self, target: &Target) -> bool {
        let component = self.component(target.part);
        target.out.len() == component.size
            && component.decoded_len().max(component.extent.len) <= SMALL_BLOB
    }

    /// The frames of a compressed component, or `None` for zstd without a seek table.
    pub(crate) fn frames(self, part: PartId) -> Outcome<Option<Vec<Frame>>> {
        let component = self.component(part);
        let extent = component.extent;
        let read_tail = |len: u64| -> Outcome<Vec<u8>> {
            let mut tail = platform::zeroed_vec(len.min(extent.len))?;
            self.read(extent.file, extent.end() - tail.len() as u64, &mut tail)?;
            Ok(tail)
        };
        let mut tail = read_tail(FIRST_LOOK)?;
        if let Some(len) =
            seek_table::len_from_tail(&tail).filter(|len| (FIRST_LOOK..=extent.len).contains(len))
        {
            tail = read_tail(len)?;
        }
        // A cast takes whole values.
        let width = component.cast_from().map_or(1, |it| it.byte_size() as u32);
        let is_whole = |frame: &Frame| frame.decoded_len.is_multiple_of(width);
        match seek_table::decode(&tail, extent.len, component.decoded_len())
            .filter(|it| it.iter().all(is_whole))
        {
            None if component.encoding.is_planes() => Err(Decoder::damaged_table()),
            None => Ok(None),
            Some(frames) => {
                let framed: u64 = frames.iter().map(|it| u64::from(it.stored_len)).sum();
                let table = &tail[tail.len() - (extent.len - framed) as usize..];
                self.note_crcs(extent.file, extent.offset + framed, table)?;
                Ok(Some(frames))
            }
        }
    }
}

fn with_positions(frames: Vec<Frame>) -> Vec<(Position, Frame)> {
    let mut next = Position::default();
    let placed = frames.into_iter().map(|frame| {
        let at = next;
        next.stored += u64::from(frame.stored_len);
        next.decoded += u64::from(frame.decoded_len);
        (at, frame)
    });
    placed.collect()
}
