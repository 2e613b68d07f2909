//! What GGUF, ONNX and HDF5 files give beyond their values: metadata, views and reasons.

use ztensor::{Reader, Value};

use crate::fixture;
use crate::limits::{limit_of, options};

fn open(name: &str) -> Reader {
    Reader::open(fixture::path(name)).unwrap()
}

fn list<const N: usize>(items: [impl Into<Value>; N]) -> Value {
    Value::Array(items.map(Into::into).into())
}

#[track_caller]
fn assert_attributes(name: &str, expected: &[(&str, Value)]) {
    let expected = expected
        .iter()
        .map(|(key, value)| (key.to_string(), value.clone()))
        .collect();
    assert_eq!(*open(name).attributes(), expected, "{name}");
}

#[test]
fn gguf_keeps_every_type_of_value() {
    let expected = [
        ("general.architecture", "llama".into()),
        ("u8", u8::MAX.into()),
        ("u16", u16::MAX.into()),
        ("u32", u32::MAX.into()),
        ("u64", u64::MAX.into()),
        ("i8", i8::MIN.into()),
        ("i16", i16::MIN.into()),
        ("i32", i32::MIN.into()),
        ("i64", i64::MIN.into()),
        ("f32", 0.5.into()),
        ("f64", 0.1.into()),
        ("bool", true.into()),
        ("tokens", list(["é".into(), Value::Bytes(vec![0xFF])])),
        ("nested", list([list([1]), list([2, 3])])),
    ];
    assert_attributes("gguf/metadata.gguf", &expected);
}

#[test]
fn big_endian_gguf_swaps_metadata_and_labels_blocks() {
    let reader = open("gguf/big_endian.gguf");
    assert_eq!(reader.attributes()["numbers"], list([1, 256]));
    assert_eq!(
        reader.get("blocks").unwrap().attributes()["byte_order"],
        "big".into()
    );
}

#[test]
fn a_split_gguf_model_has_the_metadata_of_its_first_part() {
    let expected = [
        ("general.architecture", "t".into()),
        ("general.alignment", 32.into()),
    ];
    assert_attributes("gguf/split/model-00003-of-00003.gguf", &expected);
}

#[test]
fn onnx_keeps_its_metadata_props() {
    assert_attributes(
        "onnx/raw.onnx",
        &[("author", "é".into()), ("empty", "".into())],
    );
}

#[test]
fn hdf5_keeps_the_simple_attributes_of_its_root() {
    let expected = [
        ("text", "é".into()),
        ("empty", "".into()),
        ("fixed", "ab".into()),
        ("names", list(["a", "bc"])),
        ("int", (-2).into()),
        ("floats", list([0.5, 2.0])),
        ("bool", true.into()),
        ("long", "x".repeat(5000).into()),
    ];
    for name in ["links_earliest", "links_latest", "deep_old", "deep_shared"] {
        assert_attributes(&format!("hdf5/{name}.h5"), &expected);
    }
}

#[test]
fn contiguous_values_can_be_viewed_however_the_file_describes_them() {
    for (file, name) in [
        ("gguf/types.gguf", "q4_k"),
        ("onnx/raw.onnx", "i64"),
        ("onnx/typed.onnx", "f32"),
        ("onnx/external/model.onnx", "b"),
        ("hdf5/types_earliest.h5", "f32"),
        ("hdf5/types_latest.h5", "compact"),
        ("hdf5/chunks_v110.h5", "single_raw"),
        ("hdf5/chunks_earliest.h5", "whole_rows"),
    ] {
        let reader = open(file);
        assert_eq!(
            reader.view(name).unwrap(),
            reader.read_data(name).unwrap(),
            "{file}: {name}"
        );
    }
}

#[test]
fn skipped_entries_say_why() {
    for (file, name, words) in [
        ("gguf/new_type.gguf", "b", "type 200"),
        ("onnx/subgraphs.onnx", "labels", "strings"),
        ("onnx/subgraphs.onnx", "sparse", "sparse"),
        ("onnx/subgraphs.onnx", "w", "same name"),
        ("hdf5/skipped.h5", "records", "records"),
        ("hdf5/skipped.h5", "narrow", "12-bit"),
        ("hdf5/skipped.h5", "external", "external"),
        ("hdf5/skipped.h5", "virtual", "virtual"),
        ("hdf5/skipped.h5", "scaled", "scale-offset"),
    ] {
        let reader = open(file);
        let entry = reader
            .skipped()
            .iter()
            .find(|entry| entry.name == name)
            .unwrap();
        assert!(entry.reason.contains(words), "{file}: {entry:?}");
    }
}

#[test]
fn nesting_and_header_size_are_limited() {
    for file in [
        "gguf/metadata.gguf",
        "onnx/subgraphs.onnx",
        "hdf5/links_earliest.h5",
    ] {
        let refused_by = |change| limit_of(options(change).open(fixture::path(file)));
        assert_eq!(refused_by(|it| it.nesting = 1), "nesting", "{file}");
        assert_eq!(
            refused_by(|it| it.header_bytes = 16),
            "header_bytes",
            "{file}"
        );
    }
}

#[test]
fn netcdf_tensors_keep_the_attributes_that_unpack_them() {
    let reader = open("hdf5/packed.nc");
    let of = |name| Vec::from_iter(reader.get(name).unwrap().attributes().clone());
    let pair = |key: &str, value: Value| (key.to_owned(), value);
    assert_eq!(
        of("few"),
        [
            pair("_FillValue", (-1).into()),
            pair("add_offset", 280.0.into()),
            pair("scale_factor", 0.5.into())
        ]
    );
    assert_eq!(
        of("g/many"),
        [
            pair("_Unsigned", "true".into()),
            pair("scale_factor", 0.25.into()),
            pair("valid_range", list([0, 9]))
        ]
    );
}

#[test]
fn an_unread_hdf5_filter_is_named_with_a_way_to_convert() {
    let reader = open("hdf5/unread_filters.h5");
    assert_eq!(reader.skipped().len(), 4);
    for entry in reader.skipped() {
        let says = |words: &str| entry.reason.contains(words);
        assert!(says(&entry.name) && says("h5repack"), "{entry:?}");
    }
}
