//! Tensor names as paths, for formats in which a `/` divides groups.

use std::collections::BTreeSet;

use anyhow::Result;

use super::require;
use crate::model::SpooledTensor;

/// The groups that the names imply, parents first. Refuses a name that the format would change
/// or cannot hold: `is_valid` judges each part of it.
pub(super) fn groups(
    tensors: &[SpooledTensor],
    is_valid: impl Fn(&str) -> bool,
) -> Result<BTreeSet<String>> {
    let mut groups = BTreeSet::new();
    for SpooledTensor { name, .. } in tensors {
        let parents = name.match_indices('/').map(|(end, _)| &name[..end]);
        groups.extend(parents.map(str::to_owned));
    }
    let is_valid = |part| !["", "."].contains(&part) && !part.contains('\0') && is_valid(part);
    for tensor in tensors {
        let acceptable = tensor.name.split('/').all(is_valid) && !groups.contains(&tensor.name);
        require(acceptable, tensor, "the name is not a path in this format")?;
    }
    Ok(groups)
}
