//! What makes an object valid. Readers and the writer share these rules.

use super::{Arrangement, Chunks, Extent, Recipe, tiles};
use crate::fault::{Fault, Outcome};
use crate::model::element_count;
use crate::{Component, DType, ElementType, Format};

/// Bytes in the `data` of a dense or block-quantized tensor.
#[inline]
pub(crate) fn dense_len(format: &Format, shape: &[u64], element: ElementType) -> Outcome<u64> {
    let count = element_count(shape)?;
    let len = match format {
        Format::Ggml(blocks) => blocks.byte_len(count),
        _ => element.byte_len(count),
    };
    len.ok_or_else(|| match format {
        Format::Ggml(_) => {
            Fault::malformed(format_args!("shape {shape:?} is not whole {format} blocks"))
        }
        _ => Fault::malformed(format_args!("shape {shape:?} has too many elements")),
    })
}

pub(crate) fn check_part_count(count: usize) -> Outcome<()> {
    match count {
        0 => Err(Fault::malformed("it has no components")),
        1..=256 => Ok(()),
        _ => Err(Fault::malformed("it has over 256 components")),
    }
}

/// What the rules need to know of one component.
#[derive(Clone, Copy)]
pub(crate) struct PartSummary<'a> {
    pub(crate) role: &'a str,
    pub(crate) element: ElementType,

    pub(crate) size: u64,
}

/// Checks that the components are the ones the format needs, in sizes that fit the shape.
pub(crate) fn check_parts<'a>(
    format: &Format,
    shape: &[u64],
    parts: impl ExactSizeIterator<Item = PartSummary<'a>> + Clone,
) -> Outcome<()> {
    check_part_count(parts.len())?;
    for (
        index,
        PartSummary {
            role,
            element,
            size,
            ..
        },
    ) in parts.clone().enumerate()
    {
        if parts
            .clone()
            .take(index)
            .any(|earlier| earlier.role == role)
        {
            return Err(Fault::malformed(format_args!(
                "component {role:?} appears twice"
            )));
        }
        if size & (element.dtype().byte_size() as u64 - 1) != 0 {
            return Err(Fault::malformed(format_args!(
                "{role:?} has {size} bytes, which is not whole {element} values"
            )));
        }
    }
    let part = |role: &str| {
        let found = parts.clone().find(|part| part.role == role);
        found.ok_or_else(|| {
            Fault::malformed(format_args!("a {format} tensor needs a {role:?} component"))
        })
    };
    let expect = |part: PartSummary, needed: Option<u64>| {
        if needed == Some(part.size) {
            return Ok(());
        }
        let PartSummary {
            role,
            element,
            size,
            ..
        } = part;
        let needed = needed.map_or("more".to_owned(), |bytes| bytes.to_string());
        Err(Fault::malformed(format_args!(
            "{role:?} has {size} bytes, but shape {shape:?} needs {needed} as {element}"
        )))
    };
    let index_count = |part: PartSummary| match part.element.dtype() {
        DType::U64 | DType::I64 => Ok(part.size / 8),
        DType::U32 | DType::I32 => Ok(part.size / 4),
        other => Err(Fault::malformed(format_args!(
            "{:?} holds {other}, not indices",
            part.role
        ))),
    };
    match (format, shape) {
        (Format::Dense | Format::Ggml(_), _) => {
            let data = part(crate::model::DATA_ROLE)?;
            expect(data, Some(dense_len(format, shape, data.element)?))
        }
        (Format::SparseCsr, &[rows, _]) => {
            let (values, indptr) = (part("values")?, part("indptr")?);
            index_count(indptr)?;
            expect(
                indptr,
                rows.checked_add(1)
                    .and_then(|count| indptr.element.byte_len(count)),
            )?;
            expect(
                values,
                values.element.byte_len(index_count(part("indices")?)?),
            )
        }
        (Format::SparseCsr, _) => Err(Fault::malformed(format_args!(
            "a CSR tensor has two dimensions, not shape {shape:?}"
        ))),
        (Format::SparseCoo, _) => {
            let (values, coords) = (part("values")?, part("coords")?);
            let Some(entries) = index_count(coords)?.checked_div(shape.len() as u64) else {
                return expect(coords, Some(0));
            };
            expect(
                coords,
                coords.element.byte_len(entries * shape.len() as u64),
            )?;
            expect(values, values.element.byte_len(entries))
        }
        (Format::QuantizedGroup, _) => part("packed_weight").map(drop),
        (Format::Other(_), _) => Ok(()),
    }
}

