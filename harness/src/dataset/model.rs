//! The user's own checkpoint as a dataset. It is only read.
//!
//! Contenders share the plain element types and nothing else, so a tensor of any other kind goes
//! in as the plain arrays that store it: the same bytes, which is what a benchmark moves.

use std::collections::HashSet;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use crc32fast::Hasher;
use ztensor::{Component, Object, Reader};

use super::layout::Slot;
use super::{Dtype, Layout};

pub(super) fn layout(path: &Path) -> Result<Layout> {
    let layout = layout_of(&Reader::open(path)?)?;
    ensure!(
        layout.bytes() > 0,
        "{} holds no tensor data",
        path.display()
    );
    let mut names = HashSet::new();
    if let Some(twice) = layout.tensors.iter().find(|t| !names.insert(&t.name)) {
        let (path, name) = (path.display(), &twice.name);
        return Err(anyhow!(
            "{path}: {name:?} names a tensor and a part of another"
        ));
    }
    Ok(layout)
}

/// Gives the CRC-32 of each tensor.
pub(super) fn copy(path: &Path, layout: &Layout, spool: &File) -> Result<Vec<u32>> {
    let reader = Reader::open(path)?;
    let unchanged = layout_of(&reader)?.tensors == layout.tensors;
    ensure!(unchanged, "{} changed while it was read", path.display());
    let copy_one = |((name, _, role, _), tensor): (Part, &crate::model::SpooledTensor)| {
        let (mut crc, mut offset) = (Hasher::new(), tensor.offset);
        reader.for_each_piece(name, role, |piece| {
            crc.update(piece);
            spool.write_all_at(piece, offset)?;
            offset += piece.len() as u64;
            anyhow::Ok(())
        })?;
        Ok(crc.finalize())
    };
    parts(&reader).zip(&layout.tensors).map(copy_one).collect()
}

/// A tensor's name and description, and the role and description of one of its arrays.
type Part<'a> = (&'a str, &'a Object, &'a str, &'a Component);

fn parts(reader: &Reader) -> impl Iterator<Item = Part<'_>> {
    reader.tensors().iter().flat_map(|(name, object)| {
        let components = object.components.iter();
        components.map(move |(role, component)| (name, object, role, component))
    })
}

fn layout_of(reader: &Reader) -> Result<Layout> {
    let mut layout = Layout::pack(parts(reader).map(slot).collect::<Result<_>>()?)?;
    let is_plain =
        |object: &Object| object.is_dense() && object.type_name().parse::<Dtype>().is_ok();
    let mut odd = reader
        .tensors()
        .iter()
        .filter(|(_, object)| !is_plain(object));
    if let Some((name, _)) = odd.next() {
        let (count, all) = (odd.count() + 1, reader.tensors().len());
        layout.notes.push(format!(
            "{count} of {all} tensors, such as {name:?}, are measured as the plain arrays that store them"
        ));
    }
    if let [first, ..] = reader.skipped() {
        let (count, name, reason) = (reader.skipped().len(), &first.name, &first.reason);
        layout.notes.push(format!(
            "unreadable tensors are left out ({count}), such as {name:?}: {reason}"
        ));
    }
    Ok(layout)
}

fn slot((name, object, role, component): Part) -> Result<Slot> {
    let dtype: Dtype = component
        .dtype
        .as_str()
        .parse()
        .map_err(anyhow::Error::msg)?;
    let count = component.byte_len() / dtype.size();
    if !object.is_dense() {
        return Ok(Slot::new(format!("{name}.{role}"), dtype, &[count]));
    }
    let name = match role {
        "data" => name.to_owned(),
        _ => format!("{name}.{role}"),
    };
    Ok(Slot::new(name, dtype, &reshape(&object.shape, count)))
}

/// A shape for `count` stored elements. Complex and packed types keep all axes but the last.
fn reshape(shape: &[u64], count: u64) -> Vec<u64> {
    let product = |axes: &[u64]| axes.iter().try_fold(1_u64, |all, &n| all.checked_mul(n));
    let outer = &shape[..shape.len().saturating_sub(1)];
    match product(outer) {
        _ if product(shape) == Some(count) => shape.to_vec(),
        Some(rows @ 1..) if count.is_multiple_of(rows) => [outer, &[count / rows]].concat(),
        _ => vec![count],
    }
}

#[cfg(test)]
mod tests {
    use ztensor::{Compression, LogicalType, Writer};

    use crate::dataset::DatasetSpec;
    use crate::model::Distribution;

    #[test]
    fn every_kind_of_tensor_is_spooled_as_plain_arrays() {
        let folder = tempfile::tempdir().unwrap();
        let (model, spool) = (folder.path().join("m.zt"), folder.path().join("spool"));
        let mut writer = Writer::create(&model).unwrap();
        let packed = writer.add_with("a/b\n", &[2, 2], &[1_i16, 2, 3, 4]);
        packed.compress(Compression::Zstd(1)).write().unwrap();
        writer.add("scalar", &[], &[7_u8]).unwrap();
        writer.add::<f32>("empty", &[0, 3], &[]).unwrap();
        for (name, logical, bytes) in [("z", LogicalType::Complex64, 48), ("q", LogicalType::I4, 3)]
        {
            let bytes = vec![9; bytes];
            writer
                .add_bytes(name, &[2, 3], logical, &bytes)
                .write()
                .unwrap();
        }
        let sparse = writer.add_coo("sparse", &[9], &[5_u8, 6], &[1, 8]);
        sparse.write().unwrap();
        writer.finish().unwrap();

        let spec = DatasetSpec {
            distribution: Distribution::Model,
            model: Some(model),
            ..DatasetSpec::default()
        };
        assert!(spec.layout().unwrap().notes[0].starts_with("3 of 6 tensors"));
        let dataset = spec.generate(&spool).unwrap();
        let digests = dataset.digests.iter();
        let mut found =
            Vec::from_iter(digests.map(|d| format!("{} {} {:?}", d.name, d.dtype, d.shape)));
        found.sort();
        let expected = [
            "a/b\n i16 [2, 2]",
            "empty f32 [0, 3]",
            "q u8 [3]",
            "scalar u8 []",
            "sparse.coords u64 [2]",
            "sparse.values u8 [2]",
            "z f32 [2, 6]",
        ];
        assert_eq!(found, expected);
        let bytes = std::fs::read(spool).unwrap();
        assert_eq!(bytes[..8], [1, 0, 2, 0, 3, 0, 4, 0]);
        assert_eq!(dataset.digests[0].crc32, crc32fast::hash(&bytes[..8]));
    }
}
