//! Files inside other files: zip archives, compressed streams and distributed checkpoints.

use std::fs;
use std::io::{Cursor, Write};

use ztensor::{Error, Limits, ReadOptions, Reader};

use crate::fixture;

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

/// The name of the limit that refuses a model.
fn refused_by(open: impl Fn(ReadOptions) -> Option<Error>, lower: fn(&mut Limits)) -> &'static str {
    let mut limits = Limits::default();
    lower(&mut limits);
    match open(ReadOptions::new().limits(limits)) {
        Some(Error::LimitExceeded { limit, .. }) => limit,
        other => panic!("{other:?}"),
    }
}

#[test]
fn limits_hold_for_compressed_files() {
    let bomb = gzipped(&vec![0; 1 << 20]);
    let open = |options: ReadOptions| options.open_stream(Cursor::new(&bomb)).err();
    assert_eq!(
        refused_by(open, |it| it.decompressed_bytes = 1 << 19),
        "decompressed_bytes"
    );
    assert_eq!(
        refused_by(open, |it| it.expansion_bytes = 1 << 16),
        "expansion_bytes"
    );
    let nested = (0..4).fold(Vec::new(), |inner, _| zipped("model.bin", &inner));
    let open = |options: ReadOptions| options.open_stream(Cursor::new(&nested)).err();
    assert_eq!(refused_by(open, |it| it.nesting = 3), "nesting");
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
        let open = |options: ReadOptions| options.open(fixture::path(model)).err();
        assert_eq!(
            refused_by(open, |it| it.tensor_count = 2),
            "tensor_count",
            "{model}"
        );
        assert_eq!(refused_by(open, |it| it.rank = 1), "rank", "{model}");
        assert_eq!(
            refused_by(open, |it| it.header_bytes = 60),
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
