//! Sharded checkpoints and model folders.

use std::fs;
use std::path::Path;

use tempfile::TempDir;
use ztensor::Reader;

use crate::fixture;

const INDEX: &str = "model.safetensors.index.json";
const FIRST: &str = "model-00001-of-00002.safetensors";
const SECOND: &str = "model-00002-of-00002.safetensors";
const NAMES: [&str; 4] = ["1.bias", "1.w", "2.bias", "2.w"];

/// A folder with copies of these files of the sharded fixture.
fn folder_with(files: &[&str]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for file in files {
        fs::copy(
            fixture::path("shards/safetensors").join(file),
            folder.path().join(file),
        )
        .unwrap();
    }
    folder
}

fn refusal(path: impl AsRef<Path>) -> String {
    Reader::open(path).expect_err("it opened").to_string()
}

fn with_index_edit(from: &str, to: &str) -> TempDir {
    let folder = folder_with(&[INDEX, FIRST, SECOND]);
    let text = fs::read_to_string(folder.path().join(INDEX)).unwrap();
    assert!(text.contains(from));
    fs::write(folder.path().join(INDEX), text.replace(from, to)).unwrap();
    folder
}

#[test]
fn a_missing_shard_is_named_with_or_without_an_index() {
    for (present, missing) in [
        (&[INDEX, FIRST][..], SECOND),
        (&[FIRST], SECOND),
        (&[SECOND], FIRST),
    ] {
        let message = refusal(folder_with(present));
        assert!(
            message.contains("missing file") && message.contains(missing),
            "{message}"
        );
    }
}

#[test]
fn shards_need_no_index() {
    let folder = folder_with(&[FIRST, SECOND, "config.json"]);
    assert_eq!(Reader::open(&folder).unwrap().keys(), NAMES);
    assert_eq!(
        Reader::open(folder.path().join(SECOND)).unwrap().keys(),
        NAMES[2..]
    );
}

