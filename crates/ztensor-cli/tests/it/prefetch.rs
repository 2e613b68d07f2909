use crate::{fixture, zt};

#[test]
fn a_file_or_a_folder_is_fetched_and_a_missing_one_is_an_error() {
    for name in [
        "shards/safetensors",
        "shards/safetensors/model.safetensors",
        "tensorflow/types/model.ckpt",
        "torch/views.pt",
    ] {
        let run = zt(&["prefetch"], &fixture(name));
        assert!(run.stdout.contains("into the page cache"), "{}", run.stderr);
    }
    let run = zt(&["prefetch"], &fixture("absent.zt"));
    assert!(run.status == Some(1) && run.stderr.contains("absent.zt"));
}

#[cfg(feature = "remote")]
#[test]
fn a_name_is_looked_up_in_the_hugging_face_cache() {
    use std::fs;
    let (cache, commit) = (tempfile::tempdir().unwrap(), "0a".repeat(20));
    let repository = cache.path().join("models--me--tiny");
    let snapshot = repository.join("snapshots").join(&commit);
    fs::create_dir_all(&snapshot).unwrap();
    fs::create_dir(repository.join("refs")).unwrap();
    fs::write(repository.join("refs/main"), commit).unwrap();
    crate::convert::small_model(&snapshot, "model.safetensors");
    for (name, status) in [("me/tiny", 0), ("hf://me/tiny", 0), ("me/other", 1)] {
        let mut prefetch = crate::command(&["prefetch"], name.as_ref());
        let run = prefetch.env("HF_HUB_CACHE", cache.path()).output().unwrap();
        assert_eq!(run.status.code(), Some(status), "{run:?}");
    }
}
