use std::fs;
use std::path::{Path, PathBuf};

use crate::{CHECKSUMMED, Run, assert_tensors, damaged_copy, fixture, hashed_info, zt};

pub fn convert(from: &Path, to: &Path, options: &[&str]) -> Run {
    zt(
        &[
            &["convert", "--no-sync", "-o", to.to_str().unwrap()],
            options,
        ]
        .concat(),
        from,
    )
}

#[test]
fn tensors_and_metadata_are_kept() {
    let folder = tempfile::tempdir().unwrap();
    let output = folder.path().join("out.zt");
    for name in [
        "torch/views.pt",
        "shards/torch",
        "safetensors/types.safetensors",
        "zt/1.2.3_sparse.zt",
        "same_tensors/model.gguf",
    ] {
        assert_eq!(
            convert(&fixture(name), &output, &[]).status,
            Some(0),
            "{name}"
        );
        let converted = hashed_info(&output);
        assert_eq!(converted["format"], "zt");
        assert_tensors(&converted, name);
        assert_eq!(
            converted["attributes"],
            hashed_info(&fixture(name))["attributes"]
        );
    }
}

#[test]
fn options_choose_the_encoding_and_the_checksum() {
    let folder = tempfile::tempdir().unwrap();
    let output = folder.path().join("out.zt");
    for (options, storage, checksum) in [
        (&[][..], "raw", Some("crc32c")),
        (
            &["--zstd", "-1", "--checksum", "sha256"],
            "zstd",
            Some("sha256"),
        ),
        (&["--planes", "--checksum", "none"], "planes2", None),
    ] {
        convert(&fixture("numpy/deflated.npz"), &output, options);
        let converted = hashed_info(&output);
        assert_tensors(&converted, "numpy/deflated.npz");
        let zeros = &converted["tensors"]["zeros"];
        assert!(
            zeros["storage"].as_str().unwrap().contains(storage),
            "{zeros}"
        );
        assert_eq!(
            zeros["checksum"]
                .as_str()
                .and_then(|text| text.split(':').next()),
            checksum
        );
    }
}

#[test]
fn a_file_converts_onto_itself() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model");
    fs::copy(fixture("torch/views.pt"), &path).unwrap();
    let before = ztensor::Reader::open(&path).unwrap();
    let (mapped, owned) = (
        before.view("base").unwrap(),
        before.read_data("base").unwrap(),
    );
    assert_eq!(
        zt(&["convert", "-o", path.to_str().unwrap()], &path).status,
        Some(0)
    );
    assert_eq!(hashed_info(&path)["format"], "zt");
    assert_tensors(&hashed_info(&path), "torch/views.pt");
    assert_eq!(mapped, owned);
    assert_eq!(
        hashed_info(&folder.path().join("model.orig"))["format"],
        "torch"
    );
}

#[test]
fn skipped_entries_are_reported_and_never_overwritten() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model");
    fs::copy(fixture("torch/unreadable.pt"), &path).unwrap();
    let run = convert(&path, &folder.path().join("out.zt"), &[]);
    assert_eq!(run.status, Some(0));
    assert!(run.stderr.contains("skipped meta: ") && run.stdout.contains("3 skipped"));
    assert_eq!(
        convert(&path, &folder.path().join("./model"), &[]).status,
        Some(1)
    );
    assert_eq!(hashed_info(&path)["format"], "torch");
}

#[test]
fn a_damaged_input_leaves_the_old_output_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let output = folder.path().join("out.zt");
    fs::write(&output, "old").unwrap();
    for (file, tensor) in CHECKSUMMED {
        let run = convert(&damaged_copy(file, tensor, folder.path()), &output, &[]);
        assert_eq!(run.status, Some(1));
        assert_eq!(fs::read(&output).unwrap(), b"old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
    }
}

#[test]
fn the_flag_or_else_the_extension_chooses_the_format() {
    let folder = tempfile::tempdir().unwrap();
    let input = small_model(folder.path(), "in.zt");
    for (name, options, format, warns) in [
        ("a.safetensors", &[][..], "safetensors", false),
        ("a.GGUF", &[], "gguf", false),
        ("a.npz", &[], "npz", false),
        ("a.weights", &[], "zt", false),
        ("a.safetensors.tmp", &[], "safetensors", false),
        ("a.pt", &["--to", "zt"], "zt", true),
        ("a", &["--to", "gguf"], "gguf", false),
        ("b.npz", &["--to", "zt", "--planes"], "zt", true),
    ] {
        let output = folder.path().join(name);
        let run = convert(&input, &output, options);
        assert_eq!(
            run.stderr.contains("the name is that of"),
            warns,
            "{name}: {}",
            run.stderr
        );
        assert_eq!(hashed_info(&output)["format"], format);
        assert_eq!(
            zt(&["diff", input.to_str().unwrap()], &output).status,
            Some(0)
        );
    }
    let run = convert(&input, &folder.path().join("b.pt"), &[]);
    assert!(run.status == Some(1) && run.stderr.contains("cannot be written"));
    for (name, options) in [
        ("c.safetensors", &["--zstd", "3"][..]),
        ("c.gguf", &["--checksum", "sha256"]),
        ("c.npz", &["--max-shard-size", "1GB"]),
        ("c.safetensors", &["--max-shard-size", "big"]),
    ] {
        let run = convert(&input, &folder.path().join(name), options);
        assert!(
            run.status == Some(2) && run.stderr.contains(options[0]),
            "{}",
            run.stderr
        );
    }
}

