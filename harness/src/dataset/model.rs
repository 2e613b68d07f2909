//! The user's own checkpoint as a dataset. It is only read.
//!
//! All contenders share the plain element types, so a tensor of any other kind goes in as the plain
//! arrays that store it: the same bytes, which is what a benchmark moves. 8-bit floats and quantized
//! blocks also keep their real type, for the contenders that take it.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use crc32fast::Hasher;
use ztensor::{Component, Format, Object, ReadOptions, Reader, display_name, is_url};

use super::layout::Slot;
use super::{Layout, check_interrupt};
use crate::model::{Disk, Dtype, ModelInfo, RealType, SpooledTensor};
use crate::platform::disk;
use crate::remote::{self, Location};

/// Where a checkpoint lies, for loaders that read it as it is.
#[derive(Clone, Debug, PartialEq)]
pub struct Checkpoint {
    pub info: ModelInfo,
    /// What a loader is given: the user's path or URL, or the one file that it comes down to.
    pub path: PathBuf,
    /// Each file with the length, from its start, that holds the timed tensors. Those of a URL go
    /// by their names in its source.
    pub files: Vec<(PathBuf, u64)>,
    /// The timed tensors with their places in those files, if all are stored plainly.
    pub places: Option<Vec<SpooledTensor>>,
}

/// `limit` keeps only the first tensors, up to about that many bytes.
pub(super) fn layout(path: &Path, limit: Option<u64>) -> Result<Layout> {
    let location = is_url(path).then(|| remote::locate(path)).transpose()?;
    let reader = match &location {
        Some(location) => location.open(&ReadOptions::new())?,
        None => Reader::open(path)?,
    };
    let parts = parts(&reader, limit);
    let mut layout = pack(&parts)?;
    let shown = display_name(path);
    ensure!(layout.bytes() > 0, "{shown} holds no tensor data");
    ensure!(
        (parts.iter()).all(|part| !part.3.storage().contains("unlisted")),
        "{shown}: a web server does not list the files of this store; download it, or name it in S3"
    );
    let mut names = HashSet::new();
    if let Some(twice) = layout.tensors.iter().find(|t| !names.insert(&t.name)) {
        let name = &twice.name;
        return Err(anyhow!(
            "{shown}: {name:?} names a tensor and a part of another"
        ));
    }
    layout.notes = notes(&reader);
    layout.checkpoint = Some(checkpoint(
        path,
        location.as_ref(),
        &reader,
        &parts,
        &layout,
    )?);
    Ok(layout)
}

/// Gives the CRC-32 of each tensor, and copies it into `spool` if there is one.
pub(super) fn read(
    path: &Path,
    limit: Option<u64>,
    layout: &Layout,
    spool: Option<&File>,
) -> Result<Vec<u32>> {
    let reader = remote::open(path, &ReadOptions::new())?;
    let parts = parts(&reader, limit);
    let unchanged = pack(&parts)?.tensors == layout.tensors;
    ensure!(
        unchanged,
        "{} changed while it was read",
        display_name(path)
    );
    let read_one = |((name, _, role, _), tensor): (Part, &SpooledTensor)| {
        let (mut crc, mut offset) = (Hasher::new(), tensor.offset);
        reader.for_each_piece(name, role, |piece| {
            check_interrupt()?;
            crc.update(piece);
            if let Some(spool) = spool {
                spool.write_all_at(piece, offset)?;
            }
            offset += piece.len() as u64;
            anyhow::Ok(())
        })?;
        Ok(crc.finalize())
    };
    let parts = parts.into_iter().zip(&layout.tensors);
    parts.map(read_one).collect()
}

/// A tensor's name and description, and the role and description of one of its arrays.
type Part<'a> = (&'a str, &'a Object, &'a str, &'a Component);

fn parts(reader: &Reader, limit: Option<u64>) -> Vec<Part<'_>> {
    let mut tensors = Vec::from_iter(reader.tensors().iter());
    if let Some(mut left) = limit {
        tensors.sort_by_key(|(name, _)| reader.location(name));
        let fitting = tensors.iter().take_while(|(_, object)| {
            let had_room = left > 0;
            left = left.saturating_sub(object.byte_len());
            had_room
        });
        tensors.truncate(fitting.count());
    }
    let parts = tensors.into_iter().flat_map(|(name, object)| {
        let components = object.components.iter();
        components.map(move |(role, component)| (name, object, role, component))
    });
    parts.collect()
}

fn pack(parts: &[Part]) -> Result<Layout> {
    let mut layout = Layout::pack(parts.iter().copied().map(slot).collect::<Result<_>>()?)?;
    for (tensor, (_, object, ..)) in layout.tensors.iter_mut().zip(parts) {
        tensor.real = has_real_type(object).then(|| RealType {
            dtype: type_name(object).to_owned(),
            shape: object.shape.to_vec(),
        });
    }
    Ok(layout)
}

fn type_name(object: &Object) -> &str {
    match &object.format {
        Format::Ggml(blocks) => blocks.as_str(),
        _ => object.type_name(),
    }
}

fn has_real_type(object: &Object) -> bool {
    let is_small_float = object.is_dense() && object.type_name().starts_with("f8_");
    (is_small_float || matches!(object.format, Format::Ggml(_))) && object.components.len() == 1
}

