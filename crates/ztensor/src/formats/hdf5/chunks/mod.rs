//! Lists the written chunks of a dataset, from any of the six kinds of index.

mod array;
mod extensible_array;
mod fixed_array;

use super::btree1;
use super::btree2::{self, Records};
use super::cursor::{Cursor, damaged};
use super::dataspace::{Dataspace, Dimensions, UNLIMITED};
use super::file::File;
use super::layout::{Chunked, Index};
use crate::catalog::Chunk;
use crate::fault::Outcome;

const WHAT: &str = "the chunk index";

/// The chunks within the dataset's shape, in row-major order. The dataset must not be empty.
pub(super) fn list(
    file: &mut File,
    layout: &Chunked,
    space: &Dataspace,
    item_size: u64,
    filter_count: usize,
) -> Outcome<Vec<Chunk>> {
    let mut grid = Grid::new(file, layout, space, item_size, filter_count)
        .ok_or_else(|| damaged("the shape of its chunks"))?;
    let address = layout.address;
    match layout.index {
        Index::BTree1 => read_btree1(file, address, &mut grid)?,
        Index::Single(filtered) => {
            let (len, mask) = filtered.unwrap_or((grid.chunk_len, 0));
            grid.add_numbered(0, Stored { address, len, mask })?;
        }
        Index::Implicit => read_implicit(file, address, &mut grid)?,
        Index::FixedArray => fixed_array::read(file, address, &mut grid)?,
        Index::ExtensibleArray => extensible_array::read(file, address, &mut grid)?,
        Index::BTree2 => read_btree2(file, address, &mut grid)?,
    }
    grid.written.sort_unstable_by_key(|chunk| chunk.index);
    Ok(grid.written)
}

/// What an index says of one chunk.
struct Stored {
    address: u64,
    len: u64,
    /// Bit `i` is set if the `i`th filter to be applied was left out.
    mask: u64,
}

/// Collects chunks by their position.
struct Grid<'a> {
    shape: &'a [u64],
    chunk_shape: &'a [u64],
    /// Chunks along each axis when the dataset is at its largest. Array indexes count in these.
    max_counts: Dimensions,
    /// The axis that array indexes step through most slowly: the one that can grow, if any.
    slowest_axis: usize,
    chunk_len: u64,
    filter_count: usize,
    raw_edges: bool,
    file: u32,
    /// The file from address 0 on.
    bounds: std::ops::Range<u64>,
    written: Vec<Chunk>,
}

impl<'a> Grid<'a> {
    fn new(
        file: &File,
        layout: &'a Chunked,
        space: &'a Dataspace,
        item_size: u64,
        filter_count: usize,
    ) -> Option<Self> {
        let (&stated_size, chunk_shape) = layout.dimensions.split_last()?;
        if stated_size != item_size
            || chunk_shape.len() != space.shape.len()
            || chunk_shape.is_empty()
            || chunk_shape.contains(&0)
        {
            return None;
        }
        Some(Self {
            shape: &space.shape,
            chunk_shape,
            max_counts: space
                .max_shape
                .iter()
                .zip(chunk_shape)
                .map(|(most, one)| most.div_ceil(*one))
                .collect(),
            slowest_axis: space
                .max_shape
                .iter()
                .position(|&most| most == UNLIMITED)
                .unwrap_or(0),
            chunk_len: chunk_shape
                .iter()
                .try_fold(item_size, |len, &count| len.checked_mul(count))?,
            filter_count,
            raw_edges: layout.raw_edges,
            file: file.extent(0, 0).file,
            bounds: file.extent(0, 0).offset..file.input.extent(0, file.input.len()).end(),
            written: Vec::new(),
        })
    }

