//! Content decides what a file is, and a failed download is named as what it is.

use std::fs;

use ztensor::{Error, Reader};

use crate::fixture;

const EXTENSIONS: [&str; 10] = [
    "zt",
    "safetensors",
    "pt",
    "pkl",
    "npy",
    "npz",
    "gguf",
    "onnx",
    "H5",
    "",
];
const MODELS: [&str; 15] = [
    "zt/1.2.3_plain.zt",
    "zt/2.1.2_plain.zt",
    "same_tensors/model.safetensors",
    "same_tensors/model.pt",
    "same_tensors/model.pkl",
    "same_tensors/model.npz",
    "same_tensors/model.gguf",
    "same_tensors/model.onnx",
    "same_tensors/model.h5",
    "torch/views_legacy.pth",
    "torch/script.pt",
    "numpy/version1.npy",
    "keras/model.keras",
    "zarr/shards.zip",
    "flax/types.msgpack",
];

fn open_as(bytes: &[u8], extension: &str) -> ztensor::Result<Vec<String>> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("download").with_extension(extension);
    fs::write(&path, bytes).unwrap();
    let reader = Reader::open(path)?;
    reader.verify_archive()?;
    reader.load_all()?;
    Ok(reader.keys().into_iter().map(str::to_owned).collect())
}

#[test]
fn what_comes_in_place_of_a_model_is_named() {
    for (content, words) in [
        ("", "empty"),
        (
            "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n",
            "Git LFS",
        ),
        ("\n<!DOCTYPE html><html><body>Sign in</body></html>", "HTML"),
        (r#"{"error": "Invalid username or password."}"#, "JSON"),
        (&format!("{:\0<257}ustar", "sys_info"), "tar archive"),
        ("Entry not found", "not a tensor file"),
    ] {
        for extension in EXTENSIONS {
            let message = open_as(content.as_bytes(), extension)
                .unwrap_err()
                .to_string();
            assert!(
                message.contains(words) && message.contains("download"),
                "{message}"
            );
        }
    }
}

#[test]
fn the_extension_does_not_matter() {
    for model in MODELS.map(fixture::path) {
        let (bytes, reader) = (fs::read(&model).unwrap(), Reader::open(&model).unwrap());
        for extension in EXTENSIONS {
            assert_eq!(
                open_as(&bytes, extension).unwrap(),
                reader.keys(),
                "{model:?} as {extension}"
            );
        }
    }
}

#[test]
fn a_download_that_stopped_is_called_truncated() {
    for model in MODELS {
        let bytes = fs::read(fixture::path(model)).unwrap();
        for percent in [15, 50, 85, 97] {
            let cut = &bytes[..bytes.len() * percent / 100];
            let message = open_as(cut, model.rsplit('.').next().unwrap())
                .unwrap_err()
                .to_string();
            assert!(
                message.contains("truncated"),
                "{model} at {percent}%: {message}"
            );
        }
    }
}

#[test]
fn a_flipped_bit_in_a_zip_member_fails_its_checksum() {
    let path = fixture::path("same_tensors/model.pt");
    let (mut bytes, reader) = (fs::read(&path).unwrap(), Reader::open(&path).unwrap());
    let matrix = reader.view("matrix").unwrap();
    let at = bytes
        .windows(matrix.len())
        .position(|window| window == matrix)
        .unwrap();
    bytes[at + 100] ^= 1;
    assert!(matches!(
        open_as(&bytes, "pt"),
        Err(Error::ChecksumMismatch { .. })
    ));

    let mut bytes = fs::read(fixture::path("numpy/deflated.npz")).unwrap();
    let record = bytes
        .windows(4)
        .position(|window| window == b"PK\x01\x02")
        .unwrap();
    bytes[record + 16] ^= 1;
    assert!(
        open_as(&bytes, "npz")
            .unwrap_err()
            .to_string()
            .contains("checksum mismatch")
    );
}
