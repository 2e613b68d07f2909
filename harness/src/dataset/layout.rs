//! Where each tensor of a dataset lies in its spool file.

use anyhow::{Context, Result};

use super::Dtype;
use crate::model::SpooledTensor;

/// Tensors start on a cache line, so that a worker can view the spool as any type.
const ALIGNMENT: u64 = 64;

/// A dataset without its values.
#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    pub tensors: Vec<SpooledTensor>,
    /// What the user should know, such as the parts of a checkpoint that were left out.
    pub notes: Vec<String>,
    /// Set for the user's own model.
    pub checkpoint: Option<super::Checkpoint>,
    /// This many tensors in a row make up one training sample.
    pub(super) tensors_per_sample: usize,
}

/// A tensor that has no place yet.
pub(super) struct Slot {
    pub name: String,
    pub dtype: Dtype,
    pub shape: Vec<u64>,
}

impl Slot {
    pub fn new(name: impl Into<String>, dtype: Dtype, shape: &[u64]) -> Self {
        let (name, shape) = (name.into(), shape.to_vec());
        Self { name, dtype, shape }
    }

    pub fn elements(&self) -> u64 {
        self.shape.iter().product()
    }
}

impl Layout {
    pub(super) fn pack(slots: Vec<Slot>) -> Result<Self> {
        let mut end = 0_u64;
        let place = |Slot { name, dtype, shape }| {
            let offset = end.checked_next_multiple_of(ALIGNMENT)?;
            let mut extents = shape.iter().copied();
            let length = extents.try_fold(dtype.size(), u64::checked_mul)?;
            end = offset.checked_add(length)?;
            Some(SpooledTensor {
                name,
                dtype: dtype.name().to_owned(),
                shape,
                offset,
                length,
                ..SpooledTensor::default()
            })
        };
        let tensors: Option<_> = slots.into_iter().map(place).collect();
        Ok(Self {
            tensors: tensors.context("the dataset is too large for any file")?,
            notes: Vec::new(),
            checkpoint: None,
            tensors_per_sample: 1,
        })
    }

    #[cfg(test)]
    pub(crate) fn of(tensors: &[(&str, Dtype, &[u64])]) -> Self {
        let slot = |&(name, dtype, shape): &(&str, _, _)| Slot::new(name, dtype, shape);
        Self::pack(tensors.iter().map(slot).collect()).unwrap()
    }

    /// The bytes of all tensors.
    pub fn bytes(&self) -> u64 {
        self.tensors.iter().map(|tensor| tensor.length).sum()
    }

    /// The size of the spool file, which has a little padding.
    pub fn spool_bytes(&self) -> u64 {
        let last = self.tensors.last();
        last.map_or(0, |tensor| tensor.offset + tensor.length)
    }

    /// The type of every tensor, or `mixed`.
    pub fn dtype_label(&self) -> &str {
        let mut dtypes =
            (self.tensors.iter()).map(|it| it.real.as_ref().map_or(&it.dtype, |real| &real.dtype));
        match dtypes.next() {
            Some(first) if dtypes.all(|dtype| dtype == first) => first,
            _ => "mixed",
        }
    }
}
