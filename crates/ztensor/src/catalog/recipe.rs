//! Where a tensor's bytes lie, and how they become row-major little-endian values.

use std::borrow::Cow;
use std::sync::Arc;

use super::{Tile, UnlistedChunks};
use crate::Shape;
use crate::codec::{Filter, StreamFilter};
use crate::fault::{Fault, Outcome};
use crate::source::Extent;

/// Room for what filters add, such as a checksum that is compressed with the data.
const FILTER_SLACK: u64 = 1024;

/// Filters in the order that they are undone.
pub(crate) type Filters = Vec<Arc<dyn Filter>>;

/// The steps from stored bytes to values: undo the filters, gather the elements, fix them up.
#[derive(Clone, Debug, Default)]
pub(crate) struct Recipe {
    pub(crate) filters: Filters,
    /// Bytes that the filters yield from the extent. Unused without filters, and for chunks.
    pub(crate) decoded_len: u64,
    /// Bytes before the first element, once the filters are undone.
    pub(crate) start: u64,
    /// The shape that the arrangement counts in, where it is not the object's: that of one
    /// component among several, or that of packed values counted in bytes.
    pub(crate) shape: Option<Shape>,
    pub(crate) arrangement: Arrangement,
    pub(crate) fixups: Fixups,
    /// The bytes lie in a compressed container, which was decoded when the model was opened.
    pub(crate) unpacked: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) enum Arrangement {
    #[default]
    RowMajor,
    /// The step of each axis, in elements. Zero repeats an element.
    Strided(Vec<u64>),
    /// Tiles that are stored and filtered apart. The tensor's own extent only names a file.
    Chunked(Arc<Chunks>),
    /// Boxes that cover the tensor once. The tensor's own extent only gives a file.
    Tiled(Vec<Tile>),
    /// The values themselves, for the few that a header holds in a notation of its own.
    Literal(Vec<u8>),
}

impl Arrangement {
    /// Fortran order.
    pub(crate) fn column_major(shape: &[u64]) -> Self {
        let strides = shape.iter().scan(1u64, |step, &dimension| {
            Some(std::mem::replace(step, step.saturating_mul(dimension)))
        });
        Self::Strided(strides.collect())
    }
}

/// Changes to each value, in place.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Fixups {
    pub(crate) big_endian: bool,
    /// Flip the sign of imaginary parts. Complex types only.
    pub(crate) conjugate: bool,
    /// Flip the sign of every value. Floating-point and complex types only.
    pub(crate) negate: bool,
}

#[derive(Debug)]
pub(crate) struct Chunks {
    /// The shape of every chunk. One at the tensor's edge is stored whole.
    pub(crate) shape: Vec<u64>,
    /// The axes from the one that changes most slowly within a stored chunk. Empty means row-major.
    pub(crate) order: Vec<usize>,
    /// The chunks that were written, in ascending order of `index`.
    pub(crate) written: Vec<Chunk>,
    /// One element, in stored byte order, for where no chunk was written. Empty means zero.
    pub(crate) fill: Vec<u8>,
    /// Takes the place of `written` and `fill` until a read asks for chunks.
    pub(crate) unlisted: Option<Box<dyn UnlistedChunks>>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Chunk {
    /// Row-major position in the grid of chunks that covers the tensor's shape.
    pub(crate) index: u64,
    pub(crate) file: u32,
    pub(crate) offset: u64,
    pub(crate) len: u64,
    /// Bit `i` is set if `filters[i]` was not applied to this chunk.
    pub(crate) skipped_filters: u32,
}

impl Chunks {
    /// The step of each axis within a stored chunk, in bytes.
    pub(crate) fn steps(&self, width: usize) -> Vec<usize> {
        let (mut steps, mut step) = (vec![0; self.shape.len()], width);
        for place in (0..steps.len()).rev() {
            let axis = self.order.get(place).copied().unwrap_or(place);
            steps[axis] = step;
            step *= self.shape[axis] as usize;
        }
        steps
    }
}

impl Chunk {
    pub(crate) fn extent(&self) -> Extent {
        Extent {
            file: self.file,
            offset: self.offset,
            len: self.len,
        }
    }
}

impl Recipe {
    /// Undoes the filters that are not `skipped`, which must give `len` bytes.
    pub(crate) fn undo_filters<'s>(
        &self,
        stored: &'s [u8],
        skipped: u32,
        len: u64,
    ) -> Outcome<Cow<'s, [u8]>> {
        let max_len = len.max(stored.len() as u64).saturating_add(FILTER_SLACK);
        let max_len = usize::try_from(max_len).unwrap_or(usize::MAX);
        let mut bytes = Cow::Borrowed(stored);
        for (index, filter) in self.filters.iter().enumerate() {
            if skipped.unbounded_shr(index as u32) & 1 == 0 {
                bytes = Cow::Owned(filter.undo(&bytes, max_len)?);
            }
        }
        if bytes.len() as u64 != len {
            return Err(Fault::malformed(format_args!(
                "its data decodes to {} bytes, not {len}",
                bytes.len()
            )));
        }
        Ok(bytes)
    }

    /// The stored bytes, if they are not those of the tensor's own extent.
    pub(crate) fn scattered_len(&self) -> Option<u64> {
        match &self.arrangement {
            Arrangement::Chunked(chunks) => Some(
                chunks
                    .written
                    .iter()
                    .map(|it| it.len)
                    .fold(0, u64::saturating_add),
            ),
            Arrangement::Tiled(tiles) => Some(
                tiles
                    .iter()
                    .map(|it| it.extent.len)
                    .fold(0, u64::saturating_add),
            ),
            Arrangement::Literal(values) => Some(values.len() as u64),
            Arrangement::RowMajor | Arrangement::Strided(_) => None,
        }
    }

    pub(crate) fn chunks(&self) -> &[Chunk] {
        match &self.arrangement {
            Arrangement::Chunked(chunks) => &chunks.written,
            _ => &[],
        }
    }

    pub(crate) fn tiles(&self) -> &[Tile] {
        match &self.arrangement {
            Arrangement::Tiled(tiles) => tiles,
            _ => &[],
        }
    }

    /// The only filter, if it can be undone a little at a time.
    pub(crate) fn stream_filter(&self) -> Option<&dyn StreamFilter> {
        match &self.filters[..] {
            [only] => only.as_stream(),
            _ => None,
        }
    }

    /// Whether the stored bytes only need fix-ups.
    pub(crate) fn is_in_order(&self) -> bool {
        self.filters.is_empty() && matches!(self.arrangement, Arrangement::RowMajor)
    }

    pub(crate) fn describe(&self) -> String {
        let mut steps = Vec::from_iter(match &self.arrangement {
            Arrangement::RowMajor => None,
            Arrangement::Strided(_) => Some("strided"),
            Arrangement::Chunked(it) if it.unlisted.is_some() => Some("unlisted"),
            Arrangement::Chunked(_) => Some("chunked"),
            Arrangement::Tiled(_) => Some("tiled"),
            Arrangement::Literal(_) => Some("literal"),
        });
        steps.extend(self.unpacked.then_some("unpacked"));
        steps.extend(self.filters.iter().rev().map(|filter| filter.name()));
        steps.extend(self.fixups.big_endian.then_some("big-endian"));
        steps.extend(self.fixups.conjugate.then_some("conjugated"));
        steps.extend(self.fixups.negate.then_some("negated"));
        steps.join("+")
    }
}
