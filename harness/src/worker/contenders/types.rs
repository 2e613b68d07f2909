//! Translation between the harness's element types and a library's own.

use std::fmt::Debug;

use anyhow::{Context, Result};

use super::Unsupported;
use crate::model::{Dtype, SpooledTensor};

/// The element types that a library has, each with the library's word for it.
pub(super) struct Types<'a, Theirs>(pub &'a [(Dtype, Theirs)]);

impl<Theirs: Clone + Debug + PartialEq> Types<'_, Theirs> {
    pub fn theirs(&self, dtype: Dtype) -> Result<Theirs> {
        let pair = self.0.iter().find(|pair| pair.0 == dtype);
        let missing = || Unsupported(format!("the library has no {dtype} type"));
        Ok(pair.ok_or_else(missing)?.1.clone())
    }

    pub fn ours(&self, theirs: &Theirs) -> Result<Dtype> {
        let pair = self.0.iter().find(|pair| pair.1 == *theirs);
        let unknown = || format!("the file holds the unexpected type {theirs:?}");
        Ok(pair.with_context(unknown)?.0)
    }

    pub fn accept(&self, tensor: &SpooledTensor) -> Result<()> {
        self.theirs(tensor.element_type()?).map(drop)
    }
}

/// The pairs for an enum that spells the numeric types as `F32` and `BF16`, and then any `more`.
macro_rules! numeric_types {
    ($Theirs:ty $(, $more:expr)*) => {
        $crate::worker::contenders::types::Types(&[
            ($crate::model::Dtype::F32, <$Theirs>::F32),
            ($crate::model::Dtype::F16, <$Theirs>::F16),
            ($crate::model::Dtype::Bf16, <$Theirs>::BF16),
            ($crate::model::Dtype::F64, <$Theirs>::F64),
            ($crate::model::Dtype::I8, <$Theirs>::I8),
            ($crate::model::Dtype::I16, <$Theirs>::I16),
            ($crate::model::Dtype::I32, <$Theirs>::I32),
            ($crate::model::Dtype::I64, <$Theirs>::I64),
            ($crate::model::Dtype::U8, <$Theirs>::U8),
            ($crate::model::Dtype::U16, <$Theirs>::U16),
            ($crate::model::Dtype::U32, <$Theirs>::U32),
            ($crate::model::Dtype::U64, <$Theirs>::U64),
            $($more),*
        ])
    };
}
pub(super) use numeric_types;
