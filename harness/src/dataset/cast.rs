//! The right answers for a load that casts.

use anyhow::Result;

use super::Dataset;
use crate::model::Dtype;

impl Dataset {
    /// The same dataset, with the digests that its floating-point tensors have in the type `to`.
    pub fn cast(&self, to: Dtype) -> Result<Self> {
        let (mut cast, source) = (self.clone(), self.rows()?);
        for (tensor, digest) in self.manifest.tensors.iter().zip(&mut cast.digests) {
            let from = tensor.element_type()?;
            if !from.is_float() || from == to {
                continue;
            }
            if let Some(bytes) = source.values(tensor)? {
                digest.dtype = to.to_string();
                digest.crc32 = crc32fast::hash(&from.cast(&bytes, to));
            }
        }
        Ok(cast)
    }
}
