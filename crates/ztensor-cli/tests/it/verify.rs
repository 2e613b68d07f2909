use std::fs;

use ztensor::half::{bf16, f16};
use ztensor::{Checkpoint, LogicalType, NewTensor};

use crate::{CHECKSUMMED, damaged_copy, fixture, zt};

#[test]
fn a_sound_file_passes_and_the_verdict_says_what_was_checked() {
    for (name, words) in [
        ("zt/1.2.3_zstd.zt", "3 with checksums"),
        ("shards/safetensors", "no checksums"),
    ] {
        let run = zt(&["verify"], &fixture(name));
        assert_eq!(run.status, Some(0));
        assert!(run.stdout.contains(words), "{}", run.stdout);
    }
}

#[test]
fn a_flipped_bit_fails_and_prints_no_result() {
    let folder = tempfile::tempdir().unwrap();
    for (file, tensor) in CHECKSUMMED {
        let path = damaged_copy(file, tensor, folder.path());
        for arguments in [&["verify"][..], &["info", "--json", "--sha256"]] {
            let run = zt(arguments, &path);
            assert_eq!((run.status, run.stdout.as_str()), (Some(1), ""));
            assert!(run.stderr.contains("checksum mismatch"), "{}", run.stderr);
        }
    }
}

#[test]
fn a_name_that_says_another_format_fails() {
    let folder = tempfile::tempdir().unwrap();
    for (file, name, status) in [
        ("zt/1.2.3_zstd.zt", "m.safetensors", 1),
        ("zt/1.2.3_zstd.zt", "m.safetensors.tmp", 1),
        ("same_tensors/model.safetensors", "pytorch_model.bin", 1),
        ("same_tensors/model.safetensors", "m.weights", 0),
        ("same_tensors/model.gguf", "ggml-model.bin", 0),
        ("same_tensors/model.pt", "m.pkl", 0),
    ] {
        fs::copy(fixture(file), folder.path().join(name)).unwrap();
        let run = zt(&["verify"], &folder.path().join(name));
        assert_eq!(run.status, Some(status), "{name}: {}", run.stderr);
    }
}

#[test]
fn every_path_is_verified_and_values_that_are_not_finite_can_fail() {
    let folder = tempfile::tempdir().unwrap();
    let (path, mut model) = (folder.path().join("m.zt"), Checkpoint::new());
    model.add("f64", &[2], &[f64::NAN, f64::MAX]);
    model.add("f32", &[2], &[f32::NEG_INFINITY, -f32::NAN]);
    model.add("f16", &[2], &[f16::INFINITY, f16::MIN]);
    model.add("bf16", &[2], &[bf16::MAX, bf16::MIN]);
    model.add("i32", &[1], &[-1]);
    let e4m3 = LogicalType::F8E4M3Fn;
    model.push(NewTensor::from_bytes(
        "f8",
        &[3],
        e4m3,
        &[0x7E, 0x7F, 0xFF][..],
    ));
    model.save(&path).unwrap();
    let (path, sound) = (path.to_str().unwrap(), fixture("zt/1.2.3_zstd.zt"));
    assert_eq!(
        zt(&["verify", path], &sound)
            .stdout
            .matches(": ok: ")
            .count(),
        2
    );

    let run = zt(&["verify", "--finite", "absent.zt", path], &sound);
    assert!(run.status == Some(1) && run.stdout.contains("all values are finite"));
    for words in [
        "\"f64\" has 1 NaN value and 0 infinite",
        "\"f32\" has 1 NaN value and 1 infinite",
        "\"f16\" has 0 NaN values and 1 infinite",
        "\"f8\" has 2 NaN values and 0 infinite",
        "4 of 6 tensors",
        "2 of 3 models failed",
    ] {
        assert!(run.stderr.contains(words), "{}", run.stderr);
    }
}