fn notes(reader: &Reader) -> Vec<String> {
    let is_plain = |it: &Object| it.is_dense() && it.type_name().parse::<Dtype>().is_ok();
    let tensors = reader.tensors().iter();
    let mut odd = tensors.filter(|(_, it)| !is_plain(it) && !has_real_type(it));
    let mut notes = Vec::new();
    if let Some((name, _)) = odd.next() {
        let (count, all) = (odd.count() + 1, reader.tensors().len());
        notes.push(format!(
            "{count} of {all} tensors, such as {name:?}, are measured as the plain arrays that store them"
        ));
    }
    if let [first, ..] = reader.skipped() {
        let (count, name, reason) = (reader.skipped().len(), &first.name, &first.reason);
        notes.push(format!(
            "what our reader skips is left out ({count}), such as {name:?}: {reason}"
        ));
    }
    notes
}

fn checkpoint(
    given: &Path,
    location: Option<&Location>,
    reader: &Reader,
    parts: &[Part],
    layout: &Layout,
) -> Result<Checkpoint> {
    // Not resolved any further: a link in the Hugging Face cache has the name that loaders go by.
    let absolute = |path: &Path| match location {
        Some(_) => Ok(path.to_owned()),
        None => std::path::absolute(path),
    };
    let sized = reader.paths().zip(reader.file_sizes());
    let sized = sized.map(|(path, size)| Ok((absolute(path)?, size)));
    let mut files: Vec<_> = sized.collect::<Result<_>>()?;
    let place = |((name, ..), tensor): (&Part, &SpooledTensor)| {
        let (file, offset) = match tensor.length {
            0 => (reader.paths().next()?, 0),
            _ => reader.location(name)?,
        };
        Some(SpooledTensor {
            file: Some(absolute(file).ok()?),
            offset,
            real: None,
            ..tensor.clone()
        })
    };
    let mut places: Option<Vec<_>> = parts.iter().zip(&layout.tensors).map(place).collect();
    (places.iter_mut())
        .for_each(|it| it.sort_by(|a, b| (&a.file, a.offset).cmp(&(&b.file, b.offset))));

    let mut types = BTreeMap::new();
    for (_, object) in reader.tensors().iter() {
        *types.entry(type_name(object).to_owned()).or_default() += object.byte_len();
    }
    let timed = parts
        .iter()
        .map(|part| part.0)
        .collect::<HashSet<_>>()
        .len();
    let is_part = timed < reader.tensors().len();
    let on_disk = Some(given).filter(|_| location.is_none());
    let info = ModelInfo {
        name: model_name(given),
        format: reader.file_format().to_string(),
        files: files.len(),
        file_bytes: files.iter().map(|(_, length)| length).sum(),
        tensors: reader.tensors().len(),
        types,
        timed_tensors: is_part.then_some(timed),
        timed_bytes: is_part.then(|| layout.bytes()),
        file_system: on_disk.and_then(disk::file_system).unwrap_or_default(),
        disk: on_disk.and_then(disk_under),
        store: remote::kind_of_store(given),
    };
    // On the hub, these URLs name the commit, so that every sample reads the same one.
    let full = |path: &Path| match location {
        Some(location) => Ok(location.url_of(&path.to_string_lossy()).into()),
        None => absolute(path),
    };
    let stands_alone = |file: &Path| {
        remote::open(file, &ReadOptions::new()).is_ok_and(|alone| alone.keys() == reader.keys())
    };
    let given = full(location.map_or(given, |it| Path::new(it.name())))?;
    let path = match &files[..] {
        [(file, _)] => Some(full(file)?).filter(|file| *file != given && stands_alone(file)),
        _ => None,
    };
    let path = path.unwrap_or(given);
    if let Some(places) = places.as_ref().filter(|_| is_part) {
        let ends = places
            .iter()
            .filter_map(|it| Some((it.file.clone()?, it.offset + it.length)));
        let ends = BTreeMap::from_iter(ends);
        files.retain(|(file, _)| ends.contains_key(file));
        files
            .iter_mut()
            .for_each(|(file, length)| *length = ends[file]);
    }
    Ok(Checkpoint {
        info,
        path,
        files,
        places,
    })
}

pub fn disk_under(path: &Path) -> Option<Disk> {
    let (device, model, bytes) = disk::device(path)?;
    Some(Disk {
        device,
        model,
        bytes,
    })
}

/// A name that tells nothing of the user's folders: the file's, or its Hugging Face repository's.
fn model_name(path: &Path) -> String {
    if is_url(path) {
        let url = display_name(path);
        let name = match remote::scheme(path).as_deref() {
            Some("hf") => &url["hf://".len()..],
            _ => url.rsplit('/').find(|it| !it.is_empty()).unwrap_or("model"),
        };
        return crate::text::visible(name).into_owned();
    }
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let repository = (path.iter()).find_map(|part| part.to_str()?.strip_prefix("models--"));
    let name = match (repository, path.file_name()) {
        (Some(repository), _) => repository.replacen("--", "/", 1),
        (None, Some(file)) => file.to_string_lossy().into_owned(),
        (None, None) => "model".to_owned(),
    };
    crate::text::visible(&name).into_owned()
}

fn slot((name, object, role, component): Part) -> Result<Slot> {
    let dtype: Dtype = (component.dtype.as_str().parse()).map_err(anyhow::Error::msg)?;
    let count = component.byte_len() / dtype.size();
    if !object.is_dense() && !has_real_type(object) {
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
