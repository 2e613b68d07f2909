//! The checkpoints whose index is a sorted table: TensorFlow's, and Orbax's in OCDBT.

use std::sync::Arc;

use ztensor::{Error, Limits, ReadOptions, Reader, Request};

use crate::fixture;
use crate::supplied::Store;

fn copy_of(folder: &str) -> Store {
    Store::copy_of(&fixture::path(folder))
}

#[test]
fn they_open_by_their_index_where_folders_cannot_be_listed() {
    for (folder, index) in [
        ("ocdbt/zarr2", "manifest.ocdbt"),
        ("ocdbt/zarr3", "manifest.ocdbt"),
        ("ocdbt/deep", "manifest.ocdbt"),
        ("tensorflow/sliced", "model"),
        ("tensorflow/run", "checkpoint"),
        ("tensorflow/saved_model", "saved_model.pb"),
    ] {
        let mut store = copy_of(folder).remote();
        store.cannot_list = true;
        assert_eq!(
            fixture::describe(&store.reader(index).unwrap()).unwrap(),
            fixture::describe(&Reader::open(fixture::path(folder)).unwrap()).unwrap()
        );
    }
}

/// Orbax keeps no checksum of values that lie outside its tree, so those are left alone.
#[test]
fn a_cut_or_a_flipped_bit_gives_an_error_or_the_true_tensors() {
    for folder in [
        "tensorflow/by_size",
        "tensorflow/graph",
        "tensorflow/big_endian",
        "ocdbt/run/5/state",
    ] {
        let (store, mut refused) = (copy_of(folder), 0);
        let truth = fixture::describe(&store.reader("").unwrap()).unwrap();
        for (name, bytes) in &store.files {
            for at in (0..bytes.len()).step_by(3) {
                let mut flipped = bytes.to_vec();
                flipped[at] ^= 1 << (at % 8);
                for damaged in [&flipped[..], &bytes[..at]] {
                    let mut store = store.clone();
                    store.files.insert(name.clone(), damaged.into());
                    match store.reader("").and_then(|it| fixture::describe(&it)) {
                        Ok(found) => assert_eq!(found, truth, "{folder}/{name} at {at}"),
                        Err(_) => refused += 1,
                    }
                }
            }
        }
        assert!(refused > 50);
    }
}

#[test]
fn a_slice_of_a_partitioned_variable_is_checked() {
    let mut store = copy_of("tensorflow/graph");
    let data = store.files.get_mut("model.ckpt-10.data-00000-of-00001");
    Arc::make_mut(data.unwrap())[0] ^= 1;
    let reader = store.reader("").unwrap();
    let row = reader.request([Request::new("scope/w").range(0, 1..2)]);
    let error = row.unwrap().load().map(drop).unwrap_err();
    assert!(matches!(error, Error::ChecksumMismatch { name, .. } if name == "scope/w"));
}

#[test]
fn the_last_checkpoint_is_found_in_a_folder_that_has_moved() {
    let mut store = copy_of("tensorflow/run");
    let expected = fixture::describe(&store.reader("ckpt-9").unwrap()).unwrap();
    for ending in ["index", "data-00000-of-00001"] {
        let file = store.files.remove(&format!("ckpt-9.{ending}")).unwrap();
        store.files.insert(format!("é'9.{ending}"), file);
    }
    let state = r#"model_checkpoint_path: "C:\\runs\\\303\251\'9""#;
    let state = format!("\u{FEFF}{state}\r\n");
    store
        .files
        .insert("checkpoint".into(), state.as_bytes().into());
    assert_eq!(
        fixture::describe(&store.reader("").unwrap()).unwrap(),
        expected
    );

    store.files.remove("checkpoint");
    let error = store.reader("").unwrap_err().to_string();
    assert!(error.contains("2 models"), "{error}");
}

#[test]
fn they_keep_the_limits() {
    type Lower = fn(&mut Limits);
    let lowered: [(&str, Lower); 3] = [
        ("header_bytes", |it| it.header_bytes = 1200),
        ("tensor_count", |it| it.tensor_count = 1),
        ("rank", |it| it.rank = 1),
    ];
    for path in ["tensorflow/sliced/model.index", "ocdbt/deep"] {
        for (name, lower) in lowered {
            let mut limits = Limits::default();
            lower(&mut limits);
            let opened = ReadOptions::new().limits(limits).open(fixture::path(path));
            let is_named =
                matches!(opened, Err(Error::LimitExceeded { limit, .. }) if limit == name);
            assert!(is_named, "{path}: {name}");
        }
    }
}
