//! Bytes that an object of an unknown class holds, which may be the values of an array.

use super::ndarray;
use crate::framing::pickle::{Encoding, Heap, Id, Node};

pub(super) const REASON: &str =
    "it is bytes inside an object that only its own code can read, and may be an array";

pub(super) fn is_bytes(heap: &Heap, id: Id) -> bool {
    match heap.node(id) {
        Node::OutOfBand => true,
        // Python 2 has one type for both, and the short ones are words.
        Node::Text(text) if text.encoding == Encoding::Python2 => heap.text(id).is_none(),
        Node::Text(text) => text.encoding == Encoding::Bytes && text.len > 0,
        _ => ndarray::bytes(heap, id).is_ok_and(|text| text.len > 0),
    }
}

/// Whether this is an object that is made of bytes, which are known to be something else.
pub(super) fn is_no_array(heap: &Heap, id: Id) -> bool {
    let class = heap.call(id).and_then(|call| heap.global(call.callee));
    matches!(
        class,
        Some((b"datetime", _) | (_, b"_create_code" | b"CodeType"))
    )
}
