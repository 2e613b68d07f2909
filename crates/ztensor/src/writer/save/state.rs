//! The tree of a state, as it is saved.

use std::io::{Read, Seek};

use super::Checkpoint;
use crate::catalog::stored_state;
use crate::fault::{Cause, Fault, Outcome};
use crate::{Attributes, FileFormat, Limits, Reader, State};

impl Checkpoint<'_> {
    /// Saves a tree of containers and plain values with the tensors, which it names. Only `.zt`
    /// and safetensors can hold it.
    pub fn set_state(&mut self, state: &State) {
        self.set_attribute(State::KEY, state.to_text());
    }
}

/// The model's metadata, with its tree unless the tensors' names say as much.
pub(super) fn attributes_of<R: Read + Seek>(reader: &Reader<R>) -> Attributes {
    let mut attributes = reader.attributes().clone();
    if !reader.is_flat() {
        attributes.insert(State::KEY.to_owned(), reader.state().to_text().into());
    }
    attributes
}

/// Refuses a tree that a reader would refuse, or whose values the format would lose.
pub(super) fn check(model: &Checkpoint, format: FileFormat, limits: &Limits) -> Outcome<()> {
    let state = match stored_state(&model.attributes, limits) {
        // That of a later release is copied as it is.
        Err(fault) if matches!(fault.cause(), Cause::Unsupported(_)) => None,
        state => state?,
    };
    let can_hold = matches!(format, FileFormat::Zt | FileFormat::SafeTensors);
    let Some(state) = state.filter(|_| !can_hold) else {
        return Ok(());
    };
    let problem = match state.first_value() {
        Some(mut keys) => {
            keys.reverse();
            let path = keys.join(".");
            format!(
                "plain values, such as {path:?}; take a part that has only tensors with `--select`, or"
            )
        }
        // A copy has every tensor under its own name, which says nearly all.
        None if !model.origins.is_empty() => return Ok(()),
        None => "tree;".to_owned(),
    };
    Err(Fault::unsupported(format_args!(
        "{format} cannot hold a state's {problem} write .zt or safetensors"
    )))
}
