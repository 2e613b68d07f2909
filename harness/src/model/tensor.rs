//! Tensors as the runner and its workers name them: where they lie, and how they are checked.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Digest, Dtype};

/// A dataset on disk.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    /// The flat file that holds the tensors. It is empty for a model that is timed as it is.
    pub spool: PathBuf,
    pub tensors: Vec<SpooledTensor>,
}

/// Little-endian, row-major bytes in the spool file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SpooledTensor {
    pub name: String,
    /// The name of a [`Dtype`].
    pub dtype: String,
    pub shape: Vec<u64>,
    pub offset: u64,
    pub length: u64,
    /// What these `u8` values stand for. Only a contender that takes the type is told.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub real: Option<RealType>,
    /// The file that `offset` counts in. Only the ceiling is told, for a model as it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<PathBuf>,
}

/// A type that is stored as bytes: an 8-bit float such as `f8_e4m3fn`, or quantized blocks such
/// as `gguf.q8_0`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RealType {
    pub dtype: String,
    /// In values, outermost axis first.
    pub shape: Vec<u64>,
}

impl SpooledTensor {
    pub fn element_type(&self) -> Result<Dtype> {
        self.dtype.parse().map_err(anyhow::Error::msg)
    }

    pub fn digest(&self, crc32: u32) -> Digest {
        Digest {
            name: self.name.clone(),
            dtype: self.dtype.clone(),
            shape: self.shape.clone(),
            crc32,
        }
    }

    /// The bytes of one step along the first axis.
    pub fn row_bytes(&self) -> u64 {
        let rows = self.shape.first().copied().unwrap_or(1);
        self.length.checked_div(rows).unwrap_or(0)
    }
}

/// Rows `start..end` of each tensor of one training sample.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BlockRead {
    pub tensors: Vec<String>,
    pub start: u64,
    pub end: u64,
}

/// What one process of `tensor_parallel` owns of one tensor.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Slice {
    pub name: String,
    /// 0 for rows, and 1 for the columns of a matrix. Without it, the tensor is loaded whole.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub axis: Option<usize>,
    #[serde(default)]
    pub start: u64,
    #[serde(default)]
    pub end: u64,
}