/// Checks that a recipe stays within its bytes, and drops the steps that change nothing, so that
/// whatever lies contiguous and little-endian can be viewed.
pub(crate) fn component_from(
    shape: &[u64],
    element: ElementType,
    mut extent: Extent,
    mut recipe: Recipe,
) -> Outcome<Component> {
    let size = dense_len(&Format::Dense, shape, element)?;
    if size == 0 {
        return Ok(Component::plain(
            element,
            Extent {
                file: extent.file,
                offset: 0,
                len: 0,
            },
        ));
    }
    recipe.fixups.big_endian &= element.dtype().byte_size() > 1;
    let own_shape = recipe.shape.clone();
    let shape = own_shape.as_deref().unwrap_or(shape);
    let in_bytes = element.bits() < 8 && element_count(shape)? == size && own_shape.is_some();
    let unit = if in_bytes { DType::U8.into() } else { element };
    if dense_len(&Format::Dense, shape, unit)? != size {
        return Err(Fault::malformed(format_args!(
            "its {size} bytes cannot be stored in shape {shape:?}"
        )));
    }
    if let Arrangement::Tiled(tiles) = &mut recipe.arrangement
        && unit.bits().is_multiple_of(8)
    {
        tiles::check(shape, unit.bits() / 8, tiles)?;
        extent = Extent {
            offset: 0,
            len: 0,
            ..tiles[0].extent
        };
        if let [only] = &mut tiles[..] {
            extent = only.extent;
            recipe.arrangement = only
                .strides
                .take()
                .map(Arrangement::Strided)
                .unwrap_or_default();
        }
    }
    if let Arrangement::Strided(strides) = &recipe.arrangement {
        if strides.len() != shape.len() {
            return Err(Fault::malformed(format_args!(
                "strides {strides:?} do not match shape {shape:?}"
            )));
        }
        if is_row_major(shape, strides) {
            recipe.arrangement = Arrangement::RowMajor;
        }
    }
    if !unit.bits().is_multiple_of(8) && !matches!(recipe.arrangement, Arrangement::RowMajor) {
        return Err(Fault::unsupported(format_args!(
            "packed {element} values are not contiguous"
        )));
    }
    let span = match &recipe.arrangement {
        Arrangement::RowMajor => Some(size),
        Arrangement::Strided(strides) => {
            strided_span(shape, strides).and_then(|n| unit.byte_len(n))
        }
        Arrangement::Chunked(chunks) => {
            check_chunks(shape, element, chunks)?;
            (extent.offset, extent.len, recipe.start) = (0, 0, 0);
            Some(0)
        }
        Arrangement::Tiled(_) => Some(0),
        Arrangement::Literal(values) => (values.len() as u64 == size).then_some(0),
    };
    let available = if recipe.filters.is_empty() {
        extent.len
    } else {
        recipe.decoded_len
    };
    let fits = |span: &u64| {
        recipe
            .start
            .checked_add(*span)
            .is_some_and(|end| end <= available)
    };
    let Some(span) = span.filter(fits) else {
        return Err(Fault::malformed(format_args!(
            "shape {shape:?} of {element} reaches past its {available} bytes of storage"
        )));
    };
    if recipe.filters.is_empty() {
        extent.offset = extent
            .offset
            .saturating_add(std::mem::take(&mut recipe.start));
        extent.len = span;
    }
    let mut component = Component {
        size,
        ..Component::plain(element, extent)
    };
    if !recipe.is_in_order() || recipe.fixups != Default::default() {
        component.rare().recipe = Some(recipe);
    }
    Ok(component)
}

pub(super) fn is_row_major(shape: &[u64], strides: &[u64]) -> bool {
    let mut step = 1;
    shape
        .iter()
        .zip(strides)
        .rev()
        .all(|(&dimension, &stride)| {
            let in_order = dimension == 1 || stride == step;
            step *= dimension;
            in_order
        })
}

/// Elements from the first one to just past the last.
pub(super) fn strided_span(shape: &[u64], strides: &[u64]) -> Option<u64> {
    shape
        .iter()
        .zip(strides)
        .try_fold(1u64, |span, (&dimension, &stride)| {
            span.checked_add((dimension - 1).checked_mul(stride)?)
        })
}

fn check_chunks(shape: &[u64], element: ElementType, chunks: &Chunks) -> Outcome<()> {
    let written_scalar = shape.is_empty() && !chunks.written.is_empty();
    if written_scalar || chunks.shape.len() != shape.len() || chunks.shape.contains(&0) {
        return Err(Fault::malformed(format_args!(
            "chunks of {:?} do not tile shape {shape:?}",
            chunks.shape
        )));
    }
    let grid: u64 = shape
        .iter()
        .zip(&chunks.shape)
        .map(|(all, one)| all.div_ceil(*one))
        .product();
    let ascending = chunks.written.is_sorted_by(|a, b| a.index < b.index);
    if !ascending || chunks.written.last().is_some_and(|last| last.index >= grid) {
        return Err(Fault::malformed(
            "a chunk is listed twice or lies outside the tensor",
        ));
    }
    if !chunks.fill.is_empty() && chunks.fill.len() as u64 * 8 != element.bits() {
        return Err(Fault::malformed("the fill value is not one element"));
    }
    Ok(())
}
