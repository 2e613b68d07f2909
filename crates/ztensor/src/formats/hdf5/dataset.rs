//! Turns the messages of a dataset into a catalog entry.

use std::sync::Arc;

use super::conventions::Conventions;
use super::cursor::damaged;
use super::dataspace::{Dataspace, Dimensions};
use super::datatype::Datatype;
use super::file::File;
use super::header::{Header, Kind, kind};
use super::layout::Layout;
use super::{chunks, pipeline};
use crate::catalog::{Arrangement, Builder, Chunk, Chunks, Extent, Recipe, dense_len};
use crate::fault::{Fault, Outcome};
use crate::limits::Limit;
use crate::{Attributes, DType, ElementType, Format};

/// The messages of a dataset that may be stored elsewhere.
pub(super) const SHAREABLE: &[Kind] = &[
    kind::DATASPACE,
    kind::DATATYPE,
    kind::OLD_FILL,
    kind::FILL,
    kind::PIPELINE,
];

pub(super) struct Dataset {
    shape: Dimensions,
    element: ElementType,
    extent: Extent,
    recipe: Recipe,
    attributes: Attributes,
}

impl Dataset {
    pub(super) fn add_to(self, builder: &mut Builder, name: &str) -> Outcome<()> {
        builder.add_with_recipe(name, &self.shape, self.element, self.extent, self.recipe)?;
        builder.annotate(name, self.attributes);
        Ok(())
    }

    /// The values of a dataset that lists the sizes of an empty MATLAB matrix, last one first.
    fn read_as_shape(&self, file: &mut File) -> Outcome<Dimensions> {
        const WHAT: &str = "the size of an empty matrix";
        let (&[rank], true) = (&self.shape[..], self.element == DType::U64.into()) else {
            return Err(damaged(WHAT));
        };
        file.limits.check(Limit::Rank, rank)?;
        let len = 8 * rank;
        let (extent, skipped) = match &self.recipe.arrangement {
            Arrangement::Chunked(chunks) => match chunks.written[..] {
                [only] if chunks.shape == [rank] => (only.extent(), only.skipped_filters),
                _ => {
                    return Err(Fault::unsupported(
                        "it is an empty matrix in several chunks",
                    ));
                }
            },
            _ => (Extent { len, ..self.extent }, 0),
        };
        file.spend(extent.len)?;
        let stored = file
            .input
            .read(file.input.offset_of(extent), extent.len, WHAT)?;
        let sizes = self.recipe.undo_filters(&stored, skipped, len)?;
        let size = match self.recipe.fixups.big_endian {
            true => u64::from_be_bytes,
            false => u64::from_le_bytes,
        };
        let shape = Dimensions::from_iter(sizes.as_chunks().0.iter().rev().copied().map(size));
        if !shape.contains(&0) {
            return Err(damaged(WHAT));
        }
        Ok(shape)
    }
}

pub(super) fn read(file: &mut File, header: &Header, conventions: Conventions) -> Outcome<Dataset> {
    conventions.ensure_values()?;
    let empty_matrix = conventions.empty_matrix()?;
    let mut dataset = read_as_stored(file, header, &conventions)?;
    if let Some(dtype) = empty_matrix {
        (dataset.shape, dataset.element) = (dataset.read_as_shape(file)?, dtype.into());
    }
    dataset.attributes = conventions.into_kept();
    Ok(dataset)
}

