//! A loaded pickle, and the step from its arrays to entries of the catalog.

use super::kind::{self, Kind, Leaf};
use super::storage::Storages;
use super::{ndarray, tensor};
use crate::catalog::{Builder, Extent, Recipe, component_from};
use crate::fault::{Fault, Outcome};
use crate::framing::pickle::{Heap, Id};
use crate::framing::zip::Member;
use crate::limits::Limits;
use crate::source::Input;
use crate::{Attributes, Components, ElementType, Format, Object, Shape};

/// A loaded pickle, and the bytes that it refers to.
pub(super) struct Document<'a> {
    pub(super) input: &'a Input<'a>,
    pub(super) heap: &'a Heap,
    /// The bytes that the positions of strings count in.
    pub(super) source: Member,
    pub(super) storages: &'a Storages<'a>,
}

/// A dense tensor as the catalog wants it.
pub(super) struct Described {
    pub(super) shape: Shape,
    pub(super) element: ElementType,
    pub(super) extent: Extent,
    pub(super) recipe: Recipe,
}

impl Document<'_> {
    pub(super) fn describe(&self, leaf: Leaf, limits: &Limits) -> Outcome<Described> {
        match leaf {
            Leaf::Tensor { version, arguments } => {
                tensor::describe(self, version, arguments, limits)
            }
            Leaf::Array(state) => ndarray::from_state(self, state, limits),
            Leaf::BufferArray(arguments) => ndarray::from_buffer(self, arguments, limits),
            Leaf::JoblibArray(wrapper) => ndarray::from_joblib(self, wrapper, limits),
            Leaf::Unreadable(reason) => Err(Fault::unsupported(reason)),
            Leaf::Quantized(_) | Leaf::Sparse(_) | Leaf::Distributed(_) => Err(not_dense()),
        }
    }

    /// An object that has to be a dense tensor, such as the indices of a sparse one.
    pub(super) fn dense(&self, id: Id, limits: &Limits) -> Outcome<Described> {
        self.describe(self.leaf(id)?, limits)
    }

    pub(super) fn leaf(&self, mut id: Id) -> Outcome<Leaf> {
        // A parameter may wrap a device's copy, which wraps the tensor.
        for _ in 0..3 {
            match kind::of(self.heap, id) {
                Kind::Leaf(leaf, _) => return Ok(leaf),
                Kind::Wrapper { inner, .. } => id = inner,
                _ => break,
            }
        }
        Err(not_dense())
    }
}

fn not_dense() -> Fault {
    Fault::unsupported("one of its parts is not a plain tensor")
}

impl Described {
    pub(super) fn add_to(self, name: &str, builder: &mut Builder) -> Outcome<()> {
        builder.add_with_recipe(name, &self.shape, self.element, self.extent, self.recipe)
    }
}

/// Adds an object whose components are dense tensors.
pub(super) fn add_object<'r>(
    name: &str,
    shape: Shape,
    format: Format,
    parts: impl IntoIterator<Item = (&'r str, Described)>,
    attributes: Attributes,
    builder: &mut Builder,
) -> Outcome<()> {
    let mut components = Components::default();
    for (role, mut part) in parts {
        if part.shape != shape {
            part.recipe.shape.get_or_insert(part.shape.clone());
        }
        let component = component_from(&part.shape, part.element, part.extent, part.recipe)?;
        components.0.push(component.with_role(role));
    }
    // The values come last in torch, and first in the catalog.
    components.0.rotate_right(1);
    let object = Object {
        shape,
        format,
        components,
        attributes: (!attributes.is_empty()).then(|| Box::new(attributes)),
    };
    builder.add(name, object)
}
