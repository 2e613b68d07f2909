//! Files inside other files: zip archives, compressed streams and distributed checkpoints.

use std::fs;
use std::io::{Cursor, Write};

use ztensor::{Error, Reader};

use crate::limits::{limit_of, options};
use crate::{craft, fixture};

/// An archive with `bytes` stored between two other members.
fn zipped(name: &str, bytes: &[u8]) -> Vec<u8> {
    let mut archive = rawzip::ZipArchiveWriter::new(Vec::new());
    for (name, bytes) in [("a.txt", &[1; 99][..]), (name, bytes), ("z.txt", &[2; 999])] {
        let (mut entry, config) = archive.new_file(name).start().unwrap();
        let mut writer = config.wrap(&mut entry);
        writer.write_all(bytes).unwrap();
        let (_, descriptor) = writer.finish().unwrap();
        entry.finish(descriptor).unwrap();
    }
    archive.finish().unwrap()
}

fn gzipped(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn every_file_reads_the_same_inside_a_container() {
    let describe = |bytes: &[u8]| fixture::describe(&Reader::new(Cursor::new(bytes))?);
    for (path, _) in fixture::cases() {
        let bytes = fs::read(&path).unwrap_or_default();
        let Ok(tensors) = describe(&bytes) else {
            continue;
        };
        let stored = zipped("model.bin", &bytes);
        for packed in [gzipped(&stored), stored] {
            assert_eq!(describe(&packed).unwrap(), tensors, "{path:?}");
        }
    }
}

#[test]
fn a_cut_member_does_not_run_on_into_the_next() {
    for extension in ["safetensors", "gguf", "h5", "onnx", "pkl"] {
        let name = format!("model.{extension}");
        let bytes = fs::read(fixture::path("same_tensors").join(&name)).unwrap();
        let archive = zipped(&name, &bytes[..bytes.len() - 100]);
        let message = Reader::new(Cursor::new(archive)).unwrap_err().to_string();
        assert!(message.contains("truncated"), "{name}: {message}");
    }
}

#[test]
fn a_compressed_file_is_checked_to_its_end() {
    let mut packed = gzipped(&fs::read(fixture::path("pickle/bare.pkl")).unwrap());
    let checksum = packed.len() - 8;
    packed[checksum] ^= 1;
    let message = Reader::new(Cursor::new(packed)).unwrap_err().to_string();
    assert!(message.contains("checksum"), "{message}");
}

#[test]
fn limits_hold_for_compressed_files() {
    let refused_by =
        |bytes: &[u8], change| limit_of(options(change).open_stream(Cursor::new(bytes)));
    let bomb = gzipped(&vec![0; 1 << 20]);
    assert_eq!(
        refused_by(&bomb, |it| it.decompressed_bytes = 1 << 19),
        "decompressed_bytes"
    );
    assert_eq!(
        refused_by(&bomb, |it| it.expansion_bytes = 1 << 16),
        "expansion_bytes"
    );
    let nested = (0..4).fold(Vec::new(), |inner, _| zipped("model.bin", &inner));
    assert_eq!(refused_by(&nested, |it| it.nesting = 3), "nesting");
}

#[test]
fn limits_hold_for_the_whole_of_a_model_in_parts() {
    for model in [
        "distributed/four_ranks",
        "exported/two.pt2",
        "folders/embedder",
        "folders/pipeline",
        "containers/xz.joblib",
        "numpy/dict_deflated.npz",
    ] {
        let refused_by = |change| limit_of(options(change).open(fixture::path(model)));
        assert_eq!(
            refused_by(|it| it.tensor_count = 2),
            "tensor_count",
            "{model}"
        );
        assert_eq!(refused_by(|it| it.rank = 1), "rank", "{model}");
        assert_eq!(
            refused_by(|it| it.header_bytes = 60),
            "header_bytes",
            "{model}"
        );
    }
}

#[test]
fn any_rows_of_a_tensor_in_parts_can_be_read() {
    for (model, name) in [
        ("distributed/four_ranks", "rows"),
        ("distributed/four_ranks", "blocks"),
        ("distributed/four_ranks", "strided"),
        ("torch/special.pt", "some_pairs"),
    ] {
        let reader = Reader::open(fixture::path(model)).unwrap();
        let whole = reader.read_data(name).unwrap();
        let rows = reader.get(name).unwrap().shape[0] as usize;
        let row_len = whole.len() / rows;
        for (start, end) in (0..rows).flat_map(|start| (start..=rows).map(move |end| (start, end)))
        {
            let mut found = vec![0; (end - start) * row_len];
            reader
                .read_rows_into(name, start as u64..end as u64, &mut found)
                .unwrap();
            assert_eq!(found, whole[start * row_len..end * row_len], "{name}");
        }
    }
}

#[test]
fn damage_in_any_rank_fails_the_tensor_that_it_is_in() {
    let folder = tempfile::tempdir().unwrap();
    let original = fixture::path("distributed/four_ranks");
    let rows = Reader::open(&original).unwrap().read_data("rows").unwrap();
    let last_row = &rows[rows.len() - 6..];
    for file in fs::read_dir(original).unwrap().map(Result::unwrap) {
        let mut bytes = fs::read(file.path()).unwrap();
        if let Some(at) = bytes.windows(6).position(|window| window == last_row) {
            bytes[at] ^= 1;
        }
        fs::write(folder.path().join(file.file_name()), bytes).unwrap();
    }
    let reader = Reader::open(&folder).unwrap();
    assert!(matches!(
        reader.verify("rows"),
        Err(Error::ChecksumMismatch { .. })
    ));
    reader.verify("columns").unwrap();
}

#[test]
fn a_folder_finds_its_model_in_a_compressed_file() {
    let path = fixture::path("same_tensors/model.safetensors");
    let (bytes, plain) = (fs::read(&path).unwrap(), Reader::open(&path).unwrap());
    let zstd = zstd::encode_all(&bytes[..], 1).unwrap();
    for (ending, packed) in [("gz", gzipped(&bytes)), ("zst", zstd)] {
        let folder = tempfile::tempdir().unwrap();
        let name = format!("model.safetensors.{ending}");
        fs::write(folder.path().join(name), packed).unwrap();
        assert_eq!(Reader::open(&folder).unwrap().keys(), plain.keys());
    }
}

#[test]
fn the_settings_of_a_keras_archive_are_not_skipped_tensors() {
    let weights = fs::read(fixture::path("same_tensors/model.npz")).unwrap();
    let reader = Reader::new(Cursor::new(zipped("model.weights.npz", &weights))).unwrap();
    assert!(!reader.keys().is_empty() && reader.skipped().is_empty());
}

#[test]
fn members_whose_names_are_not_utf_8_stay_apart() {
    let array = fs::read(fixture::path("numpy/version1.npy")).unwrap();
    let members = ["caf1.npy", "caf2.npy"].map(|it| (it.to_owned(), craft::Sparse::of(&array)));
    let mut archive = craft::zip(members).into_bytes();
    for at in 3..archive.len() {
        if archive[..at].ends_with(b"caf") {
            archive[at] += 0xE8 - b'1';
        }
    }
    let reader = Reader::new(Cursor::new(archive)).unwrap();
    assert_eq!(reader.keys(), [r"caf\xe8", r"caf\xe9"]);
}
