//! Puts one tensor together from boxes of stored arrays.
//!
//! Shapes and positions here count as torch does, where a 4-bit float is a pair of values.

use crate::catalog::{Arrangement, Builder, Extent, Fixups, Recipe, Tile, component_from};
use crate::fault::{Cause, Fault, Outcome};
use crate::model::element_count;
use crate::{Components, ElementType, Format, LogicalType, Object, Shape};

/// An array that one rank stored.
#[derive(Clone)]
pub(crate) struct Part {
    pub(crate) shape: Shape,
    element: ElementType,
    fixups: Fixups,
    /// `None` for row-major order.
    strides: Option<Vec<u64>>,
    extent: Extent,
}

/// Indices along one axis: `len` of them from `from` in a part belong at `to` in the tensor.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    pub(crate) from: u64,
    pub(crate) to: u64,
    pub(crate) len: u64,
}

fn is_in_pairs(element: ElementType) -> bool {
    element.logical() == Some(LogicalType::F4E2M1)
}

fn with_last_axis(shape: &[u64], change: impl Fn(u64) -> u64) -> Shape {
    let (last, rest) = shape.split_last().unwrap_or((&1, &[]));
    rest.iter().copied().chain([change(*last)]).collect()
}

impl Part {
    /// Takes what [`Builder::add_with_recipe`] would.
    pub(crate) fn new(
        shape: &[u64],
        element: ElementType,
        extent: Extent,
        recipe: Recipe,
    ) -> Outcome<Self> {
        let is_packed = match is_in_pairs(element) {
            true => shape.last().is_none_or(|last| last % 2 == 1),
            false => !element.bits().is_multiple_of(8),
        };
        if is_packed || !recipe.filters.is_empty() {
            return Err(Fault::unsupported(
                "one of its parts is compressed, or holds packed values",
            ));
        }
        let stored = component_from(shape, element, extent, recipe)?;
        let recipe = stored.recipe().cloned().unwrap_or_default();
        Ok(Self {
            shape: match is_in_pairs(element) {
                true => with_last_axis(shape, |len| len / 2),
                false => shape.into(),
            },
            element,
            fixups: recipe.fixups,
            strides: match recipe.arrangement {
                Arrangement::Strided(strides) => Some(strides),
                _ => None,
            },
            extent: stored.extent,
        })
    }

    pub(crate) fn element_count(&self) -> u64 {
        element_count(&self.shape).unwrap_or(u64::MAX)
    }

    /// The same values in the shape that they are listed with.
    pub(crate) fn reshaped(mut self, shape: &[u64]) -> Outcome<Self> {
        if element_count(shape)? != self.element_count() {
            return Err(Fault::malformed(format_args!(
                "one of its parts has shape {:?}, not {shape:?}",
                self.shape
            )));
        }
        if self.strides.is_some() && self.shape != shape {
            return Err(Fault::unsupported(
                "one of its parts is strided, and is listed with another shape",
            ));
        }
        self.shape = shape.into();
        Ok(self)
    }

    /// The spans must lie within the part, and not be empty.
    fn tile(&self, spans: &[Span]) -> Tile {
        let strides = self.strides.clone().unwrap_or_else(|| {
            let inner = |axis: usize| self.shape[axis + 1..].iter().product();
            (0..spans.len()).map(inner).collect()
        });
        let (mut first, mut last) = (0, 0);
        for (span, stride) in spans.iter().zip(&strides) {
            first += span.from * stride;
            last += (span.from + span.len - 1) * stride;
        }
        let width = self.element.bits().div_ceil(8);
        Tile {
            origin: spans.iter().map(|span| span.to).collect(),
            shape: spans.iter().map(|span| span.len).collect(),
            strides: Some(strides),
            extent: Extent {
                offset: self.extent.offset.saturating_add(first * width),
                len: (last - first + 1) * width,
                ..self.extent
            },
        }
    }
}

/// One tensor, while its parts are found.
#[derive(Default)]
pub(crate) struct Assembly {
    /// Where none is recorded, the tensor ends where its parts do.
    shape: Option<Shape>,
    reach: Vec<u64>,
    element: Option<ElementType>,
    fixups: Fixups,
    tiles: Vec<Tile>,
    /// The first reason why it cannot be read.
    unsupported: Option<String>,
}