fn read_as_stored(file: &mut File, header: &Header, conventions: &Conventions) -> Outcome<Dataset> {
    let layout = header.require(kind::LAYOUT)?;
    let datatype = Datatype::read(header.require(kind::DATATYPE)?, conventions)?;
    let space = Dataspace::read(header.require(kind::DATASPACE)?)?;
    let element = datatype.number.element;
    let with_items = |outer: &[u64]| {
        outer
            .iter()
            .chain(&datatype.item_shape)
            .copied()
            .collect::<Dimensions>()
    };
    let mut dataset = Dataset {
        shape: with_items(&space.shape),
        element,
        extent: file.extent(0, 0),
        recipe: Recipe::default(),
        attributes: Attributes::new(),
    };
    dataset.recipe.fixups.big_endian = datatype.number.big_endian;
    file.limits.check(Limit::Rank, dataset.shape.len() as u64)?;
    let size = dense_len(&Format::Dense, &dataset.shape, element)?;
    if size == 0 {
        return Ok(dataset);
    }
    if header.has(kind::EXTERNAL_FILES) {
        return Err(Fault::unsupported("its values are in external files"));
    }
    let (chunk_shape, written) =
        match Layout::read(layout, header.end_address(kind::LAYOUT).unwrap_or(0))? {
            Layout::Run { len: Some(len), .. } if len != size => {
                return Err(Fault::malformed(format_args!(
                    "it has {len} bytes, but its shape needs {size}"
                )));
            }
            Layout::Run { address, .. } => {
                dataset.extent = file.extent(file.cache_image.resolve(address, size)?, size);
                return Ok(dataset);
            }
            Layout::Unwritten => (Dimensions::from_elem(1, dataset.shape.len()), Vec::new()),
            Layout::Chunked(layout) => {
                dataset.recipe.filters = header
                    .get(kind::PIPELINE)
                    .map(pipeline::read)
                    .transpose()?
                    .unwrap_or_default();
                let written = chunks::list(
                    file,
                    &layout,
                    &space,
                    datatype.size,
                    dataset.recipe.filters.len(),
                )?;
                (with_items(&layout.dimensions[..space.shape.len()]), written)
            }
        };
    if dataset.recipe.filters.is_empty()
        && let Some(offset) = single_run(&dataset.shape, &chunk_shape, &written)
    {
        (dataset.extent.offset, dataset.extent.len) = (offset, size);
        return Ok(dataset);
    }
    let fill = fill_element(fill_item(header)?, &datatype)?;
    dataset.recipe.arrangement = Arrangement::Chunked(Arc::new(Chunks {
        unlisted: None,
        shape: chunk_shape.into_vec(),
        order: Vec::new(),
        written,
        fill,
    }));
    Ok(dataset)
}

/// Where the tensor starts, if its chunks are whole rows that follow each other in the file.
fn single_run(shape: &[u64], chunk_shape: &[u64], written: &[Chunk]) -> Option<u64> {
    let ((rows, row_shape), (chunk_rows, chunk_row_shape)) =
        (shape.split_first()?, chunk_shape.split_first()?);
    let adjacent = |pair: &[Chunk]| {
        pair[0].index + 1 == pair[1].index && pair[0].offset + pair[0].len == pair[1].offset
    };
    let is_whole =
        row_shape == chunk_row_shape && written.len() as u64 == rows.div_ceil(*chunk_rows);
    (is_whole && written.windows(2).all(adjacent)).then(|| written[0].offset)
}

/// The item that stands for unwritten ones. Empty means zero.
fn fill_item(header: &Header) -> Outcome<&[u8]> {
    /// HDF5 then leaves unwritten items alone, and its callers start from zeros.
    const NEVER_FILL: u8 = 1;
    let mut message = match (header.get(kind::FILL), header.get(kind::OLD_FILL)) {
        (Some(mut message), _) => {
            let (when, is_defined) = match (message.u8()?, message.u8()?) {
                (1 | 2, _) => (message.u8()?, message.u8()? != 0),
                (3, flags) => (flags >> 2 & 3, flags & 0x20 != 0),
                _ => return Err(message.damaged()),
            };
            if when == NEVER_FILL || !is_defined {
                return Ok(&[]);
            }
            message
        }
        (None, Some(message)) => message,
        (None, None) => return Ok(&[]),
    };
    let len = message.optional(4)?.unwrap_or(0);
    message.take_stated(len)
}

fn fill_element(item: &[u8], datatype: &Datatype) -> Outcome<Vec<u8>> {
    let mut elements = item.chunks(datatype.number.element.bits() as usize / 8);
    let Some(first) = elements.next() else {
        return Ok(Vec::new());
    };
    if item.len() as u64 != datatype.size {
        return Err(Fault::malformed(
            "the fill value does not match the datatype",
        ));
    }
    if elements.any(|other| other != first) {
        return Err(Fault::unsupported(
            "its fill value is an array of different numbers",
        ));
    }
    Ok(first.to_vec())
}
