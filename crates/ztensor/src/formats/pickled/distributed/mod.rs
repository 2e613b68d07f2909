//! What torch saves from several ranks.

mod checkpoint;
mod deepspeed;
mod dtensor;
mod metadata;
mod ranks;

use super::{Described, Document};
use crate::fault::{Fault, Outcome};
use crate::formats::parts::Part;
use crate::framing::pickle::{Heap, Id};
use crate::limits::Limits;
pub(crate) use checkpoint::PARSER;
pub(crate) use deepspeed::join_zero;
pub(super) use dtensor::{add_if_whole, is_class};
pub(crate) use ranks::join_ranks;

/// Refuses a saved object that shows itself to be one rank's share of a model.
pub(super) fn refuse_one_rank(document: &Document, root: Id, limits: &Limits) -> Outcome<()> {
    let heap = document.heap;
    deepspeed::refuse_one_rank(document, root, limits)?;
    // Megatron saves its arguments beside each rank's plain tensors.
    let [arguments, model, first_stage] = heap.fields(root, ["args", "model", "model0"]);
    let arguments = heap.call(arguments).map_or(Id::NONE, |call| call.state);
    let is_cut = |(key, size): (Id, Id)| {
        let is_size = matches!(
            heap.text(key),
            Some(b"tensor_model_parallel_size" | b"pipeline_model_parallel_size")
        );
        is_size && heap.count(size) > Some(1)
    };
    let has_model = [model, first_stage].map(|it| heap.entries(it).next().is_some());
    if has_model.contains(&true) && heap.entries(arguments).any(is_cut) {
        return Err(Fault::unsupported(
            "the model is incomplete: this is one rank's file of a Megatron checkpoint, which does \
             not record how its tensors are cut; merge the ranks with Megatron's own converter",
        ));
    }
    Ok(())
}

/// The values of these attributes of an object, or `None` for each it lacks.
fn attributes<const N: usize>(heap: &Heap, object: Id, names: [&str; N]) -> [Id; N] {
    let state = heap.call(object).map_or(Id::NONE, |call| call.state);
    heap.fields(slots_or_dict(heap, state), names)
}

/// An object with slots is pickled as its dict and its slots.
fn slots_or_dict(heap: &Heap, state: Id) -> Id {
    match heap.tuple(state) {
        Some(&[_, slots]) => slots,
        _ => state,
    }
}

fn to_part(dense: Described) -> Outcome<Part> {
    Part::new(&dense.shape, dense.element, dense.extent, dense.recipe)
}