#[test]
fn an_index_that_disagrees_with_its_shards_is_refused() {
    let entry = format!(r#""1.w": "{FIRST}", "#);
    for (to, words) in [
        (
            format!(r#"{entry}"ghost": "{FIRST}", "#),
            r#"puts "ghost" in"#,
        ),
        (entry.replace(FIRST, SECOND), r#""1.w""#),
    ] {
        let message = refusal(with_index_edit(&entry, &to));
        assert!(
            message.contains(words) && message.contains(INDEX),
            "{message}"
        );
    }
}

#[test]
fn an_index_may_leave_tensors_out_and_decides_between_copies() {
    let folder = with_index_edit(&format!(r#""1.w": "{FIRST}", "#), "");
    assert_eq!(Reader::open(&folder).unwrap().keys(), NAMES);

    let folder = with_index_edit(&format!(r#""1.w": "{FIRST}""#), r#""1.w": "z.safetensors""#);
    fs::copy(
        folder.path().join(FIRST),
        folder.path().join("z.safetensors"),
    )
    .unwrap();
    let reader = Reader::open(&folder).unwrap();
    assert_eq!(reader.keys(), NAMES);
    let skipped = Vec::from_iter(reader.skipped().iter().map(|entry| &entry.name));
    assert_eq!(skipped, ["1.w", "1.bias"]);
}

#[test]
fn an_index_cannot_name_a_path_outside_its_folder() {
    let outside = folder_with(&[SECOND]);
    let sibling = outside.path().file_name().unwrap().to_str().unwrap();
    let absolute = outside
        .path()
        .join(SECOND)
        .to_str()
        .unwrap()
        .replace('\\', "/");
    for escape in [
        format!("../{sibling}/{SECOND}"),
        format!("a/../../{sibling}/{SECOND}"),
        absolute,
    ] {
        let message = refusal(with_index_edit(SECOND, &escape));
        assert!(message.contains("outside the model's folder"), "{message}");
    }
}

#[test]
fn an_index_may_be_saved_by_a_windows_editor_but_not_cut_or_circular() {
    let marked = with_index_edit(r#"{"metadata""#, "\u{FEFF}\r\n{\"metadata\"");
    let reader = Reader::open(&marked).unwrap();
    assert_eq!(reader.keys(), NAMES);
    assert_eq!(reader.attributes()["epoch"].as_u64(), Some(3));
    assert!(refusal(with_index_edit("}}", "")).contains("truncated"));
    assert!(refusal(with_index_edit(SECOND, INDEX)).contains("not a tensor file"));
}

#[cfg(unix)]
#[test]
fn the_links_of_a_hugging_face_cache_work() {
    let cache = tempfile::tempdir().unwrap();
    let snapshot = cache.path().join("snapshots/main");
    fs::create_dir_all(&snapshot).unwrap();
    fs::create_dir(cache.path().join("blobs")).unwrap();
    for (blob, file) in [INDEX, FIRST, SECOND].iter().enumerate() {
        let target = format!("../../blobs/{blob}");
        fs::copy(
            fixture::path("shards/safetensors").join(file),
            snapshot.join(&target),
        )
        .unwrap();
        std::os::unix::fs::symlink(target, snapshot.join(file)).unwrap();
    }
    assert_eq!(Reader::open(&snapshot).unwrap().keys(), NAMES);
    assert_eq!(Reader::open(snapshot.join(INDEX)).unwrap().keys(), NAMES);
    fs::remove_file(cache.path().join("blobs/2")).unwrap();
    assert!(refusal(&snapshot).contains(SECOND));
}

#[test]
fn a_folder_opens_if_it_is_clear_which_model_is_meant() {
    let folder = folder_with(&["config.json"]);
    let add =
        |from: &str, name: &str| fs::copy(fixture::path(from), folder.path().join(name)).unwrap();
    add("shards/torch/config.json", "tokenizer.json");
    assert!(refusal(&folder).contains("no tensor file"));
    add("numpy/version1.npy", "only.NPY");
    assert_eq!(Reader::open(&folder).unwrap().keys(), ["data"]);
    add("torch/views.pt", "optimizer.pt");
    add("safetensors/none.safetensors", "model.safetensors");
    let reader = Reader::open(&folder).unwrap();
    assert_eq!(reader.keys(), ["data"]);
    assert_eq!(reader.skipped()[0].name, "optimizer.pt");
    add("torch/views.pt", "other.pt");
    assert!(refusal(&folder).contains("2 models"));
    add("torch/bare_no_crc.pt", "pytorch_model.bin");
    assert_eq!(Reader::open(&folder).unwrap().skipped().len(), 3);
}

#[test]
fn weights_of_formats_that_are_not_read_are_listed_as_skipped() {
    let folder = folder_with(&[INDEX, FIRST, SECOND]);
    let others = ["model.ckpt.data-00000-of-00001", "model_state.pdparams"];
    for name in others.iter().chain(&["README.md"]) {
        fs::write(folder.path().join(name), "other").unwrap();
    }
    let reader = Reader::open(&folder).unwrap();
    let skipped = reader.skipped().iter().map(|entry| &entry.name);
    assert_eq!(Vec::from_iter(skipped), others);
}

#[test]
fn a_failed_download_does_not_make_another_file_the_model() {
    let folder = folder_with(&[]);
    fs::copy(
        fixture::path("numpy/version1.npy"),
        folder.path().join("mean.npy"),
    )
    .unwrap();
    let pointer = "version https://git-lfs.github.com/spec/v1\n";
    fs::write(folder.path().join("net.gguf"), pointer).unwrap();
    assert!(refusal(&folder).contains("Git LFS"));

    fs::remove_file(folder.path().join("net.gguf")).unwrap();
    fs::copy(
        fixture::path("shards/safetensors").join(INDEX),
        folder.path().join(INDEX),
    )
    .unwrap();
    assert!(refusal(&folder).contains(FIRST));
}

#[test]
fn a_shard_that_is_reopened_for_each_read_is_noticed_to_have_changed() {
    let folder = tempfile::tempdir().unwrap();
    let names = (0..200).map(|index| format!("{index:03}"));
    let model = names.map(|name| ztensor::NewTensor::new(name, &[1], &[0u8]));
    let path = folder.path().join("model.safetensors");
    crate::saving::save(&model.collect(), &path, Some(1)).unwrap();
    let reader = Reader::open(&folder).unwrap();
    let last = folder.path().join("model-00200-of-00200.safetensors");
    fs::write(last, "").unwrap();
    let error = reader.read_data("199").unwrap_err();
    assert!(matches!(error, ztensor::Error::Changed { .. }), "{error:?}");
}
