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
