//! Removing and replacing the tensors of a `.zt` file.

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;
use ztensor::{
    Checksum, Compression, Error, Limits, ReadOptions, Reader, Value, WriteOptions, Writer,
    remove_tensors, replace_tensor,
};

use crate::fixture;
use crate::handmade::{cbor, file_with_manifest, map, noise, object};

fn model() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.zt");
    let mut writer = Writer::create(&path).unwrap();
    writer.set_attribute("step", 3).unwrap();
    writer.add("large", &[3 << 20], &noise(3 << 20, 1)).unwrap();
    writer
        .add_with("packed", &[2, 500], &[0.5f32; 1000])
        .compress(Compression::Zstd(9))
        .checksum(Checksum::Sha256)
        .attribute("unit", "m")
        .write()
        .unwrap();
    writer
        .add_coo("sparse", &[4], &[1u8], &[2])
        .write()
        .unwrap();
    writer.add::<u8>("empty", &[0], &[]).unwrap();
    writer.finish().unwrap();
    (folder, path)
}

#[test]
fn removing_frees_the_room_and_keeps_the_rest_as_stored() {
    let (folder, path) = model();
    let old = Reader::open(&path).unwrap();
    let mut expected = fixture::describe(&old).unwrap();
    expected.remove("large");
    for output in [folder.path().join("other.zt"), path.clone()] {
        remove_tensors(&path, &output, &["large"]).unwrap();
        let new = Reader::open(&output).unwrap();
        assert_eq!(fixture::describe(&new).unwrap(), expected);
        assert_eq!(new.attributes(), old.attributes());
        let digest = |reader: &Reader| {
            reader
                .get("packed")
                .unwrap()
                .components
                .get("data")
                .unwrap()
                .checksum()
        };
        assert_eq!(digest(&new), digest(&old));
        assert!(output.metadata().unwrap().len() < 2000);
    }
}

#[test]
fn a_replaced_tensor_keeps_its_place_and_its_storage() {
    let (_folder, path) = model();
    replace_tensor(&path, "packed", bytemuck::cast_slice(&[2f32; 1000])).unwrap();
    let reader = Reader::open(&path).unwrap();
    assert!(
        reader
            .tensors()
            .keys()
            .eq(["large", "packed", "sparse", "empty"])
    );
    let loaded = reader.load_all().unwrap();
    assert!(loaded.get("large").unwrap().bytes() == noise(3 << 20, 1));
    let packed = loaded.get("packed").unwrap();
    assert_eq!(
        (packed.shape(), packed.as_slice::<f32>().unwrap()),
        (&[2, 500][..], &[2.; 1000][..])
    );
    let data = packed.object().components.get("data").unwrap();
    assert!(data.storage() == "zstd" && data.checksum().unwrap().starts_with("sha256"));
    assert_eq!(packed.object().attributes()["unit"], "m".into());
}

#[test]
fn a_refused_edit_changes_nothing() {
    let (_folder, path) = model();
    let before = fs::read(&path).unwrap();
    for (result, cause) in [
        (
            remove_tensors(&path, &path, &["large", "absent"]),
            "\"absent\"",
        ),
        (replace_tensor(&path, "absent", &[]), "\"absent\""),
        (
            replace_tensor(&path, "packed", &[0; 4]),
            "has 4000 bytes, not 4",
        ),
        (
            replace_tensor(&path, "sparse", &[0; 9]),
            "several components",
        ),
        (
            remove_tensors(fixture::path("gguf/types.gguf"), &path, &[]),
            "only .zt",
        ),
    ] {
        let error = result.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert!(fs::read(&path).unwrap() == before);
}

#[test]
fn editing_keeps_what_it_does_not_understand() {
    let (_folder, path) = model();
    let objects = map([
        ("plain", object(&[1], 1, [])),
        ("odd", object(&[1], 1, [("encoding", "lz9".into())])),
    ]);
    let manifest = map([("later", "kept".into()), ("objects", objects)]);
    fs::write(&path, file_with_manifest(&[7], &cbor(&manifest))).unwrap();
    remove_tensors(&path, &path, &["plain"]).unwrap();
    let (reader, bytes) = (Reader::open(&path).unwrap(), fs::read(&path).unwrap());
    assert!(reader.tensors().is_empty() && reader.skipped()[0].name == "odd");
    assert!(bytes[64] == 7 && bytes.windows(10).any(|window| window == b"laterdkept"));
}

#[test]
fn an_edit_does_not_replace_a_newer_file() {
    let starts: [fn(&PathBuf) -> ztensor::Result<Writer>; 2] = [
        |path| Writer::append(path),
        |path| WriteOptions::new().rewrite(path, path, &["large"]),
    ];
    for start in starts {
        let (_folder, path) = model();
        let edit = start(&path).unwrap();
        assert!(
            replace_tensor(&path, "empty", &[])
                .unwrap_err()
                .to_string()
                .contains("another writer")
        );
        Writer::create(&path).unwrap().finish().unwrap();
        assert!(matches!(edit.finish(), Err(Error::Changed { .. })));
        assert!(Reader::open(&path).unwrap().tensors().is_empty());
    }
}

#[test]
fn raised_limits_reach_every_way_of_writing() {
    let (_folder, path) = model();
    let mut limits = Limits::default();
    (limits.rank, limits.nesting) = (70, 210);
    let options = WriteOptions::new().limits(limits);
    let deep = (0..200).fold(Value::Null, |inner, _| Value::Array(vec![inner]));
    let mut writer = options.create(&path).unwrap();
    writer.set_attribute("deep", deep.clone()).unwrap();
    writer
        .add_with("t", &[1; 70], &[1u8])
        .attribute("deep", deep)
        .write()
        .unwrap();
    writer.finish().unwrap();
    options.append(&path).unwrap().finish().unwrap();
    options
        .rewrite(&path, &path, &[])
        .unwrap()
        .finish()
        .unwrap();
    let reader = ReadOptions::new().limits(limits).open(&path).unwrap();
    assert_eq!(reader.read_data("t").unwrap(), [1]);
}
