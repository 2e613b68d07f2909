//! Cut and corrupted copies of every fixture give errors, never panics or wrong tensors.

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
