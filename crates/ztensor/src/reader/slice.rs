//! Checks a request against its tensor, and turns it into a region of bytes.

use std::io::{Read, Seek};
use std::ops::Range;

use super::{Reader, Request};
use crate::engine::{PartId, Region, Wanted};
use crate::model::DATA_ROLE;
use crate::{Format, Object, Result, Shape};

/// A request that fits its tensor.
pub(super) struct Slice {
    pub(super) part: PartId,
    /// The object has components beside `part`, and all of them are wanted.
    pub(super) all_components: bool,
    pub(super) shape: Shape,
    /// `None` for all of the component.
    pub(super) region: Option<Box<Region>>,
    /// Bytes that are wanted of `part`.
    pub(super) len: u64,
}

impl Slice {
    pub(super) fn wanted(&self) -> Wanted<'_> {
        Wanted {
            object: self.part.object,
            region: self.region.as_deref(),
        }
    }

    /// The bytes in its component, if they are one run.
    pub(super) fn run(&self) -> Option<Range<u64>> {
        let start = self.region.as_ref().map_or(Some(0), |it| it.run_start())?;
        Some(start..start + self.len)
    }
}

impl<R: Read + Seek> Reader<R> {
    pub(super) fn resolve(&self, request: &Request) -> Result<Slice> {
        let position = self.position(&request.name)?;
        let part = PartId {
            object: position as u32,
            component: 0,
        };
        if !request.ranges.is_empty() {
            return self.slice(part, &request.ranges);
        }
        Ok(Slice {
            all_components: self.catalog.object(position).components.len() > 1,
            ..self.whole(part)
        })
    }

    pub(super) fn whole(&self, part: PartId) -> Slice {
        Slice {
            part,
            all_components: false,
            shape: self.catalog.object(part.object as usize).shape.clone(),
            region: None,
            len: self.engine().component(part).size,
        }
    }

    pub(super) fn rows(&self, name: &str, rows: Range<u64>) -> Result<Slice> {
        self.slice(self.part(name, DATA_ROLE)?, &[(0, rows)])
    }

    fn slice(&self, part: PartId, wanted: &[(usize, Range<u64>)]) -> Result<Slice> {
        let object = self.catalog.object(part.object as usize);
        let Object { format, shape, .. } = object;
        let mut ranges = Vec::from_iter(shape.iter().map(|&len| 0..len));
        for (axis, range) in wanted {
            let fits = |len: &u64| range.start <= range.end && range.end <= *len;
            if !object.is_dense() || !shape.get(*axis).is_some_and(fits) {
                let what = match axis {
                    0 => format!("rows {range:?}"),
                    _ => format!("indices {range:?} on axis {axis}"),
                };
                let problem = format_args!("is {format} of shape {shape:?}, and has no {what}");
                return Err(self.misuse(part, problem));
            }
            ranges[*axis] = range.clone();
        }
        let lens: Shape = ranges.iter().map(|range| range.end - range.start).collect();
        let (region, len) = if lens == *shape {
            (None, object.main().size)
        } else if lens.contains(&0) {
            (Some(Region::nothing()), 0)
        } else {
            let region = region_of(object, ranges).ok_or_else(|| {
                let unit = match format {
                    Format::Ggml(blocks) => format!("blocks of {}", blocks.block_elements()),
                    _ => "bytes".to_owned(),
                };
                let name = object.type_name();
                let problem = format_args!(
                    "holds packed {name} values, and can only be cut between whole {unit}"
                );
                self.misuse(part, problem)
            })?;
            let len = region.byte_len();
            (Some(region), len)
        };
        Ok(Slice {
            part,
            all_components: false,
            shape: lens,
            region: region.map(Box::new),
            len,
        })
    }
}

/// `None` if a range would cut through a block or a byte.
fn region_of(object: &Object, mut ranges: Vec<Range<u64>>) -> Option<Region> {
    let (mut shape, bits) = (object.shape.to_vec(), object.element_type().bits());
    if object.format == Format::Dense && bits.is_multiple_of(8) {
        return Some(Region {
            shape,
            ranges,
            width: bits as usize / 8,
        });
    }
    let storage_bits = 8 * object.dtype().byte_size() as u64;
    let bytes = |count: u64| match object.format {
        Format::Ggml(blocks) => blocks.byte_len(count),
        _ => Some(count.checked_mul(bits)?)
            .filter(|bits| bits.is_multiple_of(storage_bits))
            .map(|bits| bits / 8),
    };
    // The innermost axis counts in bytes. It takes in outer ones until it is whole bytes long.
    let (mut len, mut range) = (shape.pop()?, ranges.pop()?);
    while bytes(len).is_none() && range == (0..len) {
        let (outer_len, outer) = (shape.pop()?, ranges.pop()?);
        range = outer.start * len..outer.end * len;
        len *= outer_len;
    }
    shape.push(bytes(len)?);
    ranges.push(bytes(range.start)?..bytes(range.end)?);
    Some(Region {
        shape,
        ranges,
        width: 1,
    })
}
