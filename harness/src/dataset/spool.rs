//! Fills the spool file, on all cores.

use std::collections::HashSet;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Result, ensure};
use crc32fast::Hasher;
use rayon::prelude::*;

use super::{DatasetSpec, Layout, Stream, check_interrupt, model, rng, values};
use crate::model::{Distribution, SpooledTensor};

/// Each piece has its own random stream, so the bytes do not depend on who draws them.
const PIECE_ELEMENTS: u64 = 1 << 16;
const MAX_DRAWS: u32 = 1000;

/// Gives the CRC-32 of each tensor.
pub(super) fn fill(spec: &DatasetSpec, layout: &Layout, path: &Path) -> Result<Vec<u32>> {
    let file = File::create(path)?;
    file.set_len(layout.spool_bytes())?;
    let crcs = match spec.distribution {
        Distribution::Model => {
            model::read(spec.model_path()?, spec.part_bytes, layout, Some(&file))?
        }
        _ => draw_distinct(spec, &layout.tensors, &file)?,
    };
    file.sync_all()?;
    Ok(crcs)
}

/// Draws a tensor again if an earlier one has its CRC. Then no two are equal, however short,
/// and a reader that swaps two is always caught.
fn draw_distinct(spec: &DatasetSpec, tensors: &[SpooledTensor], file: &File) -> Result<Vec<u32>> {
    let write = |index: usize, draw| write_tensor(spec, &tensors[index], index, draw, file);
    let first_draws = (0..tensors.len()).into_par_iter().map(|i| write(i, 0));
    let mut crcs: Vec<u32> = first_draws.collect::<Result<_>>()?;
    let mut seen = HashSet::with_capacity(crcs.len());
    for (index, crc) in crcs.iter_mut().enumerate() {
        let mut draw = 0;
        while !seen.insert(*crc) {
            draw += 1;
            ensure!(draw < MAX_DRAWS, "the tensors are too short to all differ");
            *crc = write(index, draw)?;
        }
    }
    Ok(crcs)
}

fn write_tensor(
    spec: &DatasetSpec,
    tensor: &SpooledTensor,
    index: usize,
    draw: u32,
    file: &File,
) -> Result<u32> {
    let dtype = tensor.element_type()?;
    let count = tensor.length / dtype.size();
    let write_piece = |piece: u64| -> Result<Hasher> {
        check_interrupt()?;
        let start = piece * PIECE_ELEMENTS;
        let elements = start..count.min(start + PIECE_ELEMENTS);
        let stream = Stream::Values {
            tensor: index as u64,
            draw,
            piece,
        };
        let mut rng = rng(spec.seed, stream);
        let bytes = values::draw(spec.style, dtype, &tensor.shape, elements, &mut rng);
        file.write_all_at(&bytes, tensor.offset + start * dtype.size())?;
        let mut crc = Hasher::new();
        crc.update(&bytes);
        Ok(crc)
    };
    let pieces = (0..count.div_ceil(PIECE_ELEMENTS)).into_par_iter();
    let crc = pieces
        .map(write_piece)
        .try_reduce(Hasher::new, |mut a, b| {
            a.combine(&b);
            Ok(a)
        })?;
    Ok(crc.finalize())
}