/// Tensors `a` and `b`, of 1000 bytes each.
pub fn small_model(folder: &Path, name: &str) -> PathBuf {
    let mut model = ztensor::Checkpoint::new();
    model.add("a", &[250], &[1f32; 250]);
    model.add("b", &[250], &[2i32; 250]);
    model.save(folder.join(name)).unwrap().paths.remove(0)
}

#[test]
fn shards_are_written_and_can_be_resharded_in_place() {
    let folder = tempfile::tempdir().unwrap();
    let (input, model) = (
        small_model(folder.path(), "in.zt"),
        folder.path().join("model"),
    );
    let output = model.join("model.safetensors");
    for (from, size, words, files) in [
        (&input, "1.5 kb", "in 2 shards", 3),
        (&model, "1MiB", "in 1 shard", 2),
    ] {
        let run = convert(from, &output, &["--max-shard-size", size]);
        assert!(run.stdout.contains(words), "{}", run.stderr);
        assert_eq!(fs::read_dir(&model).unwrap().count(), files);
        assert_eq!(
            zt(&["diff", input.to_str().unwrap()], &model).status,
            Some(0)
        );
    }
}

#[test]
fn a_shard_is_never_replaced_by_its_own_conversion() {
    let folder = tempfile::tempdir().unwrap();
    let numbered = small_model(folder.path(), "x-00001-of-00002.safetensors");
    let listed = small_model(folder.path(), "model-part-of-it.safetensors");
    let name = "model-part-of-it.safetensors";
    let index = serde_json::json!({"weight_map": {"a": name, "b": name}});
    fs::write(
        folder.path().join("model.safetensors.index.json"),
        index.to_string(),
    )
    .unwrap();
    for (from, to, options) in [
        (&numbered, &numbered, &["--to", "zt"]),
        (&listed, &listed, &["--to", "zt"]),
        (
            &listed,
            &folder.path().join("model.safetensors"),
            &["--max-shard-size", "1GB"],
        ),
    ] {
        let run = convert(from, to, options);
        assert!(
            run.status == Some(1) && run.stderr.contains("a shard of"),
            "{}",
            run.stderr
        );
        assert_eq!(hashed_info(from)["format"], "safetensors");
    }
}

#[test]
fn an_original_that_is_already_there_blocks_nothing_and_is_not_lost() {
    let folder = tempfile::tempdir().unwrap();
    let [path, orig, next] = ["m", "m.orig", "m.orig.1"].map(|name| folder.path().join(name));
    // As a kill leaves it.
    fs::copy(fixture("torch/views.pt"), &path).unwrap();
    fs::hard_link(&path, &orig).unwrap();
    assert_eq!(convert(&path, &path, &[]).status, Some(0));
    assert!(hashed_info(&path)["format"] == "zt" && !next.exists());

    fs::copy(fixture("same_tensors/model.onnx"), &path).unwrap();
    assert!(
        convert(&path, &path, &[])
            .stderr
            .contains("m.orig.1: keeping")
    );
    assert_eq!(hashed_info(&orig)["format"], "torch");
    assert_eq!(hashed_info(&next)["format"], "onnx");

    let damaged = damaged_copy("torch/views.pt", "base", folder.path());
    assert_eq!(convert(&damaged, &damaged, &[]).status, Some(1));
    assert!(!folder.path().join("damaged.orig").exists());
}

#[test]
fn the_original_is_kept_where_metadata_would_be_lost() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("m");
    fs::copy(fixture("gguf/metadata.gguf"), &path).unwrap();
    assert!(
        convert(&path, &path, &["--to", "npz"])
            .stderr
            .contains("npz holds no metadata")
    );
    assert_eq!(hashed_info(&folder.path().join("m.orig"))["format"], "gguf");
}

#[test]
fn a_raised_limit_reaches_the_writer() {
    let folder = tempfile::tempdir().unwrap();
    let (input, output) = (folder.path().join("in.zt"), folder.path().join("out.zt"));
    let mut limits = ztensor::Limits::default();
    limits.rank = 70;
    let mut writer = ztensor::WriteOptions::new()
        .limits(limits)
        .create(&input)
        .unwrap();
    writer.add("t", &[1; 70], &[1u8]).unwrap();
    writer.finish().unwrap();
    assert!(
        convert(&input, &output, &[])
            .stderr
            .contains("--limit rank=")
    );
    assert_eq!(
        convert(&input, &output, &["--limit", "rank=70"]).status,
        Some(0)
    );
}

