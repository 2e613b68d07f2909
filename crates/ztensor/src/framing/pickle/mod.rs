//! A pickle machine that imports and calls nothing.
//!
//! It records what Python would have been asked to do, as a graph in flat arrays: each call
//! becomes a node that names its callee and arguments. Formats then recognise the calls that they
//! know. Long strings are not read, only located.

mod by_value;
mod cursor;
mod heap;
mod machine;
mod opcode;

pub(crate) use cursor::Source;
pub(crate) use heap::{Call, Encoding, Heap, Id, Made, Node, Text};
pub(crate) use machine::{ARRAY_WRAPPER, Pickle, load};
pub(crate) use opcode::starts_with_protocol;