impl Assembly {
    pub(crate) fn new(shape: Option<Shape>) -> Self {
        Self {
            shape,
            ..Self::default()
        }
    }

    pub(super) fn shape(&self) -> Option<&Shape> {
        self.shape.as_ref()
    }

    /// Gives the type for a tensor without elements, which has no parts to tell it.
    pub(crate) fn assume(&mut self, element: Option<ElementType>) {
        self.element = self.element.or(element);
    }

    /// Keeps a missing feature as the reason to skip the tensor. Damage is passed on.
    pub(crate) fn tolerate(&mut self, fault: Fault) -> Outcome<()> {
        let Cause::Unsupported(reason) = fault.cause() else {
            return Err(fault);
        };
        self.unsupported.get_or_insert_with(|| reason.clone());
        Ok(())
    }

    /// Places all of a part.
    pub(crate) fn place_at(&mut self, part: &Part, origin: &[u64]) -> Outcome<()> {
        if origin.len() != part.shape.len() {
            return Err(Fault::malformed(format_args!(
                "a part of shape {:?} cannot lie at {origin:?}",
                part.shape
            )));
        }
        let axes = origin.iter().zip(part.shape.iter());
        let spans = Vec::from_iter(axes.map(|(&to, &len)| Span { from: 0, to, len }));
        self.place(part, &spans)
    }

    /// Places a box of a part, which has a span for each of the part's axes.
    pub(crate) fn place(&mut self, part: &Part, spans: &[Span]) -> Outcome<()> {
        if !self.reach.is_empty() && self.reach.len() != spans.len() {
            return Err(Fault::malformed("its parts differ in their number of axes"));
        }
        self.reach.resize(spans.len(), 0);
        for (reach, span) in self.reach.iter_mut().zip(spans) {
            *reach = span.to.saturating_add(span.len).max(*reach);
        }
        // A rank's share is empty where there are more ranks than rows.
        if spans.iter().any(|span| span.len == 0) {
            self.assume(Some(part.element));
            return Ok(());
        }
        if self.tiles.is_empty() {
            (self.element, self.fixups) = (Some(part.element), part.fixups);
        } else if (self.element, self.fixups) != (Some(part.element), part.fixups) {
            return self.tolerate(Fault::unsupported("its parts are of different types"));
        }
        self.tiles.push(part.tile(spans));
        Ok(())
    }

    pub(crate) fn add_to(self, name: &str, builder: &mut Builder) -> Outcome<()> {
        match self.finish(None) {
            Ok(object) => builder.add(name, object),
            Err(fault) => builder.skip_if_unsupported(name, fault),
        }
    }

    /// The tensor, in `view` if that is given and else in the shape that its parts count in.
    pub(crate) fn finish(mut self, view: Option<&Shape>) -> Outcome<Object> {
        if let Some(reason) = self.unsupported {
            return Err(Fault::unsupported(reason));
        }
        let Some(element) = self.element else {
            return Err(Fault::unsupported("its type is unknown"));
        };
        // Of the replicas of a part, the first is kept.
        self.tiles.sort_by(|a, b| a.origin.cmp(&b.origin));
        (self.tiles).dedup_by(|a, b| a.origin == b.origin && a.shape == b.shape);
        let arranged = self.shape.unwrap_or_else(|| self.reach[..].into());
        let mut shape = view.unwrap_or(&arranged).clone();
        if is_in_pairs(element) {
            shape = with_last_axis(&shape, |len| len.saturating_mul(2));
        }
        let recipe = Recipe {
            shape: (arranged != shape).then_some(arranged),
            arrangement: Arrangement::Tiled(self.tiles),
            fixups: self.fixups,
            ..Recipe::default()
        };
        let data = component_from(&shape, element, Extent::default(), recipe)?;
        Ok(Object {
            shape,
            format: Format::Dense,
            components: Components([data].into()),
            attributes: None,
        })
    }
}
