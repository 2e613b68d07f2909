//! Tensors that the ranks of a training run saved in parts, each in a file of its own.

mod assembly;
#[cfg(feature = "safetensors")]
pub(super) mod safetensors;

use std::collections::BTreeMap;

use hashbrown::HashMap;

use crate::catalog::{Builder, Skipped};
use crate::fault::{Fault, Outcome};
use crate::limits::{Limit, Limits};
use crate::{Object, Shape};
pub(super) use assembly::{Assembly, Part, Span};

/// The tensors of all ranks' files, in the order that they are first found.
pub(super) struct Joined {
    limits: Limits,
    tensors: Vec<(String, Tensor)>,
    positions: HashMap<String, usize>,
    /// Reasons by name, since every rank skips the same entries.
    skipped: BTreeMap<String, String>,
    bytes: u64,
}

enum Tensor {
    Plain(Object),
    InParts(Assembly),
}

impl Joined {
    pub(super) fn new(limits: Limits) -> Self {
        Self {
            limits,
            tensors: Vec::new(),
            positions: HashMap::new(),
            skipped: BTreeMap::new(),
            bytes: 0,
        }
    }

    pub(super) fn has_parts(&self) -> bool {
        (self.tensors.iter()).any(|(_, tensor)| matches!(tensor, Tensor::InParts(_)))
    }

    pub(super) fn contains(&self, name: &str) -> bool {
        self.positions.contains_key(name)
    }

    /// Notes a tensor that a rank holds whole. Of its copies, the first stands.
    pub(super) fn plain(&mut self, name: &str, object: &Object) -> Outcome<()> {
        match self.entry(name, || Tensor::Plain(object.clone()))? {
            Tensor::Plain(first)
                if first.shape == object.shape && first.type_name() == object.type_name() =>
            {
                Ok(())
            }
            _ => Err(disagreement(name)),
        }
    }

    /// The tensor that up to `count` more parts belong to. `None` for a shape that is not recorded.
    pub(super) fn parts(
        &mut self,
        name: &str,
        shape: Option<&Shape>,
        count: u64,
    ) -> Outcome<&mut Assembly> {
        // A few bytes of a pickle can describe many parts.
        const PART_BYTES: u64 = 160;
        self.bytes = self.bytes.saturating_add(count.saturating_mul(PART_BYTES));
        self.limits.check(Limit::HeaderBytes, self.bytes)?;
        match self.entry(name, || Tensor::InParts(Assembly::new(shape.cloned())))? {
            Tensor::InParts(whole) if shape.is_none_or(|it| whole.shape() == Some(it)) => Ok(whole),
            _ => Err(disagreement(name)),
        }
    }

    pub(super) fn skip_all(&mut self, entries: Vec<Skipped>) {
        for Skipped { name, reason } in entries {
            self.skipped.entry(name).or_insert(reason);
        }
    }

    pub(super) fn add_to(self, builder: &mut Builder) -> Outcome<()> {
        for (name, tensor) in self.tensors {
            match tensor {
                Tensor::Plain(object) => builder.add(&name, object)?,
                Tensor::InParts(whole) => whole.add_to(&name, builder)?,
            }
        }
        (self.skipped.iter()).try_for_each(|(name, reason)| builder.skip(name, reason))
    }

    fn entry(&mut self, name: &str, new: impl FnOnce() -> Tensor) -> Outcome<&mut Tensor> {
        let next = self.tensors.len();
        let position = *self.positions.entry_ref(name).or_insert(next);
        if position == next {
            self.limits.check(Limit::TensorCount, next as u64 + 1)?;
            self.tensors.push((name.to_owned(), new()));
        }
        Ok(&mut self.tensors[position].1)
    }
}

fn disagreement(name: &str) -> Fault {
    Fault::malformed("the ranks disagree on its shape or type").in_tensor(name)
}

/// Refuses a file that would pass for a model and is a part of one.
pub(super) fn one_rank(what: impl std::fmt::Display) -> Fault {
    Fault::unsupported(format_args!(
        "the model is incomplete: this is one rank's file of {what}; open its folder"
    ))
}
