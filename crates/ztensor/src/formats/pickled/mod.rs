//! Pickled Python objects: plain pickles, and the two layouts of `torch.save`.
//!
//! The layouts differ in where the bytes of torch storages lie. All three hold the same kinds of
//! objects: `walk` finds and names the tensors among them, and `ndarray` and `tensor` describe each.

mod children;
mod kind;
mod legacy;
mod name;
mod ndarray;
pub(super) mod plain;
mod storage;
mod tensor;
pub(super) mod torch;
mod walk;

use crate::catalog::{Extent, Recipe};
use crate::fault::{Fault, Outcome};
use crate::framing::pickle::{Heap, Id};
use crate::framing::zip::Member;
use crate::limits::{Limit, Limits};
use crate::source::Input;
use crate::{ElementType, Shape};

/// A loaded pickle, and the bytes that it refers to.
struct Document<'a> {
    input: &'a Input<'a>,
    heap: &'a Heap,
    /// The bytes that the positions of strings count in.
    source: Member,
    storages: &'a storage::Storages<'a>,
}

/// A tensor as the catalog wants it.
struct Described {
    shape: Shape,
    element: ElementType,
    extent: Extent,
    recipe: Recipe,
}

/// A tuple of sizes or strides.
fn dimensions(heap: &Heap, id: Id, limits: &Limits) -> Outcome<Shape> {
    // `torch.Size` wraps its tuple in a call.
    let wrapped = heap
        .call(id)
        .and_then(|call| heap.arguments(call).first().copied());
    let counts = heap
        .tuple(wrapped.unwrap_or(id))
        .ok_or_else(|| misshapen("shape"))?;
    limits.check(Limit::Rank, counts.len() as u64)?;
    counts
        .iter()
        .map(|&count| heap.count(count).ok_or_else(|| misshapen("shape")))
        .collect()
}

#[cold]
fn misshapen(what: &str) -> Fault {
    Fault::malformed(format_args!("its {what} is not pickled as it should be"))
}