/// The output is a pipe, which holds `zt` in the middle of the model while its source changes.
#[cfg(target_os = "linux")]
#[test]
fn a_source_that_is_replaced_meanwhile_fails_the_conversion() {
    use std::io::Read;
    use std::process::Stdio;

    let folder = tempfile::tempdir().unwrap();
    let (input, values) = (folder.path().join("in.zt"), vec![1u8; 4 << 20]);
    let mut model = ztensor::Checkpoint::new();
    model.add("t", &[4 << 20], &values);
    model.save(&input).unwrap();
    let mut command = crate::command(&["convert", "-o", "/dev/stdout"], &input);
    let mut child = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    model.save(&input).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("in.zt: the file has changed"));
}

#[test]
fn one_shard_is_not_taken_for_the_model() {
    let folder = tempfile::tempdir().unwrap();
    let shard = small_model(folder.path(), "x-00001-of-00002.safetensors");
    let run = convert(&shard, &folder.path().join("x.zt"), &[]);
    assert!(run.status == Some(1) && run.stderr.contains("a shard of"));
    let part = folder.path().join("x-00001-of-00002.zt");
    assert_eq!(convert(&shard, &part, &[]).status, Some(0));
}

#[test]
fn a_selection_drops_its_prefix_and_keeps_the_original_that_it_replaces() {
    let folder = tempfile::tempdir().unwrap();
    let (path, mut model) = (folder.path().join("m.zt"), ztensor::Checkpoint::new());
    model.add("model.w", &[1], &[1u8]);
    model.add("optimizer.w", &[1], &[2u8]);
    model.save(&path).unwrap();
    assert_eq!(
        convert(&path, &path, &["--select", "other"]).status,
        Some(1)
    );
    assert_eq!(
        convert(&path, &path, &["--select", "model"]).status,
        Some(0)
    );
    let keys = |name| {
        ztensor::Reader::open(folder.path().join(name))
            .unwrap()
            .keys()
            .join(" ")
    };
    assert_eq!(
        [keys("m.zt"), keys("m.zt.orig")],
        ["w", "model.w optimizer.w"]
    );
}

#[test]
fn floats_are_cast_unless_one_would_become_infinite() {
    use ztensor::half::bf16;
    let folder = tempfile::tempdir().unwrap();
    let (path, mut model) = (folder.path().join("m.zt"), ztensor::Checkpoint::new());
    model.add("w", &[3], &[1.001f32, 70_000., f32::NEG_INFINITY]);
    model.add("ids", &[1], &[70_000]);
    model.save(&path).unwrap();
    let before = fs::read(&path).unwrap();
    let run = convert(&path, &path, &["--dtype", "float16"]);
    assert!(
        run.status == Some(1) && run.stderr.contains("\"w\""),
        "{}",
        run.stderr
    );
    assert_eq!(fs::read(&path).unwrap(), before);

    assert_eq!(convert(&path, &path, &["--dtype", "BF16"]).status, Some(0));
    let cast = ztensor::Reader::open(&path).unwrap();
    let values = cast
        .read_as::<bf16>("w")
        .unwrap()
        .into_iter()
        .map(bf16::to_f32);
    assert_eq!(Vec::from_iter(values), [1., 70_144., f32::NEG_INFINITY]);
    assert_eq!(cast.read_as::<i32>("ids").unwrap(), [70_000]);
    assert_eq!(fs::read(folder.path().join("m.zt.orig")).unwrap(), before);
}

#[test]
fn weights_that_zero_has_not_gathered_are_no_model() {
    let folder = tempfile::tempdir().unwrap();
    let (input, output) = (folder.path().join("in.zt"), folder.path().join("out.zt"));
    for (whole, status) in [(2, 0), (0, 1)] {
        let mut model = ztensor::Checkpoint::new();
        model.add("norm.weight", &[2], &[1f32; 2]);
        model.add("head.weight", &[0], &[0f32; 0]);
        (0..whole).for_each(|at| model.add(format!("{at}.weight"), &[1, 2], &[1f32; 2]));
        model.save(&input).unwrap();
        for run in [convert(&input, &output, &[]), zt(&["verify"], &input)] {
            assert_eq!(run.status, Some(status), "{}", run.stderr);
            assert_eq!(run.stderr.contains("ZeRO stage 3"), status == 1);
        }
        assert_eq!(ztensor::Reader::open(&output).unwrap().keys().len(), 4);
    }
}

#[test]
fn a_cast_leaves_the_vectors_of_a_model_for_llama_cpp_alone() {
    let folder = tempfile::tempdir().unwrap();
    let (input, output) = (folder.path().join("in.zt"), folder.path().join("m.gguf"));
    let mut model = ztensor::Checkpoint::new();
    model.add("norm", &[2], &[1f32; 2]);
    model.add("head", &[1, 2], &[1f32; 2]);
    for norm in ["f16", "f32"] {
        model.save(&input).unwrap();
        let run = convert(&input, &output, &["--dtype", "f16"]);
        let found = &hashed_info(&output)["tensors"];
        assert_eq!(found["head"]["dtype"], "f16");
        assert_eq!(found["norm"]["dtype"], norm, "{}", run.stderr);
        model.set_attribute("general.architecture", "llama");
    }
}
