//! What a Zarr store gives beyond the values of its fixtures.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use ztensor::{ReadOptions, Reader, Request, Source, SourceFile, Value};

use crate::fixture;
use crate::supplied::Store;

/// Like a web server, it cannot list folders.
struct Unlisted(PathBuf);

impl Source for Unlisted {
    fn open(&self, name: &str) -> io::Result<Box<dyn SourceFile>> {
        Ok(Box::new(fs::read(self.0.join(name))?))
    }
}

fn open_unlisted(name: &str) -> ztensor::Result<Reader> {
    ReadOptions::new().open_source(Arc::new(Unlisted(fixture::path("zarr"))), name)
}

/// A Zarr 3 array of bytes in chunks of one, with more `fields`, which replace the usual ones.
fn write_array(folder: &Path, len: usize, fields: serde_json::Value) {
    let mut document = serde_json::json!({
        "zarr_format": 3, "node_type": "array", "shape": [len], "data_type": "uint8",
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [1]}},
        "chunk_key_encoding": "v2", "fill_value": 0, "codecs": ["bytes"],
    });
    for (field, value) in fields.as_object().unwrap() {
        document[field] = value.clone();
    }
    fs::write(folder.join("zarr.json"), document.to_string()).unwrap();
}

#[test]
fn attributes_belong_to_the_model_and_to_each_tensor() {
    for store in ["zarr/group2.zarr", "zarr/group3.zarr"] {
        let reader = Reader::open(fixture::path(store)).unwrap();
        assert_eq!(reader.attributes()["step"], 7.into());
        assert_eq!(reader.attributes()["loss"], "NaN".into());
        let attributes = reader.get("layer/w").unwrap().attributes();
        assert_eq!(attributes["units"], Value::from("NaN m"));
        assert!(reader.view("keys").is_ok(), "one plain chunk is viewable");
    }
}

#[test]
fn consolidated_metadata_stands_in_for_a_listing() {
    for (document, store) in [
        ("checkpoint/params.w/.zarray", "checkpoint/params.w"),
        ("group2.zarr/.zmetadata", "group2.zarr"),
        ("group3.zarr/zarr.json", "group3.zarr"),
        ("group2.zarr/layer/w/.zarray", "group2.zarr/layer/w"),
    ] {
        let listed = Reader::open(fixture::path("zarr").join(store)).unwrap();
        assert_eq!(
            fixture::describe(&open_unlisted(document).unwrap()).unwrap(),
            fixture::describe(&listed).unwrap()
        );
    }
    let error = open_unlisted("group3.zarr/layer/zarr.json").unwrap_err();
    assert!(error.to_string().contains("consolidate"), "{error}");
}

#[test]
fn every_array_reads_without_a_listing_as_with_one() {
    let mut count = 0;
    for name in ["codecs2", "codecs3", "layouts2", "layouts3", "shards", "ts"] {
        let (archive, mut store) = (fixture::path(&format!("zarr/{name}.zip")), Store::default());
        let archive = fs::read(archive).unwrap();
        let archive = rawzip::ZipArchive::from_slice(&archive).unwrap();
        for member in archive.entries().map(Result::unwrap) {
            let mut bytes = archive
                .get_entry(member.wayfinder())
                .unwrap()
                .data()
                .to_vec();
            if member.compression_method() == rawzip::CompressionMethod::DEFLATE {
                let packed = std::mem::take(&mut bytes);
                io::copy(
                    &mut flate2::read::DeflateDecoder::new(&packed[..]),
                    &mut bytes,
                )
                .unwrap();
            }
            let key = String::from_utf8(member.file_path().as_ref().to_vec()).unwrap();
            store
                .files
                .extend((!key.ends_with('/')).then(|| (key, bytes.into())));
        }
        let mut unlisted = store.clone().remote();
        unlisted.cannot_list = true;
        let is_array = |key: &&String| key.ends_with("/.zarray") || key.ends_with("/zarr.json");
        for key in store.files.keys().filter(is_array) {
            let listed = store.reader(key).unwrap();
            let Some(object) = listed.get("data") else {
                continue;
            };
            let reader = unlisted.reader(key).unwrap();
            assert_eq!(
                fixture::describe(&reader).unwrap(),
                fixture::describe(&listed).unwrap()
            );
            let middle = |reader: &Reader| {
                let axes = object.shape.iter().enumerate();
                let request = axes.fold(Request::new("data"), |it, (axis, len)| {
                    it.range(axis, len / 3..len - len / 3)
                });
                reader.request([request]).unwrap().load().unwrap()[0]
                    .bytes()
                    .to_vec()
            };
            assert_eq!(middle(&reader), middle(&listed), "{name}: {key}");
            count += 1;
        }
    }
    assert!(count > 50, "{count}");
}

#[test]
fn an_array_may_have_more_chunks_than_a_process_has_descriptors() {
    let folder = tempfile::tempdir().unwrap();
    let values = Vec::from_iter((0..1500).map(|index| (index % 251) as u8));
    write_array(folder.path(), values.len(), serde_json::json!({}));
    for (index, value) in values.iter().enumerate() {
        fs::write(folder.path().join(index.to_string()), [*value]).unwrap();
    }
    let reader = Reader::open(folder.path()).unwrap();
    assert_eq!(reader.read_data("data").unwrap(), values);

    #[cfg(target_os = "linux")]
    {
        let links = fs::read_dir("/proc/self/fd").unwrap().flatten();
        let targets = links.filter_map(|link| fs::read_link(link.path()).ok());
        assert!(targets.filter(|it| it.starts_with(&folder)).count() < 256);
    }
}

#[test]
fn an_extension_that_changes_the_values_is_never_ignored() {
    let folder = tempfile::tempdir().unwrap();
    for (fields, skipped) in [
        (serde_json::json!({"future": {}}), 1),
        (serde_json::json!({"future": {"must_understand": false}}), 0),
        (serde_json::json!({"storage_transformers": ["future"]}), 1),
        (serde_json::json!({"chunk_grid": "future"}), 1),
        (serde_json::json!({"chunk_key_encoding": "future"}), 1),
        (serde_json::json!({"codecs": ["future", "bytes"]}), 1),
    ] {
        write_array(folder.path(), 1, fields);
        let reader = Reader::open(folder.path()).unwrap();
        let reasons = reader.skipped().iter().map(|entry| &entry.reason);
        assert_eq!(reasons.filter(|it| it.contains("future")).count(), skipped);
        assert_eq!(reader.tensors().len(), 1 - skipped);
    }
}

#[test]
fn a_store_beside_a_model_is_listed_as_skipped() {
    let folder = tempfile::tempdir().unwrap();
    let model = fixture::path("same_tensors/model.safetensors");
    fs::copy(model, folder.path().join("model.safetensors")).unwrap();
    fs::create_dir(folder.path().join("more")).unwrap();
    write_array(&folder.path().join("more"), 1, serde_json::json!({}));
    assert_eq!(Reader::open(&folder).unwrap().skipped()[0].name, "more/");
}