    /// Reads an address, and then the length and mask of a filtered chunk, which fill `entry`.
    fn read_entry(&self, mut entry: Cursor) -> Outcome<Option<Stored>> {
        let Some(address) = entry.optional_address()? else {
            return Ok(None);
        };
        entry.ensure(entry.rest.is_empty() == (self.filter_count == 0))?;
        Ok(Some(match entry.rest.len() {
            0 => Stored {
                address,
                len: self.chunk_len,
                mask: 0,
            },
            rest => Stored {
                address,
                len: entry.uint(rest.saturating_sub(4))?,
                mask: entry.uint(4)?,
            },
        }))
    }

    /// Adds the chunk that an array index holds at `number`.
    fn add_numbered(&mut self, mut number: u64, stored: Stored) -> Outcome<()> {
        let mut position = Dimensions::from_elem(0, self.shape.len());
        for axis in (0..position.len())
            .rev()
            .filter(|&axis| axis != self.slowest_axis)
        {
            position[axis] = number % self.max_counts[axis];
            number /= self.max_counts[axis];
        }
        position[self.slowest_axis] = number;
        self.add(&position, stored)
    }

    /// Adds a chunk by its position, counted in chunks.
    fn add(&mut self, position: &[u64], Stored { address, len, mask }: Stored) -> Outcome<()> {
        let (mut index, mut is_edge) = (0, false);
        for ((&at, &all), &one) in position.iter().zip(self.shape).zip(self.chunk_shape) {
            let count = all.div_ceil(one);
            if at >= count {
                // Room to grow into, or left over from shrinking.
                return Ok(());
            }
            index = index * count + at;
            is_edge |= at >= all / one;
        }
        let offset = self.bounds.start.saturating_add(address);
        if offset.saturating_add(len) > self.bounds.end
            || self.filter_count == 0 && len != self.chunk_len
        {
            return Err(damaged(WHAT));
        }
        let mask = if is_edge && self.raw_edges {
            u32::MAX
        } else {
            mask as u32
        };
        // The catalog numbers filters in the order that they are undone.
        let skipped_filters = mask
            .reverse_bits()
            .checked_shr(32 - self.filter_count as u32)
            .unwrap_or(0);
        self.written.push(Chunk {
            index,
            file: self.file,
            offset,
            len,
            skipped_filters,
        });
        Ok(())
    }
}

fn read_btree1(file: &mut File, root: u64, grid: &mut Grid) -> Outcome<()> {
    let mut position = Dimensions::new();
    btree1::visit(
        file,
        root,
        btree1::CHUNKS,
        16 + 8 * grid.shape.len(),
        |mut key, address| {
            let stored = Stored {
                address,
                len: key.uint(4)?,
                mask: key.uint(4)?,
            };
            position.clear();
            for &one in grid.chunk_shape {
                let first_item = key.uint(8)?;
                key.ensure(first_item % one == 0)?;
                position.push(first_item / one);
            }
            grid.add(&position, stored)
        },
    )
}

fn read_btree2(file: &mut File, address: u64, grid: &mut Grid) -> Outcome<()> {
    let tree_type = if grid.filter_count == 0 {
        btree2::CHUNKS
    } else {
        btree2::FILTERED_CHUNKS
    };
    let rank = grid.shape.len();
    for mut record in Records::read(file, address, tree_type)?.iter() {
        let entry = record.part(record.rest.len().saturating_sub(8 * rank))?;
        let position = (0..rank)
            .map(|_| record.uint(8))
            .collect::<Outcome<Dimensions>>()?;
        if let Some(stored) = grid.read_entry(entry)? {
            grid.add(&position, stored)?;
        }
    }
    Ok(())
}

/// With no index, every chunk is there, one after another.
fn read_implicit(file: &mut File, start: u64, grid: &mut Grid) -> Outcome<()> {
    let count = grid
        .max_counts
        .iter()
        .fold(1u64, |all, &count| all.saturating_mul(count));
    let len = grid.chunk_len;
    file.locate(start, count.saturating_mul(len), "its data")?;
    // As much as an index would have taken.
    file.spend(count.saturating_mul(8))?;
    (0..count).try_for_each(|number| {
        grid.add_numbered(
            number,
            Stored {
                address: start + number * len,
                len,
                mask: 0,
            },
        )
    })
}
