use std::fs;
use std::path::Path;

use crate::{CHECKSUMMED, Run, assert_tensors, damaged_copy, fixture, hashed_info, zt};

fn convert(from: &Path, to: &Path, options: &[&str]) -> Run {
    zt(
        &[
            &["convert", "--no-sync", "-o", to.to_str().unwrap()],
            options,
        ]
        .concat(),
        from,
    )
}

#[test]
fn tensors_and_metadata_are_kept() {
    let folder = tempfile::tempdir().unwrap();
    let output = folder.path().join("out.zt");
    for name in [
        "torch/views.pt",
        "shards/torch",
        "safetensors/types.safetensors",
        "zt/1.2.3_sparse.zt",
        "same_tensors/model.gguf",
    ] {
        assert_eq!(
            convert(&fixture(name), &output, &[]).status,
            Some(0),
            "{name}"
        );
        let converted = hashed_info(&output);
        assert_eq!(converted["format"], "zt");
        assert_tensors(&converted, name);
        assert_eq!(
            converted["attributes"],
            hashed_info(&fixture(name))["attributes"]
        );
    }
}

#[test]
fn options_choose_the_encoding_and_the_checksum() {
    let folder = tempfile::tempdir().unwrap();
    let output = folder.path().join("out.zt");
    for (options, storage, checksum) in [
        (&[][..], "raw", Some("crc32c")),
        (
            &["--zstd", "-1", "--checksum", "sha256"],
            "zstd",
            Some("sha256"),
        ),
        (&["--planes", "--checksum", "none"], "planes", None),
    ] {
        convert(&fixture("numpy/deflated.npz"), &output, options);
        let converted = hashed_info(&output);
        assert_tensors(&converted, "numpy/deflated.npz");
        let zeros = &converted["tensors"]["zeros"];
        assert!(
            zeros["storage"].as_str().unwrap().contains(storage),
            "{zeros}"
        );
        assert_eq!(
            zeros["checksum"]
                .as_str()
                .and_then(|text| text.split(':').next()),
            checksum
        );
    }
}

#[test]
fn a_file_converts_onto_itself() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model");
    fs::copy(fixture("torch/views.pt"), &path).unwrap();
    let before = ztensor::Reader::open(&path).unwrap();
    let (mapped, owned) = (
        before.view("base").unwrap(),
        before.read_data("base").unwrap(),
    );
    assert_eq!(
        zt(&["convert", "-o", path.to_str().unwrap()], &path).status,
        Some(0)
    );
    assert_eq!(hashed_info(&path)["format"], "zt");
    assert_tensors(&hashed_info(&path), "torch/views.pt");
    assert_eq!(mapped, owned);
    assert_eq!(
        hashed_info(&folder.path().join("model.orig"))["format"],
        "torch"
    );
}

#[test]
fn skipped_entries_are_reported_and_never_overwritten() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model");
    fs::copy(fixture("torch/unreadable.pt"), &path).unwrap();
    let run = convert(&path, &folder.path().join("out.zt"), &[]);
    assert_eq!(run.status, Some(0));
    assert!(run.stderr.contains("skipped meta: ") && run.stdout.contains("3 skipped"));
    assert_eq!(
        convert(&path, &folder.path().join("./model"), &[]).status,
        Some(1)
    );
    assert_eq!(hashed_info(&path)["format"], "torch");
}

#[test]
fn a_damaged_input_leaves_the_old_output_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let output = folder.path().join("out.zt");
    fs::write(&output, "old").unwrap();
    for (file, tensor) in CHECKSUMMED {
        let run = convert(&damaged_copy(file, tensor, folder.path()), &output, &[]);
        assert_eq!(run.status, Some(1));
        assert_eq!(fs::read(&output).unwrap(), b"old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
    }
}
