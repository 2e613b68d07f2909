//! Pickled Python objects: plain pickles, the two layouts of `torch.save`, and what torch builds
//! from those.
//!
//! The layouts differ in where the bytes of torch storages lie. All hold the same kinds of objects:
//! `walk` finds and names the tensors among them, and `ndarray`, `tensor`, `quantized` and `sparse`
//! describe each.

mod children;
pub(super) mod distributed;
mod document;
mod exported;
mod kind;
mod legacy;
mod name;
mod ndarray;
mod objects;
pub(super) mod plain;
mod quantized;
mod raw;
mod sparse;
mod state;
mod storage;
mod tensor;
pub(super) mod torch;
mod walk;

use crate::Shape;
use crate::fault::{Fault, Outcome};
use crate::framing::pickle::{Heap, Id};
use crate::limits::{Limit, Limits};
use document::{Described, Document, add_object};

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
