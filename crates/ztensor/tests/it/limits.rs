//! A file past a limit is refused when opened, by the limit's name, and callers can change each.

use ztensor::{Error, Limits, ReadOptions, Reader};

use crate::craft::{self, Sparse};
use crate::fixture;

type Change = fn(&mut Limits);

pub fn options(change: Change) -> ReadOptions {
    let mut limits = Limits::default();
    change(&mut limits);
    ReadOptions::new().limits(limits)
}

pub fn limit_of<T>(opened: ztensor::Result<T>) -> &'static str {
    match opened.map(drop) {
        Err(Error::LimitExceeded { limit, .. }) => limit,
        other => panic!("expected a limit, got {other:?}"),
    }
}

#[test]
fn each_limit_refuses_files_that_its_default_admits() {
    let every_format = [
        "zt/1.2.3_plain.zt",
        "safetensors/types.safetensors",
        "torch/views.pt",
        "torch/views_legacy.pth",
        "pickle/layouts4.pkl",
        "numpy/types.npz",
        "gguf/types.gguf",
        "onnx/raw.onnx",
        "hdf5/types_latest.h5",
        "shards/torch",
        "zarr/layouts3.zip",
        "zarr/codecs2.zip",
        "flax/types.msgpack",
    ];
    let cases: [(&str, Change, &[&str]); 6] = [
        (
            "header_bytes",
            |limits| limits.header_bytes = 100,
            &every_format,
        ),
        (
            "tensor_count",
            |limits| limits.tensor_count = 2,
            &every_format,
        ),
        ("rank", |limits| limits.rank = 1, &every_format),
        (
            "nesting",
            |limits| limits.nesting = 2,
            &[
                "torch/checkpoint.pt",
                "pickle/nested5.pkl",
                "flax/checkpoint_7",
                "zarr/group2.zarr",
            ],
        ),
        (
            "pickle_memo",
            |limits| limits.pickle_memo = 20,
            &["torch/views.pt", "pickle/layouts4.pkl"],
        ),
        (
            "decompressed_bytes",
            |limits| limits.decompressed_bytes = 64,
            &[
                "numpy/deflated.npz",
                "torch/deflated.pt",
                "zarr/codecs3.zip",
                "hdf5/blosc.h5",
                "keras/deflated.keras",
                "zt/1.2.3_zstd.zt",
            ],
        ),
    ];
    for (limit, change, files) in cases {
        for path in files.iter().map(|file| fixture::path(file)) {
            Reader::open(&path).unwrap();
            assert_eq!(limit_of(options(change).open(&path)), limit, "{path:?}");
        }
    }
}

#[test]
fn a_huge_broadcast_is_refused_until_the_caller_allows_it() {
    let file = craft::torch(
        &craft::tensor(1, 0, &[1 << 20, 1 << 20], &[0, 0]),
        Sparse::zeros(4),
    );
    assert_eq!(limit_of(Reader::new(file.clone())), "expansion_bytes");
    let reader = options(|limits| limits.expansion_bytes = u64::MAX)
        .open_stream(file)
        .unwrap();
    assert_eq!(reader.get("data").unwrap().byte_len(), 4 << 40);
}

fn open_torch(instructions: &[&[u8]]) -> ztensor::Result<Reader<Sparse>> {
    Reader::new(craft::torch(&instructions.concat(), Sparse::zeros(16)))
}

fn vector() -> Vec<u8> {
    craft::tensor(4, 0, &[4], &[1])
}

/// Makes a pair of the top of the stack, so each repeat doubles the paths to it.
const DOUBLE: &[u8] = b"2\x86";

#[test]
fn paths_that_double_are_refused_only_if_they_lead_to_tensors() {
    let doubled = craft::torch(&[vector(), DOUBLE.repeat(100)].concat(), Sparse::zeros(16));
    assert_eq!(
        limit_of(options(|limits| limits.expansion_bytes = 1 << 20).open_stream(doubled)),
        "expansion_bytes"
    );

    let barren = open_torch(&[b"N", &DOUBLE.repeat(100), &vector(), b"\x86"]).unwrap();
    assert_eq!(barren.keys(), ["1"]);
    let as_key = open_torch(&[b"}N", &DOUBLE.repeat(100), &vector(), b"s"]).unwrap();
    assert!(as_key.keys()[0].len() < 10_000);
}

#[test]
fn depth_never_overflows_the_stack() {
    let deep = [vector(), b"\x85".repeat(50_000)].concat();
    assert_eq!(limit_of(open_torch(&[&deep])), "nesting");
    let in_object = open_torch(&[b"cunknown\nClass\n", &deep, b"R"]).unwrap();
    assert_eq!(
        (in_object.tensors().len(), in_object.skipped().len()),
        (0, 1)
    );
}

#[test]
fn sizes_that_the_file_cannot_back_are_errors() {
    assert_eq!(
        limit_of(open_torch(&[b"Nr\xFF\xFF\xFF\x7F"])),
        "pickle_memo"
    );
    let huge = 1 << 62;
    for (instructions, words) in [
        (b"Nr\0\0\0\x01".to_vec(), "out of order"),
        (
            b"\x8E\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF".to_vec(),
            "truncated",
        ),
        (craft::tensor(5, 0, &[4], &[1]), "shorter"),
        (craft::tensor(4, 1, &[4], &[1]), "reaches past"),
        (craft::tensor(4, 0, &[4], &[huge]), "reaches past"),
        (craft::tensor(4, huge, &[4], &[1]), "offset"),
        (craft::tensor(4, 0, &[huge, huge], &[0, 0]), "too many"),
        (craft::tensor(4, 0, &[4], &[u64::MAX]), "shape"),
    ] {
        let message = open_torch(&[&instructions]).unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
}
