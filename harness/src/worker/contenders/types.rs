//! Translation between the harness's element types and a library's own.

use std::fmt::Debug;

use anyhow::{Context, Result};

use super::Unsupported;
use crate::model::{Dtype, SpooledTensor};
use crate::worker::ValueType;

/// The plain and the real types that a library has, each with the library's word for it.
pub(super) struct Types<'a, Theirs> {
    pub plain: &'a [(Dtype, Theirs)],
    pub real: &'a [(&'static str, Theirs)],
}

impl<'a, Theirs: Clone + Debug + PartialEq> Types<'a, Theirs> {
    pub const fn plain(plain: &'a [(Dtype, Theirs)]) -> Self {
        Self { plain, real: &[] }
    }

    pub const fn with_real(self, real: &'a [(&'static str, Theirs)]) -> Self {
        Self { real, ..self }
    }

    fn pairs(&self) -> impl Iterator<Item = (ValueType, &Theirs)> {
        let plain = self
            .plain
            .iter()
            .map(|(ours, theirs)| (ValueType::Plain(*ours), theirs));
        plain.chain(
            self.real
                .iter()
                .map(|(ours, theirs)| (ValueType::Real(ours), theirs)),
        )
    }

    pub fn theirs(&self, dtype: ValueType) -> Result<Theirs> {
        let pair = self.pairs().find(|pair| pair.0 == dtype);
        let missing = || Unsupported(format!("the library has no {} type", dtype.name()));
        Ok(pair.ok_or_else(missing)?.1.clone())
    }

    pub fn ours(&self, theirs: &Theirs) -> Result<ValueType> {
        let pair = self.pairs().find(|pair| pair.1 == theirs);
        let unknown = || format!("the file holds the unexpected type {theirs:?}");
        Ok(pair.with_context(unknown)?.0)
    }

    pub fn real_names(&self) -> Vec<&'static str> {
        self.real.iter().map(|pair| pair.0).collect()
    }

    pub fn accept(&self, tensor: &SpooledTensor) -> Result<()> {
        self.theirs(ValueType::of(tensor, &self.real_names())?)
            .map(drop)
    }
}

/// The 8-bit floats that `.zt` names, in both of its versions.
pub(super) const FLOAT8: [&str; 5] = [
    "f8_e4m3fn",
    "f8_e5m2",
    "f8_e4m3fnuz",
    "f8_e5m2fnuz",
    "f8_e8m0",
];

/// The type of a tensor for which a `.zt` file gives this logical type.
pub(super) fn logical_type(name: &str) -> ValueType {
    let known = FLOAT8.into_iter().find(|known| *known == name);
    known.map_or(ValueType::Other, ValueType::Real)
}

/// The pairs for an enum that spells the numeric types as `F32` and `BF16`, and then any `more`.
macro_rules! numeric_types {
    ($Theirs:ty $(, $more:expr)*) => {
        $crate::worker::contenders::types::Types::plain(&[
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
