//! The slices of `tensor_parallel`, and what each process must deliver.

use anyhow::Result;
use crc32fast::Hasher;
use rayon::prelude::*;

use super::{Dataset, Layout};
use crate::model::{Digest, Slice, SpooledTensor};

/// The layers whose inputs are spread over the processes, as in Megatron and vLLM.
const BY_COLUMNS: [&str; 2] = ["o_proj", "down_proj"];
/// The right answers are worked out this many bytes at a time.
const PIECE_BYTES: u64 = 16 << 20;

impl Layout {
    /// What process `rank` of `count` owns, tensor by tensor.
    pub fn slices(&self, rank: u64, count: u64) -> Vec<Slice> {
        let is_named = |it: &SpooledTensor| BY_COLUMNS.iter().any(|name| it.name.contains(name));
        let has_names = self.tensors.iter().any(is_named);
        let mut matrices = 0;
        let slice = |tensor: &SpooledTensor| {
            matrices += usize::from(tensor.shape.len() == 2);
            let by_columns = match has_names {
                true => is_named(tensor),
                false => matrices % 2 == 0,
            };
            let axis = match tensor.shape.len() {
                0 | 1 => None,
                2 if by_columns => Some(1),
                _ => Some(0),
            };
            let length = axis.map_or(0, |axis| tensor.shape[axis]);
            Slice {
                name: tensor.name.clone(),
                axis,
                start: length * rank / count,
                end: length * (rank + 1) / count,
            }
        };
        self.tensors.iter().map(slice).collect()
    }
}

impl Dataset {
    /// The right answer for each of `slices`, which follow the manifest's order, with its bytes.
    pub fn slice_digests(&self, slices: &[Slice]) -> Result<Vec<(Digest, u64)>> {
        let rows = self.rows()?;
        let digest = |((slice, tensor), whole): ((&Slice, &SpooledTensor), &Digest)| {
            let Some(axis) = slice.axis else {
                return Ok((whole.clone(), tensor.length));
            };
            let row = tensor.row_bytes();
            let (wanted, columns) = match axis {
                0 => (slice.start..slice.end, 0..row),
                _ => {
                    let width = tensor.element_type()?.size();
                    (0..tensor.shape[0], slice.start * width..slice.end * width)
                }
            };
            let (mut crc, step) = (Hasher::new(), (PIECE_BYTES / row.max(1)).max(1));
            for first in wanted.clone().step_by(step as usize).filter(|_| row > 0) {
                let bytes = rows.read(tensor, first..wanted.end.min(first + step))?;
                for row in bytes.chunks(row as usize) {
                    crc.update(&row[columns.start as usize..columns.end as usize]);
                }
            }
            let mut digest = whole.clone();
            (digest.shape[axis], digest.crc32) = (slice.end - slice.start, crc.finalize());
            Ok((
                digest,
                (wanted.end - wanted.start) * (columns.end - columns.start),
            ))
        };
        let tensors = slices.par_iter().zip(&self.manifest.tensors);
        tensors.zip(&self.digests).map(digest).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Dtype, Manifest};

    fn cuts(names: [&str; 4], rank: u64) -> Vec<(Option<usize>, u64, u64)> {
        let shapes: [&[u64]; 4] = [&[4, 6], &[6], &[5, 7], &[2, 2, 2]];
        let tensors = Vec::from_iter(
            names
                .into_iter()
                .zip(shapes)
                .map(|(n, s)| (n, Dtype::U8, s)),
        );
        let slices = Layout::of(&tensors).slices(rank, 2).into_iter();
        slices.map(|it| (it.axis, it.start, it.end)).collect()
    }

    #[test]
    fn named_matrices_or_else_every_second_are_split_by_columns() {
        assert_eq!(
            cuts(["x.o_proj.weight", "b", "c", "d"], 1),
            [
                (Some(1), 3, 6),
                (None, 0, 0),
                (Some(0), 2, 5),
                (Some(0), 1, 2)
            ]
        );
        assert_eq!(
            cuts(["a", "b", "c", "d"], 0),
            [
                (Some(0), 0, 2),
                (None, 0, 0),
                (Some(1), 0, 3),
                (Some(0), 0, 1)
            ]
        );
    }

    #[test]
    fn a_slice_of_columns_has_the_digest_of_just_those_values() {
        let folder = tempfile::tempdir().unwrap();
        let spool = folder.path().join("spool");
        std::fs::write(&spool, b"aabbccddeeff").unwrap();
        let layout = Layout::of(&[("down_proj", Dtype::I16, &[2, 3])]);
        let digest = |shape: [u64; 2], bytes: &[u8]| Digest {
            name: "down_proj".into(),
            dtype: "i16".into(),
            shape: shape.into(),
            crc32: crc32fast::hash(bytes),
        };
        let dataset = Dataset {
            digests: vec![digest([2, 3], b"aabbccddeeff")],
            manifest: Manifest {
                spool,
                tensors: layout.tensors.clone(),
            },
            model: None,
        };
        assert_eq!(
            dataset.slice_digests(&layout.slices(1, 2)).unwrap(),
            [(digest([2, 2], b"bbcceeff"), 8)]
        );
    }
}
