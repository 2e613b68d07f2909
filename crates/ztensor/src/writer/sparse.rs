//! The indices of sparse tensors.

use crate::fault::{Fault, Outcome};
use crate::{DType, Format};

pub(super) fn is_index(format: &Format, role: &str) -> bool {
    matches!(
        (format, role),
        (Format::SparseCsr, "indices" | "indptr") | (Format::SparseCoo, "coords")
    )
}

pub(super) fn widen(narrow: &[u8]) -> Vec<u8> {
    narrow
        .as_chunks()
        .0
        .iter()
        .flat_map(|index| u64::from(u32::from_le_bytes(*index)).to_le_bytes())
        .collect()
}

/// Checks that the indices in memory point inside the shape. Their counts are already checked.
pub(super) fn check_indices<'a>(
    format: &Format,
    shape: &[u64],
    in_memory: impl Fn(&str) -> Option<(DType, &'a [u8])>,
) -> Outcome<()> {
    let indices = |role: &str| match in_memory(role) {
        Some((DType::U64, bytes)) => Ok(Some(bytes.as_chunks::<8>().0)),
        Some((other, _)) => Err(Fault::malformed(format_args!(
            "{role:?} must be u64, not {other}"
        ))),
        None => Ok(None),
    };
    match (format, shape) {
        (Format::SparseCsr, &[_, columns]) => {
            let Some((indices, indptr)) = indices("indices")?.zip(indices("indptr")?) else {
                return Ok(());
            };
            let starts = || indptr.iter().copied().map(u64::from_le_bytes);
            if starts().next() != Some(0)
                || starts().next_back() != Some(indices.len() as u64)
                || !starts().is_sorted()
            {
                return Err(Fault::malformed(
                    "\"indptr\" must ascend from 0 to the number of values",
                ));
            }
            check_below(indices, columns)
        }
        (Format::SparseCoo, _) => {
            let Some(coords) = indices("coords")?.filter(|coords| !coords.is_empty()) else {
                return Ok(());
            };
            coords
                .chunks(coords.len() / shape.len())
                .zip(shape)
                .try_for_each(|(axis, &len)| check_below(axis, len))
        }
        _ => Ok(()),
    }
}

fn check_below(indices: &[[u8; 8]], len: u64) -> Outcome<()> {
    match indices
        .iter()
        .copied()
        .map(u64::from_le_bytes)
        .find(|&index| index >= len)
    {
        Some(index) => Err(Fault::malformed(format_args!(
            "index {index} lies outside a dimension of {len}"
        ))),
        None => Ok(()),
    }
}
