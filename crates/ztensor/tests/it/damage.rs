//! Damaged copies of every fixture never panic, and give no wrong tensor where the format can tell.

use std::fs;
use std::io::Cursor;
use std::panic::catch_unwind;
use std::path::PathBuf;

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use ztensor::Reader;

use crate::fixture::{self, Expected};

/// Damaged copies of each file. Set `ZT_DAMAGE_ROUNDS` to search for longer.
fn rounds() -> usize {
    std::env::var("ZT_DAMAGE_ROUNDS").map_or(16, |text| text.parse().unwrap())
}

fn seeded() -> TestRng {
    TestRng::deterministic_rng(RngAlgorithm::ChaCha)
}

/// The fixtures that are whole models in one file.
fn whole_files() -> impl Iterator<Item = (PathBuf, Vec<u8>)> {
    fixture::cases().into_iter().filter_map(|(path, expected)| {
        let bytes = fs::read(&path).ok()?;
        let whole = Reader::new(Cursor::new(&bytes)).is_ok();
        (whole && matches!(expected, Expected::Contents { .. })).then_some((path, bytes))
    })
}

#[test]
fn a_cut_file_is_refused_or_gives_only_true_tensors() {
    let mut random = seeded();
    for (path, bytes) in whole_files() {
        let truth = fixture::describe(&Reader::open(&path).unwrap()).unwrap();
        let cuts = (0..rounds()).map(|_| random.random_range(0..bytes.len()));
        for len in cuts.chain([bytes.len() - 1]) {
            let read =
                Reader::new(Cursor::new(&bytes[..len])).and_then(|cut| fixture::describe(&cut));
            for (name, found) in read.unwrap_or_default() {
                assert_eq!(
                    Some(&found),
                    truth.get(&name),
                    "{path:?} cut to {len}: {name}"
                );
            }
        }
    }
}

#[test]
fn flipped_bytes_never_panic() {
    let mut random = seeded();
    for (path, bytes) in whole_files() {
        for _ in 0..rounds() {
            let mut damaged = bytes.clone();
            let changes = Vec::from_iter((0..random.random_range(1..4)).map(|_| {
                let at = random.random_range(0..bytes.len());
                let flipped = bytes[at] ^ (1 << random.random_range(0..8));
                damaged[at] = [flipped, flipped, 0, 0xFF][random.random_range(0..4)];
                (at, damaged[at])
            }));
            let survived = catch_unwind(|| read_what_is_there(&damaged)).is_ok();
            assert!(survived, "{path:?} with (offset, byte) {changes:?}");
        }
    }
}

fn read_what_is_there(bytes: &[u8]) {
    let Ok(reader) = Reader::new(Cursor::new(bytes)) else {
        return;
    };
    // A flipped dimension can make a valid, huge tensor of fill values, which is only slow.
    for (name, _) in reader
        .tensors()
        .iter()
        .filter(|(_, object)| object.byte_len() < 1 << 20)
    {
        let _ = reader.load(&[name]);
    }
}

#[test]
fn a_shifted_safetensors_file_is_refused() {
    let bytes = fs::read(fixture::path("safetensors/types.safetensors")).unwrap();
    let restarted = [&bytes[..bytes.len() - 9], &bytes].concat();
    let error = Reader::new(Cursor::new(restarted)).unwrap_err().to_string();
    assert!(error.contains("bytes follow its last tensor"), "{error}");

    for (second, cause) in [
        (r#""U8","shape":[2],"data_offsets":[1,3]"#, "overlap"),
        (r#""NEW","shape":[2],"data_offsets":[2,4]"#, "truncated"),
    ] {
        let header = format!(
            r#"{{"a":{{"dtype":"U8","shape":[2],"data_offsets":[0,2]}},"b":{{"dtype":{second}}}}}"#
        );
        let file = [
            &(header.len() as u64).to_le_bytes(),
            header.as_bytes(),
            &[1, 2, 3],
        ]
        .concat();
        let error = Reader::new(Cursor::new(file)).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn damage_inside_a_zip_member_is_never_verified_or_copied() {
    let path = fixture::path("torch/views.pt");
    let bytes = fs::read(&path).unwrap();
    let flipped = |inside: &[u8]| {
        let mut damaged = bytes.clone();
        damaged[bytes
            .windows(inside.len())
            .position(|window| window == inside)
            .unwrap()] ^= 1;
        Reader::new(Cursor::new(damaged))
    };
    assert!(
        flipped(b"base")
            .unwrap_err()
            .to_string()
            .contains("checksum")
    );

    let values = Reader::open(&path).unwrap().read_data("base").unwrap();
    let reader = flipped(&values).unwrap();
    let copied = ztensor::Writer::new(Vec::new())
        .unwrap()
        .add_from(&reader, "base")
        .and_then(|copy| copy.write());
    for result in [reader.verify("base"), copied] {
        assert!(matches!(
            result,
            Err(ztensor::Error::ChecksumMismatch { .. })
        ));
    }
}
