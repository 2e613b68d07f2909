//! How components make a tensor.

use std::fmt;

use super::GgmlType;

/// The role of a dense tensor's only component.
pub(crate) const DATA_ROLE: &str = "data";
/// What `.zt` calls a dense tensor of under 8 bits a value. As `dense`, upstream would take each
/// byte for a value, and pad a compressed tensor with zeros to fill its shape.
pub(crate) const PACKED_FORMAT: &str = "packed";

/// How an object's components make a tensor.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Row-major elements in `data`.
    Dense,
    /// Compressed sparse rows: `values`, `indices` and `indptr`.
    SparseCsr,
    /// Coordinates: `values` and `coords`, one axis after another.
    SparseCoo,
    /// `packed_weight`, `scales` and `zeros`, described by the object's attributes.
    QuantizedGroup,
    /// ggml's quantized blocks, unchanged, in `data`.
    Ggml(GgmlType),
    /// A layout that this library does not interpret. Its components can be read.
    Other(String),
}

impl Format {
    /// The name that `.zt` files use.
    pub fn as_str(&self) -> &str {
        match self {
            Self::Dense => "dense",
            Self::SparseCsr => "sparse_csr",
            Self::SparseCoo => "sparse_coo",
            Self::QuantizedGroup => "quantized_group",
            Self::Ggml(blocks) => blocks.as_str(),
            Self::Other(name) => name,
        }
    }

    /// The inverse of [`as_str`](Self::as_str).
    pub fn from_name(name: &str) -> Self {
        match name {
            "dense" | PACKED_FORMAT => Self::Dense,
            "sparse_csr" => Self::SparseCsr,
            "sparse_coo" => Self::SparseCoo,
            "quantized_group" => Self::QuantizedGroup,
            _ => GgmlType::from_name(name).map_or_else(|| Self::Other(name.to_owned()), Self::Ggml),
        }
    }

    /// The roles that an object of this format needs. The first holds its values.
    pub(crate) fn roles(&self) -> &'static [&'static str] {
        match self {
            Self::Dense | Self::Ggml(_) => &[DATA_ROLE],
            Self::SparseCsr => &["values", "indices", "indptr"],
            Self::SparseCoo => &["values", "coords"],
            Self::QuantizedGroup => &["packed_weight"],
            Self::Other(_) => &[],
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
